"""Cells that hold zeros, against the solver: `python -m benchmarks.zeros`."""

import numpy as np

from benchmarks.active import SPEC, solve
from codes_core.data.dataset import Dataset
from codes_core.data.units import YEAR
from codes_core.training.problem import Problem
from codes_core.training.process import prepare_process
from codes_core.training.trainer import Trainer

CELLS, STEPS = 1000, 10_000
FLOOR = 1e-18  # of a cell's total density: below it, densities count as equal


def cases(states: np.ndarray, labels: list[str], rng: np.random.Generator) -> dict[str, np.ndarray]:
    rows = np.arange(CELLS)
    cells = states[rows, rng.integers(states.shape[1], size=CELLS)].astype(float)
    electrons, total = cells[:, [labels.index("e-")]], cells[:, 1:].sum(axis=1, keepdims=True)
    is_trace = cells < np.minimum(1e-5 * total, 1e-3 * electrons)
    draws = rng.random(cells.shape) * is_trace
    is_drawn = is_trace & (draws == draws.max(axis=1, keepdims=True))
    density, heat, ions, h2 = 10 ** rng.uniform([-1, 2, -4, -6], [3, 5, -0.5, -2], (CELLS, 4)).T
    shares = {"Tgas": heat / density, "H": 1 - ions, "H+": ions, "e-": ions, "He": 0.107, "H2": h2}
    return {
        "From trajectories": cells,
        "With one trace at zero, if it has any": cells * ~is_drawn,
        "With all traces at zero": cells * ~is_trace,
        "Only H, H+, e-, He and H2": np.stack([density * shares.get(x, 0) for x in labels], 1),
    }


def main() -> None:
    prepare_process(threads=1)
    sampler, rng = SPEC.sampler(salt="zeros"), np.random.default_rng(1)
    train, validation, test = (solve(sampler.take(n)[0]) for n in (1433, 204, CELLS))
    problem = Problem(Dataset(train, validation, test, SPEC.times.grid, SPEC.describe()))
    (trainer := Trainer(problem, problem.new_model("relaxation", {}, 42), STEPS)).run_steps(STEPS)
    model, dt = trainer.result(), 10 ** rng.uniform(0, 4, CELLS)
    print("| Cells | mLAE | Flagged | Over 1 dex off | Over 1 dex off, and trusted |")
    for title, cells in cases(test.states, model.labels, rng).items():
        found = model.assess(cells, dt)
        truth = SPEC.read_network().solve(cells, YEAR * dt[:, None], rtol=SPEC.rtol)[:, 0]
        floor = FLOOR * cells[:, 1:].sum(axis=1, keepdims=True)
        errors = np.abs(np.log10(found.state.clip(floor) / truth.clip(floor)))
        is_off = errors.max(axis=1) > 1
        shares = (f"{x.mean():.1%}" for x in (~found.trusted, is_off, is_off & found.trusted))
        print(f"| {title} | {errors.mean():.3f} | {' | '.join(shares)} |")


if __name__ == "__main__":
    main()
