"""The one process that decides: it asks Optuna, hands work to Ray and records the results."""
