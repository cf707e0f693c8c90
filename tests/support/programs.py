"""The programs that tests drive."""

import shutil

import pytest


def program(name):
    """Its path. Skips the test where it is not installed."""
    return shutil.which(name) or pytest.skip(f"install {name}")
