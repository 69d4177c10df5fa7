"""Thresholds of the predicted error, by split conformal prediction, and what each one leaves."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from codes_core.data import LARGEST
from codes_core.errors import InputError
from codes_core.trust.level import DEFAULT_FALLBACK, TAIL, Level

SHARES = np.r_[0:20, 20:100:5, 100:1000:10] / 1000


class Setting(NamedTuple):
    """Measured on the calibration cells."""

    threshold: float
    flagged: float  # their share, with those outside the trained range
    mlae: float  # of the trusted ones
    tail: float  # the error of the worst species, which 99% of the trusted ones keep
    recall: float  # the share of the worst 1% that is flagged


def conformal_quantile(ordered: np.ndarray, share: float) -> float:
    """A bound that a further draw keeps with a probability of at least `share`."""
    rank = math.ceil((len(ordered) + 1) * share)
    return float(ordered[rank - 1]) if rank <= len(ordered) else math.inf


def calibrate(scores: np.ndarray, means: np.ndarray, worst: np.ndarray) -> list[Setting]:
    """One setting for each of `SHARES`. A cell outside the trained range scores infinity."""
    order = np.argsort(worst)
    ordered, scores, means, worst = np.sort(scores), scores[order], means[order], worst[order]
    settings = []
    for share in SHARES:
        threshold = min(conformal_quantile(ordered, 1 - share), LARGEST)
        kept = scores <= threshold
        mlae = float(means[kept].mean()) if kept.any() else math.nan
        tail, recall = conformal_quantile(worst[kept], TAIL), ~kept[int(TAIL * len(kept)) :]
        settings.append(Setting(threshold, 1 - kept.mean(), mlae, tail, recall.mean()))
    return settings


def pick(settings: list[Setting], level: Level) -> Setting:
    if level.tolerance is None:
        share = DEFAULT_FALLBACK if level.fallback is None else level.fallback
        return settings[int(np.searchsorted(SHARES, share + 1e-9)) - 1]
    for setting in settings:
        if setting.tail <= level.tolerance:
            return setting
    least = min(setting.tail for setting in settings)
    raise InputError(f"this model keeps no tolerance below {least:.3g}", "tolerance")
