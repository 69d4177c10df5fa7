"""A setting for our own processes. Being process-wide, no library call makes it."""

import atexit
import gc


def collect_garbage_rarely() -> None:
    """Imports and trials make many objects and little garbage, and searching them is slow."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
