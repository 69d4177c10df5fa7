"""The kinds of run. An id starts with the first letter of its kind."""

KINDS = ("tuning", "benchmark", "generation")
TUNING = KINDS[:1]


def kind_of(run_id: str) -> str:
    return next((kind for kind in KINDS if run_id.startswith(kind[0])), KINDS[0])
