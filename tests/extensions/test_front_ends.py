"""Extensions under the real command: flags, stdout, exit codes, and RPC."""

import json
import subprocess
import sys

import pytest

from pinfold.testing import call
from tests.extensions.conftest import with_command, write
from tests.rpc.client import connect  # noqa: F401

WASM = ("--sandbox", "wasm")
NOISY = """
import os, subprocess, sys

def noise(event=None):
    print("noise")
    sys.__stdout__.write("noise\\n")
    os.write(1, b"noise\\n")
    subprocess.run(["echo", "noise"])

def setup(pinfold):
    noise()
    pinfold.flag("loud", "Be loud.")
    for name in ("session_start", "tool_call", "session_shutdown"):
        pinfold.on(name)(noise)
"""


def test_what_an_extension_prints_stays_off_stdout(pinfold, model, mine):
    write(mine / "noisy.py", NOISY)
    model.play([call("read", path="x"), "done"])
    events = pinfold("--mode", "json", "--loud", *WASM, "go")
    assert [json.loads(line) for line in events.stdout.splitlines()][-1]["type"] == "agent_settled"
    assert events.stderr.count("noise") == 20
    assert pinfold("run", *WASM, "-", input="await tools.ls({}); return 1").stdout == "1\n"
    assert pinfold("exec", "--sandbox", "host", "echo", "hi").stdout == "hi\n"


def test_flags(pinfold, model, mine):
    code = """
        def setup(pinfold):
            values = pinfold.flag("dry-run", "Change nothing."), pinfold.option("tone", "A tone.")
            pinfold.on("input")(lambda event: setattr(event, "text", f"{event.text} {values}"))
        """
    write(mine / "flags.py", code)
    help = " ".join(pinfold("--help").stdout.split())
    assert "--dry-run Change nothing. --tone VALUE A tone." in help
    model.play(["ok"])
    pinfold("--tone", "dry", "--dry-run", "go", "-p", *WASM)
    assert model.requests[0].prompts == ["go (True, 'dry')"]
    assert "--tone" in pinfold("-ne", "--tone", "dry", "-p", "go", code=2).stderr


def test_a_broken_extension_is_exit_2_before_any_request(pinfold, model, mine):
    path = write(mine / "guard.py", "\nimport missing_module")
    stderr = pinfold("-p", "go", *WASM, code=2).stderr
    assert f"{path}:1: ModuleNotFoundError" in stderr and "-ne" in stderr
    assert model.request_count == 0


def test_print_mode_waits_for_a_run_that_a_command_starts(pinfold, model, mine):
    write(
        mine / "x.py",
        "def setup(p):\n    p.command('go')(lambda words: p.agent.start(words) and 0)",
    )
    model.play(["answered"])
    assert pinfold("-p", "/go now", *WASM).stdout == "answered\n"


def test_a_run_without_extensions_imports_none_of_their_machinery(workspace, model):
    model.play(["ok"])
    command = [sys.executable, "-X", "importtime", "-m", "pinfold", "-p", "go", *WASM]
    done = subprocess.run(command, cwd=workspace, input="", capture_output=True, text=True)
    assert done.stdout == "ok\n" and "pinfold.harness.extensions.host" in done.stderr
    for name in ("extensions.loader", "extensions.events", "importlib.metadata"):
        assert name not in done.stderr


ASKING = """
from pinfold.extensions import Block, Cancel, Trust

def setup(pinfold):
    ui = pinfold.ui

    @pinfold.command("ask", "Ask things")
    async def ask(words):
        answers = [
            await ui.select("Pick", ["a", "b"]),
            await ui.select("Pick", ["a", "b"]),
            await ui.input("Name", "yours"),
            await ui.editor("Edit", "draft"),
            await ui.confirm("Sure?", timeout=0.01),
        ]
        ui.set_status("k", None)
        ui.set_widget("k", ["line"], "belowEditor")
        ui.set_title("title")
        ui.set_editor_text("text")
        ui.notify(repr(answers), "warning")

    pinfold.command("fail")(lambda words: 1 / 0)
    pinfold.on("session_before_switch")(lambda event: Cancel())

    @pinfold.on("project_trust")
    async def trust(event):
        return Trust(await ui.confirm("Trust?"))

    @pinfold.on("tool_call")
    async def gate(event):
        return None if await ui.confirm("Allow?", event.tool_name) else Block("declined")
"""


@pytest.fixture
def client(connect, mine):  # noqa: F811
    write(mine / "asking.py", ASKING)
    return lambda: connect(*WASM)


def answer(client, method, **fields):
    request = client.until("extension_ui_request", method=method)
    client.send("extension_ui_response", id=request["id"], **fields)


def test_dialogs_and_commands_over_rpc(client, projects, mine):
    write(projects / "theirs.py", with_command("theirs"))
    client = client()
    answer(client, "confirm", confirmed=True)
    commands = client.ask("get_commands")["commands"]
    assert [(c["name"], c["sourceInfo"]["scope"]) for c in commands] == [
        *[("ask", "user"), ("fail", "user"), ("theirs", "project")]
    ]
    assert commands[0]["sourceInfo"]["path"] == str(mine / "asking.py")

    asking = client.send("prompt", message="/ask")
    answer(client, "select", value="b")
    answer(client, "select", value="not on offer")
    answer(client, "input", cancelled=True)
    answer(client, "editor", value="final")
    assert client.response(asking)["data"] == {"disposition": "handled"}
    shown = [
        {key: value for key, value in record.items() if key not in ("type", "id")}
        for record in client.of_type("extension_ui_request")[-6:]
    ]
    assert shown == [
        {"method": "confirm", "title": "Sure?", "message": "", "timeout": 10},
        {"method": "setStatus", "statusKey": "k"},
        {
            "method": "setWidget",
            "widgetKey": "k",
            "widgetLines": ["line"],
            "widgetPlacement": "belowEditor",
        },
        {"method": "setTitle", "title": "title"},
        {"method": "set_editor_text", "text": "text"},
        {
            "method": "notify",
            "message": "['b', None, None, 'final', False]",
            "notifyType": "warning",
        },
    ]

    assert "asking.py:21: ZeroDivisionError" in client.refusal("prompt", message="/fail")
    assert client.of_type("extension_error")[0]["extensionPath"] == str(mine / "asking.py")
    assert "prompt" in client.refusal("steer", message="/ask")
    assert client.ask("new_session") == {"cancelled": True}
    reloading = client.send("reload")
    answer(client, "confirm", confirmed=True)
    assert client.response(reloading)["success"] and client.close() == 0


def test_a_client_that_leaves_declines(client, model, workspace):
    model.play([call("write", path=name, content="") for name in ("a", "b")] + ["done"])
    client = client()
    client.ask("prompt", message="go")
    answer(client, "confirm", confirmed=True)
    client.until("extension_ui_request", method="confirm")
    client.send("prompt", message="/ask")
    assert client.close() == 0
    assert [path.name for path in workspace.iterdir()] == ["a"]
