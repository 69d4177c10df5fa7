"""Four small simulations, run with the exported solver and with a baseline solver.

    python -m benchmarks.solver.simulations FOLDER [--seeds 1 2 3]

FOLDER holds `tools/simulate.py`, which defines the simulations and their errors, and the specs and
the baseline solver that go with it. This needs gcc and make. The module also holds what the
comparisons with Grackle, CVODE and MICM share.
"""

from __future__ import annotations

import argparse
import ctypes
import importlib.util
import math
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from statistics import geometric_mean
from types import ModuleType
from typing import NamedTuple, Protocol

import numpy as np

from codes_core.chemistry.network import Network
from codes_core.errors import InputError, SolverFailed
from codes_core.generation import read_spec
from codes_core.solver.graph import Node
from codes_core.solver.operations import FUNCTIONS_OF_ONE, Op
from codes_core.solver.system import SHARP, System
from codes_core.solver.tolerances import DEFAULT_ACCURACY

SPECS = {"primordial": "data/primordial_example/data.yaml", "cloud": "data/cloud_isothermal.yaml"}
LIMITS = ((0.02, 0.2), (0.001, 0.01))  # of the main error and of all errors, in dex
MOST_LEFT = 0.001  # of the cells; a setting that leaves more unsolved keeps no limit
TOLERANCES = (0.1, 0.03, 0.01, 3e-3, 1e-3, 3e-4, 1e-4, 3e-5, 1e-5, 1e-6)
PEER_TOLERANCES = (0.3, *TOLERANCES)
ATOL_PER_RTOL = 5e-14  # a peer's absolute tolerance is this share of all particles, as ours is
_SCALAR_C = {
    Op.MULTIPLY: "{0} * {1}",
    Op.RECIPROCAL: "1.0 / {0}",
    Op.POWER: "pow({0}, {1})",
    **{op: f"{name}({{0}})" for name, op in FUNCTIONS_OF_ONE.items()},
    Op.ABS: "fabs({0})",
    Op.MIN: "{1} < {0} ? {1} : {0}",
    Op.MAX: "{1} > {0} ? {1} : {0}",
    Op.LESS: "{0} < {1}",
    Op.EQUAL: "{0} == {1}",
    Op.MERGE: "{2} != 0 ? {0} : {1}",
    Op.FINITE_OR_ZERO: "isfinite({0}) ? {0} : 0.0",
}


class Stepper(Protocol):
    """It advances states by years, and counts its time, its cells, and those it left unsolved."""

    seconds: float
    cells: int
    left: int

    def __call__(self, state: np.ndarray, years: np.ndarray) -> np.ndarray: ...


Ladder = Iterable[tuple[str, Stepper]]  # named settings, from loose to tight


class Result(NamedTuple):
    setting: str
    main: float
    worst: float
    left: float
    microseconds: float  # per cell

    def keeps(self, limits: tuple[float, float]) -> bool:
        return self.main <= limits[0] and self.worst <= limits[1] and self.left <= MOST_LEFT

    def __str__(self) -> str:
        return f"{self.main:8.1e}{self.worst:8.1e}{self.left:7.2%}{self.microseconds:8.3g}"


HEADINGS = f"{'main':>8}{'all':>8}{'left':>7}{'µs':>8}"


class _TooSlow(Exception):
    """A run has taken longer than a setting that is accurate enough."""


def command_line(description: str) -> argparse.ArgumentParser:
    warnings.filterwarnings("ignore", ".*Tmin is not below Tmax")
    parser = argparse.ArgumentParser(description=description.split("\n")[0])
    parser.add_argument("folder", type=Path, help="the folder that holds tools/simulate.py")
    return parser


def load_simulate(folder: Path, cells: int | None = None) -> ModuleType:
    """Return FOLDER's `simulate.py` as a module, with another number of cells if one is given."""
    path = folder.resolve() / "tools" / "simulate.py"
    module = importlib.util.module_from_spec(importlib.util.spec_from_loader("simulate", None))
    module.__file__ = str(path)
    exec(compile(path.read_text(), path, "exec"), vars(module))  # This writes no bytecode there.
    if cells:
        module.CELLS, module.log_uniform.__defaults__ = cells, (cells,)
    return module


class Simulation:
    """One simulation of one network. Its truth is computed once."""

    def __init__(self, simulate: ModuleType, name: str, network: Network, seed: int) -> None:
        self.simulate, self.name, self.network, self.seed = simulate, name, network, seed
        self._cells = 0

    def run(self, step: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> np.ndarray:
        return self.simulate.run(self.name, self.network, step, self.seed)

    @cached_property
    def truth(self) -> np.ndarray:
        solve = self.simulate.solver(self.network)

        def counted(state: np.ndarray, years: np.ndarray) -> np.ndarray:
            self._cells += len(state)
            return solve(state, years)

        return self.run(counted)

    def measure(self, setting: str, step: Stepper, most_microseconds: float = math.inf) -> Result:
        truth, step.seconds, step.cells, step.left = self.truth, 0.0, 0, 0

        def limited(state: np.ndarray, years: np.ndarray) -> np.ndarray:
            if step.seconds > 1e-6 * most_microseconds * self._cells:
                raise _TooSlow
            return step(state, years)

        main, worst, _ = self.simulate.errors(self.network.labels, self.run(limited), truth)
        return Result(setting, main, worst, step.left / step.cells, 1e6 * step.seconds / step.cells)

    def cheapest(self, ladders: Iterable[Ladder], verbose: bool) -> list[Result | None]:
        """Return for each of `LIMITS` the cheapest setting that keeps it, if there is one.

        A ladder ends at a setting that keeps the strictest limits, or is slower than one that did.
        """
        results: list[Result] = []

        def best(limits: tuple[float, float]) -> Result | None:
            kept = (result for result in results if result.keeps(limits))
            return min(kept, key=lambda result: result.microseconds, default=None)

        for ladder in ladders:
            for setting, step in ladder:
                rival = best(LIMITS[-1])
                try:
                    result = self.measure(setting, step, rival.microseconds if rival else math.inf)
                except _TooSlow:
                    if verbose:
                        print(f"  {self.name:9}{'is slower':>31}  {setting}", flush=True)
                    break
                except (InputError, SolverFailed):  # Its errors made a state absurd.
                    if verbose:
                        print(f"  {self.name:9}{'diverges':>31}  {setting}", flush=True)
                    continue
                results.append(result)
                if verbose:
                    print(f"  {self.name:9}{result}  {setting}", flush=True)
                if result.keeps(LIMITS[-1]):
                    break
        return [best(limits) for limits in LIMITS]


class Exports:
    """A spec's solver at any accuracy, each exported as C and built with its own Makefile."""

    def __init__(self, simulate: ModuleType, spec: Path) -> None:
        self._simulate, self._spec = simulate, spec
        self.network = read_spec(spec).read_network()
        self._built: dict[float, Stepper] = {}

    def at(self, accuracy: float) -> Stepper:
        if accuracy not in self._built:
            with tempfile.TemporaryDirectory() as folder:
                out, codes = Path(folder, "export"), Path(sys.executable).with_name("codes")
                _run(codes, "export", self._spec, "--to", "c", "--accuracy", accuracy, "--out", out)
                _run("make", "-C", out, "libcodes_model.so")
                self._built[accuracy] = self._simulate.Export(out, self.network)
        return self._built[accuracy]

    def ladder(self) -> Ladder:
        return ((f"{accuracy:g}", self.at(accuracy)) for accuracy in TOLERANCES)


def _run(*command: object) -> None:
    words = list(map(str, command))
    done = subprocess.run(words, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{' '.join(words)} failed:\n{done.stdout}{done.stderr}")


def scalar_c(system: System, outputs: Sequence[Node], known: Mapping[Node, str], to: str) -> str:
    """Return statements of plain C that store `outputs` in the array `to`."""
    graph, lines = system.graph, []
    names = {graph.sharpness: repr(SHARP), **known}
    for node in graph.needed_for(outputs, names):
        op, operands, weights, number = graph[node]
        if op in (Op.CONSTANT, Op.LINEAR):
            terms = [f"{float(w)!r} * {names[x]}" for w, x in zip(weights, operands, strict=True)]
            value = " + ".join(terms + [repr(float(number))] * bool(number or not terms))
        else:
            value = _SCALAR_C[op].format(*(names[x] for x in operands))
        names[node] = f"v{node}"
        lines.append(f"const double v{node} = {value};")
    return "\n".join(lines + [f"{to}[{i}] = {names[node]};" for i, node in enumerate(outputs)])


def compile_c(source: str, *arguments: str) -> ctypes.CDLL:
    """Build a shared library for this processor, with the optimisations that an export has."""
    flags = "-O3 -march=native -ffp-contract=fast -fno-math-errno -fno-trapping-math -shared -fPIC"
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "peer.c")).write_text(source)
        _run("gcc", *flags.split(), path, "-o", path.with_suffix(".so"), *arguments, "-lm")
        return ctypes.CDLL(str(path.with_suffix(".so")))


def summary(ratios: Sequence[float], worst: Callable[[Sequence[float]], float]) -> str:
    return f"geometric mean {geometric_mean(ratios):.3g}, worst {worst(ratios):.3g}"


def add_equal_error_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--cells", type=int, default=32, help="in the peer's slow simulations")
    parser.add_argument("--spec", choices=SPECS, help="run this spec alone")
    parser.add_argument("--only", help="run this simulation alone")
    parser.add_argument("--verbose", action="store_true", help="print every setting's result")


class EqualError:
    """A table of a peer's cheapest setting beside ours, for each simulation and pair of limits.

    Every run is a whole simulation, so errors build up as they do for a user. To save time, the
    `slow` ones have fewer cells on both sides. The shock cannot, since its cells are its grid.
    """

    def __init__(self, peer: str, given: argparse.Namespace, slow: Sequence[str]) -> None:
        self._peer, self._given, self._slow = peer, given, slow
        self._ratios: dict[tuple[float, float], list[float]] = {limits: [] for limits in LIMITS}
        print(f"Seed {given.seed}; only {given.cells} cells in {', '.join(slow)}; µs are per cell.")
        print(f"{'':32}{'ours':>8}{'':32}{peer}")
        print(f"{'':21}{'limits':11}{'accuracy':>8}{HEADINGS} {HEADINGS}{'ratio':>7}  setting")

    def add(
        self, spec: str, ours: Exports, network: Network, ladders: Callable[[str], Iterable[Ladder]]
    ) -> None:
        """Print a spec's rows. The peer's truth is the solution of `network`."""
        given = self._given
        for name in [given.only] if given.only else load_simulate(given.folder).SIMULATIONS:
            simulate = load_simulate(given.folder, given.cells if name in self._slow else None)
            own = other = Simulation(simulate, name, ours.network, given.seed)
            if network is not ours.network:
                other = Simulation(simulate, name, network, given.seed)
            ours_best = own.cheapest([ours.ladder()], given.verbose)
            peers_best = other.cheapest(ladders(name), given.verbose)
            for limits, a, b in zip(LIMITS, ours_best, peers_best, strict=True):
                row = f"{spec:11}{name:10}{f'{limits[0]}/{limits[1]}':11}"
                if a and b:
                    self._ratios[limits].append(ratio := b.microseconds / a.microseconds)
                    print(f"{row}{a.setting:>8}{a} {b}{ratio:7.1f}  {b.setting}", flush=True)
                else:
                    print(f"{row}ours:{a or ' none keeps them'}; peer:{b or ' none keeps them'}")

    def finish(self) -> None:
        for (main, worst), ratios in self._ratios.items():
            if ratios:
                title = f"{self._peer}'s time over ours within {main} / {worst} dex"
                print(f"{title}, in {len(ratios)} rows: {summary(ratios, min)}")


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    given = parser.parse_args()
    simulate = load_simulate(given.folder)
    ratios: dict[float, list[float]] = {DEFAULT_ACCURACY: [], 0.001: []}
    print("Errors (dex) and shares left are the worst of the seeds, and µs per cell their mean.")
    print(f"{'':21}{'baseline':>31}" + "".join(f"{f'accuracy {a}':>38}" for a in ratios))
    print(f"{'':21}{HEADINGS}" + f"{HEADINGS}{'ratio':>7}" * len(ratios))
    for spec, path in SPECS.items():
        exports = Exports(simulate, given.folder / path)
        steppers = [simulate.Baseline(spec), *map(exports.at, ratios)]
        for name in simulate.SIMULATIONS:
            runs = [Simulation(simulate, name, exports.network, seed) for seed in given.seeds]
            found = np.array([[run.measure("", step)[1:] for step in steppers] for run in runs])
            baseline, *ours = (
                Result("", *seeds[:, :-1].max(axis=0), seeds[:, -1].mean())
                for seeds in found.swapaxes(0, 1)
            )
            row = f"{spec:11}{name:10}{baseline}"
            for some, result in zip(ratios.values(), ours, strict=True):
                some.append(result.microseconds / baseline.microseconds)
                row += f"{result}{some[-1]:7.2f}"
            print(row, flush=True)
    for accuracy, some in ratios.items():
        print(f"Our time over the baseline's at accuracy {accuracy}: {summary(some, max)}")


if __name__ == "__main__":
    main()
