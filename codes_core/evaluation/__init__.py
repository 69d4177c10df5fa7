"""Errors, uncertainty and cost of a model."""
