"""`pinfold run` and `pinfold exec`, which need no model."""

import json
import os
import signal
import subprocess

import pytest

from tests.cli.terminal import on_terminal
from tests.support.agents import wait_until
from tests.support.backends import flags_for


def test_run_prints_the_output_and_then_the_value(pinfold, workspace):
    script = "text('a');\r\nconsole.log('b');\r\nreturn {n: (await tools.ls({})).trim()}\r\n"
    (workspace / "x.js").write_bytes(b"\xef\xbb\xbf" + script.encode())
    assert pinfold("run", "x.js").stdout == 'a\nb\n{\n  "n": "x.js"\n}\n'
    assert "No such file" in pinfold("run", "y.js", code=2).stderr


def test_run_json(pinfold):
    script = "text('a'); await tools.read({path: '../out'}).catch(() => {}); return [1]"
    done = pinfold("run", "-", "--json", "--sandbox", "wasm", input=script)
    printed = json.loads(done.stdout)
    (made,) = printed.pop("calls")
    output = [{"type": "text", "text": "a"}]
    assert printed == {"ok": True, "value": [1], "output": output, "error": None}
    assert (made["name"], made["args"], made["status"]) == ("read", {"path": "../out"}, "error")
    assert "--allow-read" in done.stderr


@pytest.mark.parametrize(
    ("script", "flags", "code", "kind", "says"),
    [
        ("\nawait tools.write({})", ["-xt", "write"], 1, "script", ":2"),
        ('// @options: {"timeout_ms": 50}\nfor (;;);', [], 1, "timeout", "50"),
        ("return 1", ["--sandbox", "nonesuch"], 2, "sandbox", "nonesuch"),
    ],
)
def test_run_failures(pinfold, script, flags, code, kind, says):
    done = pinfold("run", "--json", *flags, "-", input=script, code=code)
    printed = json.loads(done.stdout)
    assert (printed["ok"], printed["error"]["kind"]) == (False, kind)
    assert list(printed["error"]) == ["kind", "message"] and says in done.stderr


def test_a_signal_aborts_a_script_and_keeps_its_output(pinfold, workspace):
    script = "text('so far'); await tools.write({path: 'begun', content: ''}); for (;;);"
    (workspace / "x.js").write_text(script)
    process = pinfold.start("run", "--json", "x.js")
    wait_until((workspace / "begun").exists)
    process.send_signal(signal.SIGINT)
    printed = json.loads(process.stdout.read())
    assert (process.wait(), printed["error"]["kind"]) == (130, "aborted")
    assert printed["output"][0]["text"] == "so far"


def test_exec_passes_stdio_and_the_exit_code(pinfold, shell_backend):
    data = os.urandom(5_000_000)
    command = ["sh", "-c", "cat; echo oops >&2; exit 42"]
    done = pinfold("exec", *flags_for(shell_backend), *command, input=data, encoding=None, code=42)
    assert (done.stdout, done.stderr) == (data, b"oops\n")


@pytest.mark.usefixtures("default_shell")
def test_exec_failures(pinfold, workspace, configure):
    (workspace / "plain").touch()
    assert "nonesuch" in pinfold("exec", "--", "nonesuch", code=127).stderr
    pinfold("exec", "./plain", code=126)
    assert "runs no commands" in pinfold("exec", "--sandbox", "wasm", "true", code=2).stderr
    configure(policy={"timeout": 0.2})
    assert "0.2 seconds" in pinfold("exec", "sleep", "600", code=124).stderr


@pytest.mark.usefixtures("default_shell")
def test_exec_ends_with_its_reader_though_stdin_stays_open(pinfold):
    process = pinfold.start("exec", "yes", stdin=subprocess.PIPE)
    assert process.stdout.readline() == "y\n"
    process.stdout.close()
    assert (process.wait(), process.stderr.read()) == (141, "")


@pytest.mark.usefixtures("default_shell")
def test_exec_passes_a_signal_on_and_ends_the_command_at_the_second(pinfold):
    script = "trap 'echo caught' TERM; echo ready; while :; do sleep 0.05; done"
    process = pinfold.start("exec", "sh", "-c", script)
    assert process.stdout.readline() == "ready\n"
    process.terminate()
    assert process.stdout.readline() == "caught\n"
    process.terminate()
    assert process.wait() == 137


@pytest.mark.usefixtures("default_shell")
def test_exec_sends_a_terminal_no_control_sequences(pinfold):
    code, shown = on_terminal(pinfold, "exec", "printf", r"\033[31mred\033]0;title\007")
    assert (code, shown) == (0, r"red\x1b]0;title\x07")
