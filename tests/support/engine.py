"""The Docker engine and images that the tests use."""

import pytest


def default_image():
    pytest.skip("no Docker engine")
