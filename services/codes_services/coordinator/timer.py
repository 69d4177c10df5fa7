"""One kind of device times all of a tuning's trials, so that their latencies compare."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from codes_core.search.spec import TuningSpec
from codes_core.tasks.segment import Timing
from codes_services.coordinator.jobs import Devices
from codes_services.store.database import Database
from codes_services.store.runs import change_run
from codes_services.store.tables import State, TuningRow

_SHARE, _SHORTEST, _LONGEST = 0.05, 0.4, 2.0  # of a trial, and seconds, for its final timing


class Timer:
    def __init__(self, db: Database, row: TuningRow, spec: TuningSpec) -> None:
        self._db, self._row, self._spec = db, row, spec

    @property
    def device(self) -> str | None:
        """The name of the device that the first worker had."""
        return self._row.timer and self._row.timer["device"]  # type: ignore[return-value]

    def _keep(self, **values: Any) -> None:
        self._row.timer = (self._row.timer or {}) | values
        change_run(self._db, self._row.id, list(State), timer=self._row.timer)

    def timing(self, devices: Devices, trial_seconds: float) -> Timing | None:
        """How a worker with these devices times a trial, if it may."""
        spec = self._spec
        on_gpu = spec.deploy.device == "gpu" or (spec.deploy.device is None and "cuda" in devices)
        kind = "cuda" if on_gpu and spec.deploy.runtime != "c" else "cpu"
        if self.device is None:
            self._keep(device=devices[kind])
        if devices[kind] != self.device:
            return None
        seconds = min(max(_SHARE * trial_seconds, _SHORTEST), _LONGEST)
        method = "paper" if spec.protocol == "paper" else spec.deploy.runtime
        return Timing(kind, spec.deploy.batch_size, seconds, method, spec.max_latency)

    def latency(self, metrics: Mapping[str, Any], is_final: bool) -> float:
        """As if the reference network had been as fast as at the tuning's first final timing."""
        reference, known = metrics.get("reference_seconds"), (self._row.timer or {})
        if reference and is_final and "reference_seconds" not in known:
            self._keep(reference_seconds=reference)
        scale = known.get("reference_seconds", reference) / reference if reference else 1.0
        return metrics["latency"] * scale
