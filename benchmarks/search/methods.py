"""The search methods, each behind the three calls that a replay makes."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

import numpy as np
import optuna

from benchmarks.search.curves import GENES
from benchmarks.search.task import ARCHITECTURE, SHARES, SPACE
from codes_core.search import halving, paper
from codes_core.search.breeding import Breeder, fingerprint
from codes_core.search.history import History, log, ranks
from codes_core.search.pruning import RuntimeLimit
from codes_core.surrogates.registry import surrogate_class
from codes_core.surrogates.space import Range, suggest

CONFIG = surrogate_class(ARCHITECTURE).config_class
BASELINE_TRIALS = 165
Params = dict[str, Any]


class Method:
    rungs: tuple[float, ...] = ()
    times_first = True  # or else at the end, so that a pruned trial does not pay for it

    def ask(self, number: int) -> Params:
        raise NotImplementedError

    def prunes(self, number: int, share: float, error: float, truth: Params) -> bool:
        return False

    def tell(self, number: int, truth: Params | None) -> None:
        """`truth` is None for a pruned trial."""


class Optuna(Method):
    times_first = False

    def __init__(self, sampler: optuna.samplers.BaseSampler) -> None:
        self.study = optuna.create_study(directions=["minimize"] * 2, sampler=sampler)

    def ask(self, number: int) -> Params:
        suggest(trial := self.study.ask(), SPACE, CONFIG)
        return trial.params

    def tell(self, number: int, truth: Params | None) -> None:
        if truth is None:
            self.study.tell(number, state=optuna.trial.TrialState.PRUNED)
        else:
            self.study.tell(number, self.values(truth))

    def values(self, truth: Params) -> list[float]:
        return [truth["lae99"], truth["latency"]]


class Paper(Optuna):
    """Stock NSGA-II with a population of 50, and the runtime limit from 2% of a trial."""

    rungs = SHARES[:1]

    def __init__(self, seed: int) -> None:
        super().__init__(optuna.samplers.NSGAIISampler(population_size=paper.POPULATION, seed=seed))
        self.durations: list[float] = []

    def prunes(self, number: int, share: float, error: float, truth: Params) -> bool:
        limit = RuntimeLimit.after(self.durations, BASELINE_TRIALS)
        return limit is not None and truth["training_seconds"] > limit.seconds

    def tell(self, number: int, truth: Params | None) -> None:
        super().tell(number, truth)
        self.durations += [truth["training_seconds"]] if truth else []


class Tpe(Optuna):
    """On log objectives, like the hypervolume that it is judged by."""

    def __init__(self, seed: int) -> None:
        super().__init__(optuna.samplers.TPESampler(seed=seed))

    def values(self, truth: Params) -> list[float]:
        return list(map(log, super().values(truth)))


class Moasha(Method):
    """Syne Tune's own. With `reduction` 2 its rungs are 1/8, 1/4 and 1/2; with 4, 1/16 and 1/4."""

    def __init__(self, seed: int, reduction: int) -> None:
        from syne_tune import config_space
        from syne_tune.optimizer.schedulers.multiobjective.moasha import MOASHA

        def domain(d: Range | list[Any]) -> Any:
            if isinstance(d, list):
                return config_space.choice(d)
            kind = ("log" if d.log else "") + ("randint" if isinstance(d.high, int) else "uniform")
            return getattr(config_space, kind)(d.low, d.high)

        np.random.seed(seed)
        first = {2: 2, 4: 1}[reduction]
        self.rungs = tuple(s for s in SHARES if s in [first / 16 * reduction**k for k in range(3)])
        space = {name: domain(SPACE[name]) for name in GENES.names}
        self.scheduler = MOASHA(
            space, ["error", "latency"], True, "t", None, 16, first, reduction, random_seed=seed
        )
        self.trials: dict[int, Any] = {}

    def ask(self, number: int) -> Params:
        from syne_tune.backend.trial_status import Trial

        config = self.scheduler.suggest().config
        self.trials[number] = Trial(number, config, datetime.now())
        self.scheduler.on_trial_add(self.trials[number])
        return {name: value for name, value in config.items() if CONFIG.applies(name, config)}

    def prunes(self, number: int, share: float, error: float, truth: Params) -> bool:
        result = {"t": round(16 * share), "error": log(error), "latency": log(truth["latency"])}
        return self.scheduler.on_trial_result(self.trials[number], result) == "STOP"


class Ours(Method):
    """The default search, or that without one of its parts."""

    def __init__(
        self, seed: int, pruning: bool = True, screening: bool = True, starts: Sequence[Params] = ()
    ) -> None:
        self.rungs = halving.RUNGS if pruning else ()
        self.seed, self.starts, self.params = seed, starts, list[Params]()
        self.history = History(GENES)
        self.breeder = (Breeder if screening else _Unscreened)(self.history, BASELINE_TRIALS // 4)

    def ask(self, number: int) -> Params:
        rng, tried = np.random.default_rng([self.seed, number]), set(map(fingerprint, self.params))
        params = (
            self.starts[number] if number < len(self.starts) else self.breeder.propose(rng, tried)
        )
        self.params.append(params)
        self.history.add(number, GENES.encode(params))
        return params

    def prunes(self, number: int, share: float, error: float, truth: Params) -> bool:
        entry = self.history.entries[number]
        entry.curve[share], entry.latency = log(error), log(truth["latency"])
        return bool(halving.objection(self.history, entry, share, self.params[number]["warmup"]))

    def tell(self, number: int, truth: Params | None) -> None:
        if truth:
            entry = self.history.entries[number]
            entry.error, entry.latency = log(truth["lae99"]), log(truth["latency"])
        self.history.end(number)

    def front(self) -> list[Params]:
        complete = {n: e for n, e in self.history.entries.items() if e.error is not None}
        rank = ranks(np.array([(e.error, e.latency) for e in complete.values()]))
        numbers = [number for number, r in zip(complete, rank, strict=True) if r == 0]
        return [self.params[n] for n in sorted(numbers, key=lambda n: complete[n].error)]


class _Unscreened(Breeder):
    def _screen(self, rows: np.ndarray, *_: object) -> np.ndarray:
        return rows
