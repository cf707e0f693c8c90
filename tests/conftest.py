"""Fixtures for all tests. No test sees the user's own agent folder or cache."""

import os
import tempfile

import pytest

from tests.support import backends


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail a test that would be skipped")


def pytest_configure():
    # Shared between runs, so that the JavaScript engine is compiled once.
    cache = os.path.join(tempfile.gettempdir(), f"pinfold-test-cache-{os.getuid()}")
    os.makedirs(cache, mode=0o700, exist_ok=True)
    os.environ["XDG_CACHE_HOME"] = cache


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return _without_skip((yield), item.config)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _without_skip((yield), collector.config)


def _without_skip(report, config):
    if report.skipped and config.getoption("--no-skips"):
        report.outcome, report.longrepr = "failed", f"--no-skips: {report.longrepr[2]}"
    return report


@pytest.fixture(autouse=True)
def agent_dir(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("agent")
    monkeypatch.setenv("PINFOLD_DIR", str(folder))
    return folder


@pytest.fixture
def workspace(tmp_path):
    """An empty project. What a test puts beside it, in `tmp_path`, is outside the sandbox."""
    folder = tmp_path.resolve() / "project"
    folder.mkdir()
    return folder


def _each_of(names):
    """A fixture that gives `open_sandbox` arguments for each of these backends in turn."""
    return pytest.fixture(params=names)(lambda request: backends.options_for(request.param))


any_backend = _each_of(backends.ALL)
shell_backend = _each_of(backends.WITH_SHELL)
confined_backend = _each_of(backends.CONFINED)
confined_shell_backend = _each_of(backends.CONFINED_WITH_SHELL)


@pytest.fixture
def default_shell():
    """For a test that runs commands with no `--sandbox`."""
    backends.options_for("bwrap")
