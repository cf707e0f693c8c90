"""`pinfold doctor`, `pinfold prune`, and a third party's backend."""

import json
import os

import pytest

from tests.support.backends import flags_for, options_for

LEAKY_BACKEND = """
from pinfold.isolation.backends.host import HostBackend

class Leaky(HostBackend):
    name = "leaky"
    confines = True
"""


@pytest.fixture
def with_leaky(tmp_path):
    """An environment in which a package offers a backend that only claims to confine."""
    package = tmp_path / "site" / "leaky-1.0.dist-info"
    package.mkdir(parents=True)
    (package / "METADATA").write_text("Name: leaky\nVersion: 1.0\n")
    (package / "entry_points.txt").write_text("[pinfold.sandboxes]\nleaky = leaky:Leaky\n")
    (package.parent / "leaky.py").write_text(LEAKY_BACKEND)
    return os.environ | {"PYTHONPATH": str(package.parent)}


def test_each_confining_backend_is_green(pinfold, confined_backend):
    report = json.loads(pinfold("doctor", "--json", *flags_for(confined_backend)).stdout)
    (checkup,) = report["backends"].values()
    assert checkup["green"]
    assert checkup["guarantees"]["outside_reads"]["verdict"] == "holds"


def test_the_table_shows_host_failing_and_how_to_fix_what_is_missing(pinfold, tmp_path):
    no_engine = os.environ | {"DOCKER_HOST": f"unix://{tmp_path}/none.sock", "COLUMNS": "200"}
    report = pinfold("doctor", env=no_engine).stdout
    row = next(line for line in report.splitlines() if "cannot be read" in line)
    assert row.split()[-2:] == ["ok", "FAILS"]
    assert "docker: does not start." in report
    assert "none.sock" in report


def test_a_third_partys_backend_runs_and_is_judged(pinfold, with_leaky):
    ran = pinfold("exec", "--sandbox", "leaky", "--", "echo", "hello", env=with_leaky)
    assert ran.stdout == "hello\n"
    report = pinfold("doctor", "--sandbox", "leaky", env=with_leaky, code=1).stdout
    assert "outside_reads: it read a file beside the workspace" in report
    assert (
        "Did you mean leaky?"
        in pinfold("doctor", "--sandbox", "leak", env=with_leaky, code=2).stderr
    )


def test_prune_removes_only_the_homes_of_deleted_workspaces(pinfold, workspace, tmp_path):
    environment = os.environ | {
        "XDG_CACHE_HOME": str(tmp_path / "cache"),
        "DOCKER_HOST": f"unix://{tmp_path}/none.sock",
    }
    flags = flags_for(options_for("bwrap"))
    deleted = tmp_path / "deleted"
    deleted.mkdir()
    for folder in (workspace, deleted):
        pinfold(
            "exec", *flags, "--", "sh", "-c", "echo warm > ~/cache", cwd=folder, env=environment
        )
    deleted.rmdir()
    assert pinfold("prune", env=environment).stdout == f"Removed the sandbox home of {deleted}\n"
    kept = pinfold("exec", *flags, "--", "sh", "-c", "cat ~/cache", env=environment)
    assert kept.stdout == "warm\n"
