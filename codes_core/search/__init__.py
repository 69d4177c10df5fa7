"""Searching for the front of error against latency, and choosing from it."""
