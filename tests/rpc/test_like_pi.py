"""The real Pi and Pinfold get the same commands and model, and their records must match."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from pinfold.testing import call, fail, overflow, say, think
from tests.agent.helpers import with_summaries
from tests.rpc.client import Client
from tests.rpc.test_commands import png
from tests.support.agents import COMMAND
from tests.support.pi import NODE, PI, needs_pi

pytestmark = needs_pi

PROGRAMS = {"pi": [NODE, PI], "pinfold": COMMAND}
# Ids, times, paths, wording, and counts that depend on the length of the system prompt.
ONLY_THE_TYPE = {
    *("id", "parentId", "leafId", "entryId", "targetId", "firstKeptEntryId", "sessionId"),
    *("toolCallId", "parentToolCallId", "responseId", "timestamp", "durationMs", "sessionFile"),
    *("error", "errorMessage", "finalError", "summary", "tokensBefore", "estimatedTokensAfter"),
    *("tokens", "percent", "sections", "toolsAdded", "path", "diff", "commands"),
    "wall_time_seconds",
}
# The differences that docs/json.md and docs/rpc.md name.
KNOWN = (
    r"\.usage\.(reasoning|cost\.totalFromProvider) is missing",
    r"^message_start\(assistant\)\.message\.(stopReason|errorMessage|durationMs) ",
    r"\.contextUsage\.(tokens|percent) is int, not NoneType",
)


def comparable(record):
    """Takes out of a record what is wording or timing."""
    if isinstance(record, list):
        return [comparable(each) for each in record]
    if not isinstance(record, dict):
        return record
    record = {key: comparable(value) for key, value in record.items()}
    if record.get("details") == {}:
        del record["details"]
    if isinstance(record.get("structuredContent"), str):
        del record["structuredContent"]
    if record.get("type") == "message_update":
        # Pi writes the usage of an answer that may have gone on since.
        record["usage"] = dict.fromkeys(record["usage"].keys() - {"reasoning"})
    if record.get("role") == "toolResult" or record.get("type") == "tool_execution_end":
        result = record.get("result", record)
        if record["isError"] or record["toolName"] not in ("read", "bash"):
            result["content"] = [block["type"] for block in result["content"]]
    return record


def is_compared(record):
    """The number of updates depends on timing, and Pi marks a failed answer before a retry."""
    step = record.get("assistantMessageEvent", {})
    return step.get("delta") != "" and name_of(record) not in (
        "tool_execution_update",
        "entry_appended(context_edit)",
        "response(abort_bash)",  # It races with the response to the command.
    )


def differences(pi, ours, place=""):
    """Each place where a client of Pi's would find something else. Extra keys do no harm."""
    if isinstance(pi, dict) and isinstance(ours, dict):
        for key, value in pi.items():
            if key not in ours:
                yield f"{place}.{key} is missing"
            elif key not in ONLY_THE_TYPE:
                yield from differences(value, ours[key], f"{place}.{key}")
            elif kind_of(value) != kind_of(ours[key]):
                yield f"{place}.{key} is {kind_of(ours[key])}, not {kind_of(value)}"
    elif isinstance(pi, list) and isinstance(ours, list) and len(pi) == len(ours):
        for each in zip(pi, ours, strict=True):
            yield from differences(*each, f"{place}[]")
    elif pi != ours or kind_of(pi) != kind_of(ours):
        yield f"{place} is {str(ours)[:150]!r}, not {str(pi)[:150]!r}"


def kind_of(value):
    return "int" if type(value) is float else type(value).__name__


def name_of(record):
    inner = record.get("message") or record.get("assistantMessageEvent") or record.get("entry", {})
    detail = record.get("command") or inner.get("role") or inner.get("type")
    return f"{record['type']}({detail})" if detail else record["type"]


def assert_alike(streams):
    pi, ours = (comparable([*filter(is_compared, streams[who])]) for who in PROGRAMS)
    assert [*map(name_of, ours)] == [*map(name_of, pi)]
    found = {line for a, b in zip(pi, ours, strict=True) for line in differences(a, b, name_of(a))}
    assert sorted(line for line in found if not re.search("|".join(KNOWN), line)) == []


@pytest.fixture
def environment(model, configure, agent_dir, workspace):
    model.install(agent_dir, provider="plain", id="small")
    prices = {"input": 1, "output": 2, "cacheRead": 0, "cacheWrite": 0}
    model.install(agent_dir, reasoning=True, cost=prices)
    configure(
        defaultTools=["read", "bash", "edit", "write", "codemode"],
        retry={"baseDelayMs": 1},
        compaction={"keepRecentTokens": 1},
    )
    inherited = {key: os.environ[key] for key in ("PATH", "XDG_CACHE_HOME", "PINFOLD_DIR")}
    own = {"HOME": str(workspace.parent / "home"), "PI_CODING_AGENT_DIR": str(agent_dir)}
    os.mkdir(own["HOME"])
    return inherited | own | {"PI_OFFLINE": "1"}


def play(model, *replies):
    counted = [each.using(1000, 10) if each.status == 200 else each for each in replies]
    model.play(with_summaries(*counted, summary=say("THE SUMMARY").using(0, 0)))


def settings_and_models(client, model):
    for kind in ("get_state", "get_available_models", "get_available_thinking_levels"):
        client.ask(kind)
    for kind in ("get_messages", "get_entries", "get_last_assistant_text", "get_session_stats"):
        client.ask(kind)
    client.ask("set_thinking_level", level="max")
    client.ask("cycle_thinking_level")
    client.ask("cycle_model")
    client.ask("cycle_thinking_level")
    client.ask("set_model", provider="scripted", modelId="scripted")
    client.refusal("set_model", provider="no", modelId="such")
    client.ask("set_steering_mode", mode="all")
    client.ask("set_follow_up_mode", mode="all")
    client.ask("set_auto_compaction", enabled=False)
    client.ask("set_session_name", name=" Named ")
    client.refusal("set_session_name", name=" ")
    client.ask("get_state")
    client.ask("get_commands")
    client.refusal("nonsense")
    client.write(b"{\n")
    client.until("response")


def tools_and_sessions(client, model):
    script = "store('k', 1); return await tools.read({path: 'a.txt'})"
    play(
        model,
        think("Hm") + call("write", path="a.txt", content="alpha"),
        call("edit", path="a.txt", edits=[{"oldText": "alpha", "newText": "beta"}]),
        call("read", path="a.txt"),
        call("read", path="missing.txt"),
        call("bash", command="echo out"),
        call("codemode", code=script),
        say("One").in_pieces(2),
        say("Two"),
    )
    client.run("First", images=[png()])
    client.ask("bash", command="echo mine; exit 3")
    client.ask("bash", command="echo secret", excludeFromContext=True)
    client.run("Second")
    entries = client.ask("get_entries")["entries"]
    client.ask("get_entries", since=entries[-2]["id"])
    client.refusal("get_entries", since="none")
    for kind in ("get_messages", "get_last_assistant_text", "get_session_stats", "export_html"):
        client.ask(kind)
    first = client.ask("get_state")["sessionFile"]
    client.ask("clone")
    client.ask("fork", entryId=client.ask("get_fork_messages")["messages"][1]["entryId"])
    client.ask("get_state")
    client.ask("new_session", parentSession=first)
    client.ask("get_tree")
    client.ask("switch_session", sessionPath=first)
    client.ask("get_state")


def queues_and_aborts(client, model):
    waiting = call("bash", command="until [ -e go ]; do sleep 0.02; done; rm go; echo went")
    play(model, waiting, say("Steered"), say("Followed"), say("Half").stalled())
    client.ask("prompt", message="Start")
    client.until("tool_execution_start")
    client.refusal("prompt", message="Too soon")
    client.ask("steer", message="Dropped")
    client.ask("clear_queue")
    client.ask("prompt", message="Steer", streamingBehavior="steer")
    client.ask("follow_up", message="Follow")
    client.ask("get_state")
    Path(client.cwd, "go").touch()
    client.until("agent_settled")

    client.ask("prompt", message="Abort an answer")
    client.until("message_update")
    client.until("message_update")
    client.ask("follow_up", message="Kept")
    client.ask("abort")
    client.ask("get_state")
    client.ask("clear_queue")
    client.ask("clear_queue")

    command = client.send("bash", command="echo begun; sleep 60")
    client.until("bash_execution_update")
    client.ask("abort_bash")
    client.response(command)

    play(model, call("bash", command="sleep 60"))
    client.ask("prompt", message="Abort a call")
    client.until("tool_execution_start")
    client.ask("abort")
    # Pi goes on to a turn with an empty, aborted answer, where we stop.
    last_turn = client.records.index(client.of_type("message_end")[-1]) - 2
    if client.records[last_turn]["type"] == "turn_start":
        del client.records[last_turn : last_turn + 4]
        del client.of_type("agent_end")[-1]["messages"][-1]


def failures_and_compaction(client, model):
    play(
        model,
        fail(500),
        say("Long " * 400),
        overflow(),
        say("Fits"),
        fail(400),
        fail(500),
        say("Last"),
    )
    client.refusal("compact")
    for message in ("Retry", "Overflow", "Fail"):
        client.run(message)
    client.ask("set_auto_retry", enabled=False)
    client.run("No retry")
    client.run("Last")
    client.ask("abort_retry")
    client.ask("compact", customInstructions="Be brief")
    client.ask("get_messages")
    client.ask("get_session_stats")


@pytest.mark.parametrize(
    "talk", [settings_and_models, tools_and_sessions, queues_and_aborts, failures_and_compaction]
)
def test_the_records_are_pis(talk, model, environment, agent_dir, workspace):
    streams, settings = {}, (agent_dir / "settings.json").read_bytes()
    for who, command in PROGRAMS.items():
        with Client(command, workspace, env=environment) as client:
            talk(client, model)
            assert client.close() == 0
        streams[who] = client.records
        (agent_dir / "settings.json").write_bytes(settings)  # Pi saves what a client sets.
    assert_alike(streams)


def test_the_json_stream_is_pis(model, environment, workspace):
    streams = {}
    for who, command in PROGRAMS.items():
        play(model, think("Hm") + call("bash", command="echo a"), fail(500), say("One"), say("Two"))
        command = [*command, "--mode", "json", "First", "Second"]
        output = subprocess.check_output(command, cwd=workspace, env=environment, input=b"")
        streams[who] = [json.loads(line) for line in output.splitlines()]
    assert_alike(streams)


@pytest.fixture
def pis_client(environment, workspace, tmp_path):
    """Runs one of our scripts, which drives a program with Pi's client, for what it prints."""

    def run(script, program=None):
        if program is None:
            program = tmp_path / "shim.cjs"
            command = json.dumps(COMMAND[0])
            program.write_text(f"process.execve({command}, process.argv.slice(1), process.env)")
        client = PI.parents[1] / "modes/rpc/rpc-client.js"
        arguments = [NODE, Path(__file__).with_name(script), client, program]
        return json.loads(subprocess.check_output(arguments, cwd=workspace, env=environment))

    return run


ASKS_IN_PYTHON = """
def setup(pinfold):
    @pinfold.on("tool_call")
    async def ask(event):
        ui = pinfold.ui
        ui.set_status("key", "busy")
        ui.set_widget("key", ["line"], "belowEditor")
        ui.set_title("Title")
        ui.set_editor_text("draft")
        choice = await ui.select("Which?", ["a", "b"], timeout=30)
        is_sure = await ui.confirm("Sure?", "Think.")
        name = await ui.input("Name?", "yours")
        note = await ui.editor("Note?", "so far")
        ui.notify(f"{choice} {int(is_sure)} {name} {note or 'declined'}", "warning")
        ui.set_status("key", None)
"""
ASKS_IN_JAVASCRIPT = """
export default (pi) => pi.on("tool_call", async (event, { ui }) => {
  ui.setStatus("key", "busy");
  ui.setWidget("key", ["line"], { placement: "belowEditor" });
  ui.setTitle("Title");
  ui.setEditorText("draft");
  const choice = await ui.select("Which?", ["a", "b"], { timeout: 30000 });
  const isSure = await ui.confirm("Sure?", "Think.");
  const name = await ui.input("Name?", "yours");
  const note = await ui.editor("Note?", "so far");
  ui.notify(`${choice} ${+isSure} ${name} ${note ?? "declined"}`, "warning");
  ui.setStatus("key", undefined);
});
"""


def test_an_extensions_dialogs_reach_pis_client_as_pis_do(model, pis_client, agent_dir):
    (agent_dir / "extensions").mkdir()
    (agent_dir / "extensions" / "asks.py").write_text(ASKS_IN_PYTHON)
    (agent_dir / "extensions" / "asks.js").write_text(ASKS_IN_JAVASCRIPT)
    play(model, *[call("bash", command="true"), say("Done")] * 2)
    ours = pis_client("dialogs.mjs")
    assert ours[-2]["message"] == "b 1 typed declined"
    assert ours == pis_client("dialogs.mjs", PI)


def test_pis_own_client_drives_pinfold(model, pis_client, workspace):
    replies = [call("bash", command="echo tool"), say("One, in pieces").in_pieces(3), say("Two")]
    play(model, *replies, say("").stalled())
    seen = pis_client("drive.mjs")
    assert "THE SUMMARY" in seen.pop("summary")
    assert "One, in pieces" in (workspace / seen.pop("page")).read_text()
    assert seen.pop("refusal").startswith("Model not found: no/such")
    assert seen == {
        "levels": ["off", "minimal", "low", "medium", "high"],
        "level": "medium",
        "models": ["scripted", "small"],
        "cycled": "small",
        "model": "scripted",
        "hasCommands": True,
        "cleared": {"steering": ["Never sent"], "followUp": ["Nor this"]},
        "streamed": "One, in pieces",
        "toolOutput": "tool\n",
        "bash": {"output": "mine\n", "exitCode": 0, "cancelled": False, "truncated": False},
        "last": "Two",
        "toolCalls": 1,
        "leafIsLast": True,
        "cloned": {"cancelled": False},
        "forked": {"text": "Second", "cancelled": False},
        "fresh": [],
        "name": "Driven",
    }
