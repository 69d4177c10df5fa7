"""Knowing when a prediction should go to the solver."""
