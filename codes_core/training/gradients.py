"""From a step's batches to gradients: for one network, for an ensemble at once, and on a GPU."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from codes_core.model import Model
from codes_core.surrogates.base import Batch, Surrogate
from codes_core.surrogates.criterion import Criterion

_WARM_UP_CALLS = 3
Result = tuple[Tensor, Sequence[Tensor | None]]  # the loss, and its gradient for each weight


class _Loss(nn.Module):
    """`functional_call` calls `forward` alone."""

    def __init__(self, network: Surrogate, criterion: Criterion) -> None:
        super().__init__()
        self.network = network
        self.criterion = criterion

    def forward(self, *batch: Tensor) -> Tensor:
        return self.network.loss(Batch(*batch), self.criterion)


class Gradients:
    """Called with one batch per member, it sets `grad` on `weights` and returns the loss."""

    def __init__(self, model: Model, criterion: Criterion) -> None:
        self._losses = [_Loss(network, criterion) for network in model.networks()]
        fixed_graph = model.network.fixed_graph
        self.stacked = fixed_graph and len(self._losses) > 1
        self._stacks = self._stack_members() if self.stacked else {}
        self.weights: list[Tensor] = list(self._stacks.values() or model.parameters())
        self._compute: Callable[[Sequence[Batch]], Result] = self._eagerly
        if fixed_graph and model.device.type == "cuda":
            self._compute = _CudaGraph(self._eagerly)

    def _stack_members(self) -> dict[str, Tensor]:
        """The members' weights become views of the stacks, so they always show the latest."""
        members = [dict(loss.named_parameters()) for loss in self._losses]
        stacks = {name: torch.stack([m[name].detach() for m in members]) for name in members[0]}
        for name, stack in stacks.items():
            for member, view in zip(members, stack, strict=True):
                member[name].data = view
        return {name: stack.requires_grad_() for name, stack in stacks.items()}

    def __call__(self, batches: Sequence[Batch]) -> Tensor:
        loss, gradients = self._compute(batches)
        for weight, gradient in zip(self.weights, gradients, strict=True):
            weight.grad = gradient
        return loss

    def _eagerly(self, batches: Sequence[Batch]) -> Result:
        if self.stacked:
            stacked = tuple(map(torch.stack, zip(*batches, strict=True)))
            total = torch.vmap(self._member_loss)(self._stacks, stacked).sum()
        else:
            first, *others = (loss(*b) for loss, b in zip(self._losses, batches, strict=True))
            total = sum(others, first)
        gradients = torch.autograd.grad(total, self.weights, allow_unused=True)
        # A fused optimiser reads a gradient's memory in order, whatever its strides say.
        return total.detach(), [None if g is None else g.contiguous() for g in gradients]

    def _member_loss(self, weights: dict[str, Tensor], batch: tuple[Tensor, ...]) -> Tensor:
        # Layers share one activation module, which tying would swap twice and not put back.
        return torch.func.functional_call(self._losses[0], weights, batch, tie_weights=False)


class _CudaGraph:
    """Records the forward and backward passes once, and replays them with one launch."""

    def __init__(self, compute: Callable[[Sequence[Batch]], Result]) -> None:
        self._compute = compute
        self._recorded: dict[int, tuple[torch.cuda.CUDAGraph, list[Tensor], Result]] = {}

    def __call__(self, batches: Sequence[Batch]) -> Result:
        size = len(batches[0].state)  # an epoch's short last batch gets a graph of its own
        if size not in self._recorded:
            self._recorded[size] = self._record(batches)
        graph, inputs, result = self._recorded[size]
        torch._foreach_copy_(inputs, [tensor for batch in batches for tensor in batch])
        graph.replay()
        return result

    def _record(
        self, batches: Sequence[Batch]
    ) -> tuple[torch.cuda.CUDAGraph, list[Tensor], Result]:
        fixed = [Batch(*(tensor.clone() for tensor in batch)) for batch in batches]
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):  # libraries set themselves up, which cannot be recorded
            for _ in range(_WARM_UP_CALLS):
                self._compute(fixed)
        torch.cuda.current_stream().wait_stream(stream)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            result = self._compute(fixed)
        return graph, [tensor for batch in fixed for tensor in batch], result
