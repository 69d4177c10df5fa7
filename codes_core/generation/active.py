"""Choosing initial states by a model's own doubt."""

from __future__ import annotations

import numpy as np
import torch

from codes_core.model import Model

POOL = 16  # candidates for each state that is chosen
_PROBED_TIMES, _ROLLOUT_STEPS = 10, 4
_REACHED_SHARE = 0.125
# Of the uncertainty, as a weight. A higher one crowds the data into a few hard corners.
_POWER = 2


def choose_states(
    model: Model, states: np.ndarray, params: np.ndarray, times: np.ndarray, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """One in `POOL`, where the model expects to err. Some are where its own rollouts end."""
    rng, count = np.random.default_rng(seed), len(states) // POOL
    steps = np.minimum(times - times[0], model.max_dt)[:: -max(1, len(times) // _PROBED_TIMES)]
    reached = int(_REACHED_SHARE * count)
    moved, own = states[: POOL * reached], params[: POOL * reached]
    dt = rng.choice(steps, len(moved)) / _ROLLOUT_STEPS
    for _ in range(_ROLLOUT_STEPS):
        moved = model.assess(moved, dt, own).state
    assert model.guard is not None
    with torch.no_grad():  # a rollout that has run wild is no place to start from
        sane = model.guard.covers(model.tensor(moved), model.tensor(own)).cpu().numpy()
    states = np.vstack([np.where(sane[:, None], moved, states[: len(moved)]), states[len(moved) :]])
    doubt = np.mean([model.assess(states, step, params).uncertainty for step in steps], axis=0)
    # Gumbel noise turns sorting into drawing by weight, without replacement.
    keys = -_POWER * np.log(doubt + 1e-30) - rng.gumbel(size=len(doubt))
    chosen = np.r_[
        keys[: len(moved)].argsort()[:reached],
        len(moved) + keys[len(moved) :].argsort()[: count - reached],
    ]
    return states[chosen], params[chosen]
