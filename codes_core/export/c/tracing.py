"""Running torch code on one cell of symbols, which gives the graph of its arithmetic."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from codes_core.export.c import operations  # noqa: F401  # it registers the rules of `Traced`
from codes_core.export.c.graph import Graph, Repeat
from codes_core.export.c.traced import Traced, as_traced, wrap
from codes_core.loops import Round, repeat


def trace(function: Callable[..., Sequence[Tensor]], *shapes: Sequence[int]) -> Graph:
    """Of a function of float64 tensors with these shapes."""
    sizes = [int(np.prod(shape)) for shape in shapes]
    graph = Graph(sum(sizes))
    parts = np.split(graph.nodes[0].ids, np.cumsum(sizes)[:-1])
    with torch.inference_mode(False), torch.no_grad():
        pairs = zip(parts, shapes, strict=True)
        results = function(*(wrap(graph, ids, shape, torch.float64) for ids, shape in pairs))
        graph.outputs = [as_traced(graph, x, torch.float64).flat() for x in results]
    return graph


@repeat.register
def _repeat(
    x: Traced, going: Tensor, fixed: Tensor, step: Round, most: int
) -> tuple[Tensor, Tensor]:
    graph, size = x.graph, x.numel()
    body = trace(lambda x, _, fixed: step(x, fixed), x.shape, going.shape, fixed.shape)
    ids = np.concatenate([as_traced(graph, t, torch.float64).flat() for t in (x, going, fixed)])
    after = graph.add(Repeat("double", size + 1, [ids], body, most))
    return wrap(graph, after[:size], x.shape, x.dtype), wrap(graph, after[size:], [1], x.dtype) != 0
