"""Errors and latency of a model."""
