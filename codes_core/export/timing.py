"""A trial's latency as a simulation pays it: that of its exported C."""

from __future__ import annotations

import copy

import numpy as np
import torch
from torch import nn

from codes_core.data.dataset import Split
from codes_core.evaluation.latency import timed_cells
from codes_core.evaluation.stopwatch import Reading, undisturbed
from codes_core.export.c.library import c_target
from codes_core.export.check import fixed_form
from codes_core.model import Model
from codes_core.trust.guard import SAMPLES, Guard
from codes_core.trust.level import Level


def time_kernel(
    model: Model, split: Split, times: np.ndarray, count: int, seconds: float
) -> Reading:
    if model.guard is None:  # before training, a blank one costs the same
        model = copy.deepcopy(model)
        state, dt, params = map(model.tensor, timed_cells(split, times, SAMPLES))
        with torch.no_grad():
            signs = torch.cat(model.explain(state, dt, params)[1], dim=1)
        model.guard = Guard(model.transforms, signs.shape[1])
        model.guard.samples.copy_(torch.cat([state, dt[:, None], params], dim=1))
    with c_target(fixed_form(model)[0].guarded(Level()), "timed") as target:
        call = target.bind(timed_cells(split, times, count))
        reading = undisturbed(call, nn.Identity(), model.device, seconds)
    return reading._replace(seconds=reading.seconds / count)
