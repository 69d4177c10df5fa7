"""Moving a predicted state the least that restores its elements and charge."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

TOLERANCE = 1e-13  # relative, per step; 100,000 steps stay far within 1e-6
_GENTLE_ROUNDS, _ROUNDS = 3, 200
_GENTLE_MOVES = (-0.75, 3.0)  # in one round, relative
_LONGEST_MOVE = 2.0  # in one round, as a natural logarithm
_RIDGE = 1e-14
_TINY = 1e-300


class Conservation(nn.Module):
    """Corrects each density by a factor, which keeps it positive.

    The first rounds make the smallest relative change, which falls on the species that hold most of
    an element and leaves traces alone. It is linear, so one round usually settles a row. Rows that
    are far off go on with Newton's method for the projection of least relative entropy, a convex
    problem. A row that neither mends is handed back as it came.
    """

    counts: Tensor
    products: Tensor
    movable: Tensor

    def __init__(self, invariants: Mapping[str, Sequence[int]], static: Sequence[bool]) -> None:
        super().__init__()
        counts = torch.tensor(list(invariants.values()), dtype=torch.float64)
        counts = counts.reshape(len(invariants), len(static))
        buffers = {
            "counts": counts,
            "products": (counts[:, None] * counts[None]).flatten(0, 1),
            "movable": 1 - torch.tensor(static, dtype=torch.float64)[:, None],
        }
        for name, values in buffers.items():
            self.register_buffer(name, values, persistent=False)

    def forward(self, before: Tensor, after: Tensor) -> Tensor:
        """Both are physical, float64 and (N, Q)."""
        if not len(self.counts):
            return after
        totals = self.counts @ before.T  # states are columns from here on, for vector arithmetic
        x = result = self._without_absent(after.T.contiguous(), totals)
        rows = torch.arange(len(before), device=before.device)
        for round_ in range(_ROUNDS + 1):
            shortfall = totals - self.counts @ x
            unsettled = ~(shortfall.abs() <= TOLERANCE * (self.counts.abs() @ x)).all(dim=0)
            if round_ == _ROUNDS:
                x, unsettled = torch.where(unsettled, before.T[:, rows], x), unsettled & False
            left = int(unsettled.sum())
            if left <= len(rows) // 2:
                result = x if len(rows) == len(before) else result.index_copy_(1, rows, x)
                if left == 0:
                    break
                keep = unsettled.nonzero()[:, 0]
                rows, unsettled = rows[keep], unsettled[keep]
                x, totals, shortfall = (t.index_select(1, keep) for t in (x, totals, shortfall))
            # A settled row has no shortfall, so it stays exactly as it is.
            x = x * self._factors(x, shortfall * unsettled, gentle=round_ < _GENTLE_ROUNDS)
        return result.T.contiguous()

    def _without_absent(self, x: Tensor, totals: Tensor) -> Tensor:
        """What holds an absent element is absent."""
        absent = (totals == 0) & (self.counts >= 0).all(dim=1, keepdim=True)
        return x * (self.counts.T @ absent.double() == 0) if absent.any() else x

    def _factors(self, x: Tensor, shortfall: Tensor, gentle: bool) -> Tensor:
        freedom = x * self.movable if gentle else self.movable
        n = len(self.counts)
        multipliers = _solve((self.products @ (x * freedom)).view(n, n, -1), shortfall)
        move = freedom * (self.counts.T @ multipliers)
        if gentle:
            return move.clamp_(*_GENTLE_MOVES).add_(1)
        return (move * (_LONGEST_MOVE / move.abs().amax(dim=0).clamp_min(_LONGEST_MOVE))).exp()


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
