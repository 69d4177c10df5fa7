"""Moving a predicted state the least that restores its elements and charge."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

TOLERANCE = 1e-13  # relative, per step; 100,000 steps stay far within 1e-6
_GENTLE_ROUNDS, _ROUNDS = 5, 80
_LONGEST_MOVE = 4.0  # in one round, as a natural logarithm
_RIDGE = 1e-14
_TINY = 1e-300


class Conservation(nn.Module):
    """Newton's method on the logarithms of the densities, which keeps them positive.

    The first rounds make the smallest change in dex, which falls on the species that hold most of
    an element and leaves traces alone. Rows that are far off then go on with the projection of
    least relative entropy, a convex problem. A row that neither mends is handed back as it came.
    """

    counts: Tensor
    positive: Tensor
    negative: Tensor
    products: Tensor
    movable: Tensor

    def __init__(self, invariants: Mapping[str, Sequence[int]], static: Sequence[bool]) -> None:
        super().__init__()
        counts = torch.tensor(list(invariants.values()), dtype=torch.float64)
        counts = counts.reshape(len(invariants), len(static))
        buffers = {
            "counts": counts,
            "positive": counts.clamp_min(0),
            "negative": (-counts).clamp_min(0),
            "products": (counts[:, None] * counts[None]).flatten(0, 1),
            "movable": ~torch.tensor(static)[:, None],
        }
        for name, values in buffers.items():
            self.register_buffer(name, values, persistent=False)

    def forward(self, before: Tensor, after: Tensor) -> Tensor:
        """Both are physical, float64 and (N, Q)."""
        if not len(self.counts):
            return after
        totals = self.counts @ before.T  # columns are rows from here on, for vector arithmetic
        x = result = after.T.contiguous()
        if bool((totals == 0).any()):  # what holds an absent element is absent
            absent = (totals == 0) & ~self.negative.any(dim=1, keepdim=True)
            x = result = x * ((self.positive.T @ absent.double() == 0) | ~self.movable)
        rows = torch.arange(len(before), device=before.device)
        for round_ in range(_ROUNDS):
            have = self.positive @ x + (-totals).clamp_min(0) + _TINY
            need = self.negative @ x + totals.clamp_min(0) + _TINY
            gap = (need / have).log()
            unsettled = ~(gap.abs().amax(dim=0) <= TOLERANCE)
            gap *= unsettled  # a settled row stays exactly as it is
            left = int(unsettled.sum())
            if left <= 0.75 * len(rows):
                result = x if len(rows) == len(before) else result.index_copy(1, rows, x)
                if left == 0:
                    return result.T.contiguous()
                rows, unsettled = rows[unsettled], unsettled.nonzero()[:, 0]
                x, totals, have, need, gap = (t[:, unsettled] for t in (x, totals, have, need, gap))
            size = torch.where(self.negative.any(dim=1, keepdim=True), (have + need) / 2, have)
            x = x * self._move(x, size * gap, gentle=round_ < _GENTLE_ROUNDS).exp()
        x = torch.where(self._conserves(x, totals), x, before.T[:, rows])
        return result.index_copy(1, rows, x).T.contiguous()

    def _conserves(self, x: Tensor, totals: Tensor) -> Tensor:
        return ((self.counts @ x - totals).abs() <= 10 * TOLERANCE * (self.counts.abs() @ x)).all(0)

    def _move(self, x: Tensor, shortfall: Tensor, gentle: bool) -> Tensor:
        freedom = x * self.movable if gentle else self.movable
        n = len(self.counts)
        multipliers = _solve((self.products @ (x * freedom)).view(n, n, -1), shortfall)
        move = freedom * (self.counts.T @ multipliers)
        return move * (_LONGEST_MOVE / move.abs().amax(dim=0).clamp_min(_LONGEST_MOVE))


def _solve(matrix: Tensor, vector: Tensor) -> Tensor:
    """N small semi-definite systems, (C, C, N) and (C, N), by Gauss-Jordan elimination.

    LAPACK takes them one at a time, which is several times slower, and raises on a singular one.
    """
    system = torch.cat([matrix, vector[:, None]], dim=1)
    for c in range(len(vector)):
        pivot = system[c, c].clamp_min(0) + _RIDGE * matrix[c, c] + _TINY
        row = system[c, c + 1 :] / pivot
        system[:, c + 1 :] -= system[:, c, None] * row
        system[c, c + 1 :] = row
    return system[:, -1]
