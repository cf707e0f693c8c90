"""The shipped conformance suite, on both kinds of remote sandbox."""

import pytest

from pinfold.testing.conformance import (
    BoundaryContract,
    CommandContract,
    FileContract,
    SearchContract,
)


class TestRemote(FileContract, SearchContract, CommandContract, BoundaryContract):
    @pytest.fixture
    def backend(self, remote):
        return remote
