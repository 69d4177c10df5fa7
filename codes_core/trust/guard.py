"""What a model knows of its limits: its training data's extent, and a predictor of its error."""

from __future__ import annotations

import math

import torch
from torch import Tensor, nn

from codes_core.chemistry.species import CHARGE
from codes_core.data.transforms import Columns, Transforms
from codes_core.surrogates.codec import ColumnCodec
from codes_core.trust.calibration import SHARES, Setting, pick
from codes_core.trust.level import Level

SAMPLES = 128
_WIDTHS = 24, 16
_MARGIN, _LEAST_MARGIN = 0.02, 0.05  # of a column's range, and in dex
_TOTAL_MARGIN = 10**0.1


class Guard(nn.Module):
    low: Tensor
    high: Tensor
    params_low: Tensor
    params_high: Tensor
    sums: Tensor  # (Q, totals): all particles, then each element
    walls: Tensor  # inside, state @ walls + offsets is nowhere negative
    offsets: Tensor
    table: Tensor  # a `Setting` in each row
    samples: Tensor  # validation cells, as state, dt and parameters, for an export's own check

    def __init__(self, transforms: Transforms, signs: int) -> None:
        super().__init__()
        first, second = _WIDTHS
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            layers = nn.Linear(signs, first), nn.Linear(first, second), nn.Linear(second, 1)
        self.estimator = nn.Sequential(layers[0], nn.ReLU(), layers[1], nn.ReLU(), layers[2])
        low, high = _widened(transforms.states)
        elements = [row for name, row in transforms.invariants.items() if name != CHARGE]
        # Where species are known, another positive column, such as a dust temperature, is none.
        counted = torch.tensor(list(transforms.invariants.values()) or [transforms.densities])
        densities = (counted != 0).any(dim=0)
        sums = torch.tensor([densities.tolist(), *elements]).T.double()
        params_low, params_high = _widened(transforms.params)
        for name, values in {
            "low": low.masked_fill(densities, 0),
            "high": high,
            "params_low": params_low,
            "params_high": params_high,
            "sums": sums,
        }.items():
            self.register_buffer(name, values, persistent=False)
        columns = len(low) + 1 + len(params_low)
        walls = 2 * max(1, len(elements))
        self.register_buffer("walls", torch.zeros(len(low), walls, dtype=torch.float64))
        self.register_buffer("offsets", torch.zeros(walls, dtype=torch.float64))
        self.register_buffer("table", torch.ones(len(SHARES), len(Setting._fields)))
        self.register_buffer("samples", torch.ones(SAMPLES, columns, dtype=torch.float64))

    def enclose(self, states: Tensor) -> None:
        """Wall in the total density of training states (N, Q), and each element over the first."""
        totals, sums = states @ self.sums, self.sums
        ratios = (totals[:, 2:] / totals[:, 1:2]).nan_to_num(0, posinf=1e30)
        least, most = ratios.amin(dim=0) / _TOTAL_MARGIN, ratios.amax(dim=0) * _TOTAL_MARGIN
        others, first = sums[:, 2:], sums[:, 1:2]
        walls = [sums[:, :1], -sums[:, :1], others - least * first, most * first - others]
        self.walls.copy_(torch.cat(walls, dim=1))
        self.offsets[0] = -totals[:, 0].min() / _TOTAL_MARGIN
        self.offsets[1] = totals[:, 0].max() * _TOTAL_MARGIN

    def covers(self, state: Tensor, params: Tensor) -> Tensor:
        inside = within(state, self.low, self.high) & within(
            params, self.params_low, self.params_high
        )
        return inside & ((self.walls.T @ state.T + self.offsets[:, None]).amin(dim=0) >= 0)

    def forward(self, signs: list[Tensor]) -> Tensor:
        """The error to expect of each row's worst species."""
        return self.estimator(torch.cat(signs, dim=1))[:, 0].exp()

    @property
    def settings(self) -> list[Setting]:
        return [Setting(*row) for row in self.table.tolist()]

    def setting(self, level: Level) -> Setting:
        return pick(self.settings, level)

    def cells(self, rows: Tensor | None = None) -> tuple[Tensor, Tensor, Tensor]:
        """The states, steps and parameters of the samples, or of other such rows."""
        q, rows = len(self.low), self.samples if rows is None else rows
        return rows[:, :q], rows[:, q], rows[:, q + 1 :]


def within(values: Tensor, low: Tensor | float, high: Tensor | float) -> Tensor:
    """For each row. NaN is within nothing."""
    return (values.clamp_min(low).clamp_max(high) - values).abs().sum(
        dim=1
    ) == 0  # faster than `all`


def _widened(columns: Columns) -> tuple[Tensor, Tensor]:
    """The trained range, and a little more, since a finite sample never reaches its ends."""
    codec = ColumnCodec(columns)
    low, high = (
        codec.measure(torch.tensor(end, dtype=torch.float64)) for end in (columns.low, columns.high)
    )
    least = torch.where(codec.log10, _LEAST_MARGIN, 1e-6 * high.abs())
    margin = (
        (_MARGIN * (high - low)).maximum(least).clamp_max(torch.where(codec.log10, 0.2, math.inf))
    )
    had_zero = codec.log10 & (torch.tensor(columns.low, dtype=torch.float64) <= 0)
    return codec.unmeasure(low - margin).masked_fill(had_zero, 0), codec.unmeasure(high + margin)
