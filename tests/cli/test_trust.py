"""The trust prompt on a real terminal, and `pinfold trust`."""

import json
import os
import select

import pytest

from tests.support.backends import options_for

SHOW_PREFIX = 'return (await tools.bash({command: "echo ${FROM_PROJECT:-no}"})).output'


@pytest.fixture(autouse=True)
def project(workspace):
    (workspace / ".pinfold").mkdir()
    settings = workspace / ".pinfold/settings.json"
    settings.write_text(json.dumps({"shellCommandPrefix": "FROM_PROJECT=yes"}))
    (workspace / "script.js").write_text(SHOW_PREFIX)
    return settings


@pytest.fixture
def on_terminal(pinfold):
    """Runs the script, answers a question if one comes, and gives the screen and the result."""

    def run(*flags, answer=None, typed_ahead=b""):
        ours, theirs = os.openpty()
        os.write(ours, typed_ahead)
        process = pinfold.start("run", "script.js", *flags, stdin=theirs, stderr=theirs)
        screen = b""
        while process.poll() is None or select.select([ours], [], [], 0)[0]:
            if select.select([ours], [], [], 0.05)[0]:
                screen += os.read(ours, 4096)
            elif b"not now" in screen and answer is not None:
                os.write(ours, answer)
                answer = None
        os.close(ours)
        os.close(theirs)
        return screen.decode(), process.stdout.read()

    return run


def test_the_host_asks_once_and_again_after_a_change(on_terminal, project):
    screen, result = on_terminal("--sandbox", "host", answer=b"y\n")
    assert "'.pinfold/settings.json'" in screen
    assert result == "yes\n"
    assert on_terminal("--sandbox", "host") == ("", "yes\n")

    project.write_text(json.dumps({"shellCommandPrefix": "FROM_PROJECT=changed"}))
    screen, result = on_terminal("--sandbox", "host", answer=b"\n", typed_ahead=b"y\n")
    assert "has changed since you trusted it" in screen
    assert result == "no\n"


@pytest.mark.parametrize("flags", [["--sandbox", "bwrap"], ["--sandbox", "host", "--ci"]])
def test_nothing_else_asks(on_terminal, flags):
    options_for(flags[1])
    screen, result = on_terminal(*flags)
    assert "Untrusted project: skipped .pinfold/settings.json" in screen
    assert "Trust them?" not in screen
    assert result == "no\n"


def test_the_command_saves_shows_and_forgets(pinfold, workspace):
    def loads():
        return pinfold("run", "script.js", "--sandbox", "host").stdout == "yes\n"

    assert "No decision" in pinfold("trust", "--status").stdout
    assert not loads()
    assert ".pinfold/settings.json" in pinfold("trust", "--parent").stdout
    assert loads()
    pinfold("trust", "--deny")
    assert not loads()
    assert pinfold("trust", "--list").stdout == f"trusted {workspace.parent}\ndenied  {workspace}\n"
    pinfold("trust", "--forget")
    assert "No decision is saved" in pinfold("trust", "--forget", code=2).stderr
