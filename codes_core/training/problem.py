"""A dataset made ready to train on, once for all the runs that share it."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import torch

from codes_core.data.dataset import Dataset, Thinning
from codes_core.data.options import DataOptions
from codes_core.data.transforms import fit_transforms
from codes_core.model import Model
from codes_core.surrogates.codec import Codec
from codes_core.surrogates.registry import surrogate_class
from codes_core.training.batches import Resident

_SAMPLE_ROWS = 1000  # at least


def default_device() -> str:
    return "cuda" if torch.cuda.is_available() else "cpu"


class Problem:
    def __init__(
        self,
        dataset: Dataset,
        options: DataOptions | None = None,
        device: str = "cpu",
        with_test: bool = False,
    ) -> None:
        options = options or DataOptions()
        self.dataset = (dataset if with_test else dataset.without_test()).with_options(options)
        self.transforms = fit_transforms(self.dataset, options)
        self.device = torch.device(device)

    @cached_property
    def resident(self) -> Resident:
        codec = Codec(self.transforms).to(self.device)
        return Resident.of(self.dataset.train, self.dataset.times, codec)

    def thinned(self, thinning: Thinning) -> Problem:
        """With less data but the same transforms, so that times keep their places on the clock."""
        if thinning == Thinning():
            return self
        problem = copy.copy(self)
        problem.dataset = thinning.apply(self.dataset)
        vars(problem).pop("resident", None)
        return problem

    def new_model(
        self, architecture: str, config: Mapping[str, Any], seed: int, members: int = 1
    ) -> Model:
        parsed = surrogate_class(architecture).config_class.parse(config)
        seeds = range(seed, seed + members)
        model = Model(architecture, parsed, self.transforms, self.dataset.about, seeds)
        rows = self.resident.states.flatten(0, 1)
        # A stride with no factor in common with the count of times visits every time.
        stride = len(self.dataset.train) // _SAMPLE_ROWS * len(self.dataset.times) + 1
        for network in model.to(self.device).networks():
            network.adapt(rows[::stride])
        return model
