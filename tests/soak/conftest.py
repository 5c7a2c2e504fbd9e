"""Load and fault tests. `make test` runs their short forms, and `make soak` sets SOAK=full."""

import os

import pytest


@pytest.fixture(scope="session")
def soak_value():
    """A function that returns `full` if SOAK=full is set, else `short`."""
    return lambda short, full: full if os.environ.get("SOAK") == "full" else short
