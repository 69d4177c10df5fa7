"""The one loop whose length depends on values, in a form that every export can follow."""

from __future__ import annotations

from collections.abc import Callable
from functools import singledispatch

import torch
from torch import Tensor

Round = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]


@singledispatch
def repeat(
    x: Tensor, going: Tensor, fixed: Tensor, step: Round, most: int
) -> tuple[Tensor, Tensor]:
    """Apply `x, going = step(x, fixed)` to the columns that are `going`, at most so many times."""
    if torch.compiler.is_exporting():
        return _as_graph(x, going, fixed, step, most)
    for _ in range(most):
        if not len(columns := going.nonzero()[:, 0]):
            break
        x[:, columns], going[columns] = step(x[:, columns], fixed[:, columns])
    return x, going


def _as_graph(
    x: Tensor, going: Tensor, fixed: Tensor, step: Round, most: int
) -> tuple[Tensor, Tensor]:
    def body(count: Tensor, x: Tensor, going: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        moved, still = step(x, fixed)
        return count + 1, torch.where(going, moved, x).contiguous(), going & still

    start = (x.new_zeros((), dtype=torch.int64), x.contiguous().clone(), going.clone())
    return torch.while_loop(lambda count, _, going: going.any() & (count < most), body, start)[1:]
