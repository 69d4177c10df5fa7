"""The tuning that every search method is given."""

from codes_core.surrogates.space import TRAINING_SPACE, Range

ARCHITECTURE = "fully_connected"
STEPS = 1000
SHARES = (1 / 32, 1 / 16, 1 / 8, 1 / 4, 1 / 2)  # of the steps, where the curves have points
# The default space, with the paper's choices of loss and schedule, and slow starts.
SPACE = TRAINING_SPACE | {
    "batch_size": 256,
    "hidden_width": Range(low=16, high=160, log=True),
    "hidden_layers": Range(low=1, high=5),
    "learning_rate": Range(low=3e-4, high=3e-2, log=True),
    "loss": ["mse", "smooth_l1"],
    "scheduler": ["cosine", "poly", "schedule_free"],
    "poly_power": Range(low=0.5, high=2.0),
    "eta_min": Range(low=1e-3, high=1.0, log=True),
    "warmup": Range(low=0.0, high=0.3),
}
