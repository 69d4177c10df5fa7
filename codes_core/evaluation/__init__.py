"""Errors, uncertainty and cost of a model."""

# Of the rollouts in equal steps.
STEP_COUNTS = (1, 10, 100, 1000)
STEPPED_TRAJECTORIES = 256

TIMED_ROWS = 50_000  # of a split at most, since timing takes six passes
