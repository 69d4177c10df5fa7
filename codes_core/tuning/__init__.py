"""A tuning's decisions: what to train next, what to stop, and which model to hand over."""
