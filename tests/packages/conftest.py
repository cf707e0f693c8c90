"""Real installers, which are pointed at a loopback registry and at nothing else."""

import io
import json
import os
import shutil
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module

import pytest
import typer

from pinfold.cli import _report
from tests.agent.conftest import agent_with  # noqa: F401
from tests.network.mocks import web_server
from tests.network.registry import Registry, _tarball, wheel
from tests.support.agents import configure, model, pinfold  # noqa: F401
from tests.support.skills import home, write  # noqa: F401


class Packages(Registry):
    def python(self, name, version, files=(), needs=(), entry_points=None):
        buffer = io.BytesIO(wheel(name, version, needs))
        with zipfile.ZipFile(buffer, "a") as archive:
            contents = {each: archive.read(each) for each in archive.namelist()}
        contents |= dict(files)
        info = f"{name}-{version}.dist-info"
        if entry_points:
            contents[f"{info}/entry_points.txt"] = f"[pinfold.extensions]\n{entry_points}\n"
        contents[f"{info}/RECORD"] = "".join(f"{each},,\n" for each in contents)
        with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
            for each, content in contents.items():
                archive.writestr(each, content)
        self._list(name, f"{name}-{version}-py3-none-any.whl", buffer.getvalue(), 100)

    def node(self, name, version, files, **manifest):
        manifest |= {"name": name, "version": version}
        archive = _tarball("package", files | {"package.json": json.dumps(manifest)})
        manifest["dist"] = {"tarball": self._store(f"{name}/-/{version}.tgz", archive)}
        page = self.folder / name / "page"
        known = json.loads(page.read_text())["versions"] if page.exists() else {}
        versions = {"versions": known | {version: manifest}, "dist-tags": {"latest": version}}
        page.write_text(json.dumps({"name": name, **versions}))


@pytest.fixture(autouse=True)
def registry(tmp_path, home, monkeypatch):  # noqa: F811
    """Named only in the user's own configuration files, which must therefore be honoured."""
    for name in [*os.environ]:
        if name.lower().startswith(("pip_", "uv_", "npm_", "git_")) or "proxy" in name.lower():
            monkeypatch.delenv(name)
    (folder := tmp_path / "registry").mkdir()
    with web_server(folder) as server:
        url = f"http://127.0.0.1:{server.port}"
        # These stand over whatever the machine's own pip.conf adds.
        index = f"index-url = {url}/simple\nextra-index-url = {url}/simple\nfind-links = {folder}"
        files = {
            "pip.conf": f"[global]\n{index}\nconstraint = {os.devnull}\nno-cache-dir = true\n",
            "uv.toml": "",
            ".npmrc": f"registry={url}\n",
        }
        write(home, files)
        monkeypatch.setenv("PIP_CONFIG_FILE", str(home / "pip.conf"))
        monkeypatch.setenv("UV_CONFIG_FILE", str(home / "uv.toml"))
        packages = Packages(folder, url)
        packages.seen = server.seen
        yield packages


@pytest.fixture
def run(workspace, monkeypatch, capfd):
    """A package command, in this process. Gives all that it printed."""
    monkeypatch.chdir(workspace)
    monkeypatch.setattr(sys, "path", [*sys.path])

    def invoke(name, arguments):
        command = typer.main.get_command(import_module(f"pinfold.cli.{name}").app)
        try:
            with command.make_context(name, [*map(str, arguments)]) as context:
                command.invoke(context)
        except typer.Exit as stop:
            return stop.exit_code
        except Exception as error:
            return _report(error)
        return 0

    def run_command(name, *arguments, code=0):
        with ThreadPoolExecutor() as away_from_the_event_loop:
            outcome = away_from_the_event_loop.submit(invoke, name, arguments).result()
        said = "".join(capfd.readouterr())
        assert outcome == code, said
        return said

    return run_command


@pytest.fixture
def listed(agent_dir):
    return lambda base=agent_dir: json.loads((base / "settings.json").read_text())["packages"]


@pytest.fixture
def state(agent_dir):
    """Everything in the agent folder."""
    return lambda: {p: p.is_file() and p.read_bytes() for p in agent_dir.rglob("*")}


@pytest.fixture
def repository(tmp_path):
    folder = tmp_path / "tools"

    def git(*arguments):
        identity = ["-c", "user.name=T", "-c", "user.email=t@example.com"]
        return subprocess.check_output(
            ["git", *identity, "-C", folder, *arguments], text=True
        ).strip()

    def commit(files):
        write(folder, files)
        git("add", "-A")
        git("commit", "-qm", "Change")
        return git("rev-parse", "HEAD")

    require("git")
    folder.mkdir()
    git("init", "-qb", "main")
    git.commit, git.folder, git.source = commit, folder, f"git:file://{folder}"
    return git


def require(program):
    if not shutil.which(program):
        pytest.skip(f"Install {program}, and put it on PATH.")


def extension(name, says="'hello'", imports=""):
    """Registers the command `name`, whose description is the expression `says`."""
    register = f"pinfold.command({name!r}, {says})(print)"
    return f"{imports}\ndef setup(pinfold):\n    {register}\n"
