"""The shipped conformance suite, on every built-in backend."""

import pytest

from pinfold.isolation.probes import PROBES, try_probe
from pinfold.testing.conformance import (
    BoundaryContract,
    CommandContract,
    FileContract,
    SearchContract,
)


class TestFiles(FileContract, SearchContract):
    @pytest.fixture
    def backend(self, any_backend):
        return any_backend


class TestCommands(CommandContract):
    @pytest.fixture
    def backend(self, shell_backend):
        return shell_backend


class TestBoundary(BoundaryContract):
    @pytest.fixture
    def backend(self, confined_backend):
        return confined_backend


@pytest.mark.parametrize("probe", PROBES, ids=lambda probe: probe.name)
async def test_control_the_probe_fails_with_no_boundary(probe):
    finding = await try_probe(probe, backend="host")
    # Even on the host, the worker ends what it started.
    assert finding.verdict == ("holds" if probe.name == "nothing_left" else "fails")
