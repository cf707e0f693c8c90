"""A project's install, build, test and commit, through the real command and real tools."""

import json

import pytest

from pinfold.testing import call, say
from tests.network.mocks import web_server
from tests.network.registry import Registry
from tests.support.agents import saved_sessions
from tests.support.backends import flags_for
from tests.support.scenes import home, new_repository, on_host, put

__all__ = ["home"]
pytestmark = pytest.mark.usefixtures("home")

SCRIPTS = {"build": "cc -o sum sum.c", "test": "node check.js"}
PROJECT = {
    ".gitignore": "node_modules\n.packages\nsum\n",
    "package.json": json.dumps({"scripts": SCRIPTS, "dependencies": {"plain": "1.0.0"}}),
    "sum.c": "int main(void) { return 1 + 1 != 2; }\n",
    "check.py": "import plain; print(plain.v)",
    "check.js": "require('child_process').execSync('./sum'); console.log(require('plain').v)",
}


def test_install_build_test_and_commit(confined_shell_backend, workspace, tmp_path, model, pinfold):
    for name, text in PROJECT.items():
        put(workspace / name, text)
    new_repository(workspace)
    (public := tmp_path / "public").mkdir()

    with web_server(public) as site:
        address = f"localhost:{site.port}"
        registry = Registry(public, f"http://{address}")
        registry.npm("plain")
        registry.wheel("plain")
        steps = [
            f"npm install -s --no-audit --registry {registry.url}",
            f"python3 -m pip install -q -t .packages -i {registry.url}/simple plain 2>/dev/null",
            "npm run -s build && npm test -s && PYTHONPATH=.packages python3 check.py",
            "git add -A && git commit -qm 'Lock the dependencies'",
        ]
        model.play([*(call("bash", command=step) for step in steps), say("Done.")])
        flags = [*flags_for(confined_shell_backend), "--ci", "--allow-net", address]
        pinfold(*flags, "-p", "Ship it")

    results = model.requests[-1].tool_results
    assert results == ["(no output)", "(no output)", "1.0.0\n1.0\n", "(no output)"]
    last_commit = on_host(workspace, "git show --format='%an: %s' --name-only")
    assert last_commit == "Ada Tester: Lock the dependencies\n\npackage-lock.json\n"
    assert on_host(workspace, "git status --porcelain") == ""


def test_a_commands_refused_write_names_its_flag(
    confined_shell_backend, workspace, agent_dir, model, pinfold
):
    new_repository(workspace)
    steps = ["git branch --track topic main", "touch /usr/new", "echo Read-only file system"]
    model.play([*(call("bash", command=step) for step in steps), say("Done.")])
    pinfold(*flags_for(confined_shell_backend), "-p", "Try")

    config, system, quoted = model.requests[-1].tool_results
    assert "--allow-write .git/config" in config
    assert "--allow-write PATH" in system
    assert quoted == "Read-only file system\n"
    (entries,) = saved_sessions(agent_dir)
    assert [entry.get("customType") for entry in entries].count("pinfold-denial") == 2


@pytest.mark.usefixtures("default_shell")
def test_the_flag_that_exec_names_lifts_the_denial(workspace, pinfold):
    new_repository(workspace)
    flags, command = ["exec", "--sandbox", "bwrap"], ["git", "config", "alias.st", "status"]
    assert "--allow-write .git/config" in pinfold(*flags, *command, code=4).stderr
    assert "dropping --read-only" in pinfold(*flags, "--read-only", "touch", "a", code=1).stderr

    pinfold(*flags, "--allow-write", ".git/config", *command)
    assert on_host(workspace, "git config alias.st") == "status\n"


@pytest.mark.usefixtures("default_shell")
def test_a_write_to_the_private_home_says_where_it_went(home, model, pinfold):
    notes = home / "notes.txt"
    writes = [call("write", path=str(path), content="a") for path in (notes, "notes.txt")]
    model.play([*writes, say("Done.")])
    pinfold("--sandbox", "bwrap", "-p", "Take notes")

    outside, inside = model.requests[-1].tool_results
    assert "private home" in outside
    assert "private home" not in inside
    assert not notes.exists()


def test_ci_does_not_advise_a_trust_that_it_would_ignore(workspace, pinfold):
    put(workspace / ".pinfold/settings.json", "{}")
    command = ["--sandbox", "host", "true"]
    assert "pinfold trust" in pinfold("exec", *command).stderr
    assert "--ci loads only its context files" in pinfold("exec", "--ci", *command).stderr
