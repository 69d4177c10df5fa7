"""An architecture from outside the package, which fails in the way that its configuration names."""

import os
import signal
import time
from pathlib import Path
from typing import Literal

import torch

from codes_core.surrogates.base import Surrogate
from codes_core.surrogates.config import Config


class FaultyConfig(Config):
    fault: Literal["none", "raise", "nan", "memory", "die", "hang"] = "none"
    step_seconds: float = 0.0


class Faulty(Surrogate):
    config_class = FaultyConfig

    def __init__(self, config, transforms):
        super().__init__(config, transforms)
        self.layers = self.mlp(self.n_quantities + 1, 8, 1, self.n_quantities)

    def forward(self, state, tau, params):
        fault = self.config.fault
        if self.training:
            if path := os.environ.get("FAULTY_STEP_LOG"):
                with Path(path).open("a") as log:
                    log.write(f"{os.getpid()}\n")
            if not (path and Path(f"{path}.hurry").exists()):
                time.sleep(10**6 if fault == "hang" else self.config.step_seconds)
        if fault == "raise":
            raise ZeroDivisionError("on purpose")
        if fault == "memory":
            torch.empty(2**58)
        if fault == "die":
            os.kill(os.getpid(), signal.SIGKILL)
        result = self.layers(torch.cat([state, tau[:, None]], dim=1))
        return result * torch.nan if fault == "nan" else result

    @classmethod
    def space(cls, size):
        return {}
