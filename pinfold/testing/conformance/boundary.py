"""Confinement: the guarantees that `pinfold doctor` tries."""

import pytest

from pinfold.isolation.probes import PROBES, Probe, try_probe
from pinfold.testing.conformance.base import Contract, Options


class BoundaryContract(Contract):
    @pytest.mark.parametrize("probe", PROBES, ids=lambda probe: probe.name)
    async def test_guarantee(self, backend: Options, probe: Probe) -> None:
        finding = await try_probe(probe, **backend)
        assert finding.verdict in ("holds", "not needed"), finding.detail
