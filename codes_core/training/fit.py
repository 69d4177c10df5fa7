"""Training one model in this process, for a number of epochs or within a time."""

from __future__ import annotations

import math
import time
from collections.abc import Callable

from codes_core.model import Model
from codes_core.surrogates.batches import steps_per_epoch
from codes_core.training.guarding import GUARD_SHARE
from codes_core.training.problem import Problem
from codes_core.training.trainer import Trainer

_UNPLANNED_STEPS = 10**9
_PROGRESS_SECONDS = 0.5


def fit(
    problem: Problem,
    model: Model,
    *,
    epochs: int | None = None,
    seconds: float | None = None,
    on_progress: Callable[[Trainer], None] = lambda _: None,
) -> Model:
    """Train until `epochs` or `seconds`, whichever ends first, with a schedule that ends there."""
    if epochs is None and seconds is None:
        raise ValueError("give epochs or seconds")
    per_epoch = steps_per_epoch(
        type(model.network), model.config.batch_size, problem.dataset.train.states.shape
    )
    most_steps = _UNPLANNED_STEPS if epochs is None else epochs * per_epoch
    start = time.perf_counter()
    end = math.inf if seconds is None else start + seconds * (1 - GUARD_SHARE)
    # A warm-up is sized from the length, which a time budget does not give yet.
    trainer = Trainer(problem, model, most_steps if epochs else 100 * per_epoch)
    trainer.advance(deadline=0)  # one step, whose set-up must not count toward the pace
    start = time.perf_counter()
    while not trainer.done:
        trainer.advance(min(end, time.perf_counter() + _PROGRESS_SECONDS))
        if seconds is not None:
            now = time.perf_counter()
            affordable = (end - now) * (trainer.step - 1) / (now - start)
            trainer.total_steps = min(most_steps, trainer.step + max(0, round(affordable)))
        on_progress(trainer)
    return trainer.result()
