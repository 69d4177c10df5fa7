"""Which of a tuning's studies gets the next trial."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from codes_core.search import spending
from codes_core.search.spec import TuningSpec
from codes_core.surrogates.registry import surrogate_class
from codes_services.coordinator.study_run import StudyRun

_TRIALS_TO_JUDGE = 3  # complete ones, before an architecture can lose its share


def neediest(
    spec: TuningSpec, searches: Sequence[StudyRun], startable: Iterable[StudyRun]
) -> StudyRun | None:
    """The one that is furthest below its share of the workers' time."""
    claims: dict[StudyRun, float] = {}
    if spec.is_default_search and len(searches) > 1:
        weights = spending.weights([study.milestones for study in searches], spec.bounds)
        pairs = zip(searches, weights, strict=True)
        claims = {s: weight for s, weight in pairs if len(s.completed) >= _TRIALS_TO_JUDGE}

    def time_taken(study: StudyRun) -> tuple[float, int]:
        seconds = study.seconds + len(study.running) * study.trial_seconds
        share = surrogate_class(study.row.architecture).budget_share * claims.get(study, 1.0)
        return seconds / share, study.started

    return min(startable, key=time_taken, default=None)
