"""What a test needs from the machine."""

import os
import shutil
from pathlib import Path

import pytest

SHARED = Path(__file__).parents[3] / "shared"


def lacking(what):
    """Skip by name, except in CI, which must install all that the tests need."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def program(name):
    return shutil.which(name) or lacking(name)


def shared(name):
    if not (SHARED / name).exists():
        pytest.skip(f"needs ../shared/{name}")
    return SHARED / name
