"""One step of any cell with its verdict. `assess` runs this, and every export is traced from it."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Tensor, nn

from codes_core.data import LARGEST
from codes_core.trust.guard import Guard, within

if TYPE_CHECKING:
    from codes_core.model import Model


class Verdict(NamedTuple):
    state: Tensor  # as it came, where it was not advanced
    advanced: Tensor
    uncertainty: Tensor
    trusted: Tensor


class GuardedStep(nn.Module):
    least: Tensor
    least_params: Tensor

    def __init__(self, model: Model, guard: Guard, threshold: float) -> None:
        super().__init__()
        self.model, self.guard, self.threshold = model, guard, threshold
        transforms = model.transforms
        self.register_buffer("least", model.tensor(model.least_state).clamp_min(-LARGEST))
        positive = [1e-300 if log else -LARGEST for log in transforms.params.log10]
        self.register_buffer("least_params", model.tensor(positive))

    def forward(self, state: Tensor, dt: Tensor, params: Tensor) -> Verdict:
        usable = within(state, self.least, LARGEST) & within(params, self.least_params, LARGEST)
        usable = usable & (dt >= 0) & (dt <= self.model.longest_step)
        # What cannot be used must not keep a solver or a loop busy.
        after, signs = self.model.explain(
            torch.where(usable[:, None], state, 1.0),
            torch.where(usable, dt, 0.0),
            torch.where(usable[:, None], params, 1.0),
        )
        advanced = usable & (after.abs().sum(dim=1) <= LARGEST)
        error = self.guard(signs)
        error = torch.where(advanced & (error <= LARGEST), error, math.inf)
        trusted = self.guard.covers(state, params) & (error <= self.threshold)
        return Verdict(torch.where(advanced[:, None], after, state), advanced, error, trusted)
