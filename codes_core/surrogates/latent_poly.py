"""LatentPoly (LP): the latent state follows a polynomial in time."""

from __future__ import annotations

from typing import Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from codes_core.data.transforms import Transforms
from codes_core.surrogates.config import Config, Depth, Width
from codes_core.surrogates.latent import LatentConfig, LatentSurrogate
from codes_core.surrogates.space import PAPER_WIDTH, Range, Size, Space


class LatentPolyConfig(LatentConfig):
    degree: int = Field(2, ge=1, le=64)
    params_to: Literal["encoder", "coefficients"] = "encoder"
    coeff_width: Width = 32
    coeff_layers: Depth = 4

    conditions = Config.conditions | dict.fromkeys(
        ("coeff_width", "coeff_layers"), ("params_to", "coefficients")
    )


class LatentPoly(LatentSurrogate):
    config_class = LatentPolyConfig
    fixed_graph = True

    def __init__(self, config: LatentPolyConfig, transforms: Transforms) -> None:
        super().__init__(config, transforms)
        z, degree = config.latent_size, config.degree
        self.from_params = config.params_to == "coefficients" and self.n_parameters > 0
        self.coefficients = (
            self.mlp(self.n_parameters, config.coeff_width, config.coeff_layers, z * degree)
            if self.from_params
            else nn.Linear(degree, z, bias=False)
        )

    def evolve(self, latent: Tensor, taus: Tensor, params: Tensor) -> Tensor:
        powers = taus[..., None] ** torch.arange(1, self.config.degree + 1, device=taus.device)
        if not self.from_params:
            return latent[:, None] + self.coefficients(powers)
        matrices = self.coefficients(params).unflatten(1, (-1, self.config.degree))
        return latent[:, None] + powers @ matrices.mT

    @classmethod
    def space(cls, size: Size) -> Space:
        return super().space(size) | {
            "degree": Range(low=1, high=6),
            "params_to": ["encoder", "coefficients"],
            "coeff_width": size.widths,
            "coeff_layers": size.shallow_depths,
        }

    @classmethod
    def paper_space(cls) -> Space:
        return super().paper_space() | {
            "degree": Range(low=1, high=10),
            "params_to": ["encoder", "coefficients"],
            "coeff_width": PAPER_WIDTH,
            "coeff_layers": Range(low=1, high=5),
        }
