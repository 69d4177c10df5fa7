"""The limit on a network's size, checked before any memory is taken."""

from __future__ import annotations

import torch

from codes_core.data.transforms import Transforms
from codes_core.errors import InputError
from codes_core.surrogates.config import Config
from codes_core.surrogates.registry import surrogate_class

MAX_PARAMETERS = 100_000_000  # the paper's largest has 1.4 million


def check_size(architecture: str, config: Config, transforms: Transforms) -> None:
    try:
        with torch.device("meta"):
            network = surrogate_class(architecture)(config, transforms)
    except (NotImplementedError, RuntimeError):
        return  # a user's architecture may need its tensors' values to be built
    count = sum(weights.numel() for weights in network.parameters())
    if count > MAX_PARAMETERS:
        raise InputError(
            f"this {architecture} would have {count:,} parameters; the limit is {MAX_PARAMETERS:,}"
        )
