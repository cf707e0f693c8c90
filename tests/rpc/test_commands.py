"""What each command does. The shapes of their records are in test_like_pi.py."""

import base64
import io
import json
from pathlib import Path

from PIL import Image

from pinfold.core.session import Session
from pinfold.testing import call, fail, say
from tests.agent.helpers import with_summaries
from tests.sessions.builders import add, answer


def png(width=2):
    file = io.BytesIO()
    Image.new("RGB", (width, 2), "red").save(file, "PNG")
    data = base64.b64encode(file.getvalue()).decode()
    return {"type": "image", "data": data, "mimeType": "image/png"}


def test_commands_sent_at_once_take_effect_in_order(connect, model):
    model.play([say("Never ends").stalled(), "Fresh"])
    client = connect()
    client.ask("prompt", message="Old")
    client.until("message_update")
    ids = [
        client.send("new_session"),
        client.send("set_session_name", name="New"),
        client.send("prompt", message="Again"),
        client.send("get_state"),
    ]
    state = client.response(ids[-1])["data"]
    assert (state["sessionName"], state["isStreaming"]) == ("New", True)
    assert [each["id"] for each in client.of_type("response")][1:] == ids
    assert not client.until("agent_settled")["aborted"]
    assert model.requests[-1].prompts == ["Again"]


def test_a_long_command_holds_up_no_other(connect, model, configure):
    configure(compaction={"keepRecentTokens": 1})
    model.play(with_summaries("One", "Two", summary=say("Half").stalled()))
    client = connect()
    client.run("First")
    client.run("Second")
    shell, _ = client.send("bash", command="sleep 60"), client.send("abort_bash")
    assert client.response(shell)["data"]["cancelled"]

    compaction = client.send("compact")
    client.until("compaction_start")
    assert client.ask("get_state")["isCompacting"]
    assert "busy" in client.refusal("prompt", message="Meanwhile")
    client.ask("abort")
    assert "aborted" in client.response(compaction)["error"]
    assert client.ask("get_last_assistant_text") == {"text": "Two"}


def test_the_users_command_is_confined_and_reaches_the_model_unless_excluded(
    connect, model, workspace
):
    (workspace.parent / "canary").write_text("outside")
    model.play(["Seen"])
    for sandbox, is_read in (("host", True), ("bwrap", False)):
        client = connect("--sandbox", sandbox)
        assert (client.ask("bash", command="cat ../canary")["output"] == "outside") == is_read
    client.ask("bash", command="echo private", excludeFromContext=True)
    long = client.ask("bash", command="seq 100000")
    assert long["truncated"] and long["output"].split()[-1] == "100000"
    assert client.ask("bash", command=f"head -1 {long['fullOutputPath']}")["output"] == "1\n"
    client.run("Well?")
    sent = "".join(model.requests[0].prompts)
    assert "cat ../canary" in sent and "private" not in sent


def test_abort_retry_lets_the_failure_stand(connect, model):
    model.play([fail(429, "Slow down", {"retry-after": "600"})])
    client = connect()
    client.ask("prompt", message="Go")
    client.until("auto_retry_start")
    client.ask("abort_retry")
    assert "Slow down" in client.until("agent_settled")["errorMessage"]
    assert model.request_count == 1


def test_images_are_fitted_and_a_damaged_one_never_enters_the_session(connect, model):
    model.play(["Red"])
    client = connect()
    for data in ("not base64 é", "aGVsbG8=", png()["data"][:60]):
        assert "1" in client.refusal("prompt", message="Look", images=[png() | {"data": data}])
    client.run("", images=[png(), png(4000)])
    (sent,) = [each for each in client.ask("get_messages")["messages"] if each["role"] == "user"]
    note, small, large = sent["content"]
    assert small == png()
    assert Image.open(io.BytesIO(base64.b64decode(large["data"]))).width == 2000
    assert "Image 2" in note["text"] and "Image 1" not in note["text"]


def test_a_failed_switch_keeps_the_session_and_its_run(connect, model, workspace):
    model.play([call("bash", command="sleep 60")])
    client = connect()
    client.ask("prompt", message="Go")
    client.until("tool_execution_start")
    before = client.ask("get_state")
    (workspace / "notes.txt").write_text("no session")
    with Session.create(workspace, path=workspace / "held.jsonl") as held:
        add(held, "Hello")
        assert "held.jsonl" in client.refusal("switch_session", sessionPath=str(held.path))
    for path in ("missing.jsonl", "./notes.txt", "a\0b", ""):
        client.refusal("switch_session", sessionPath=path)
    client.refusal("fork", entryId="none")
    client.refusal("export_html", outputPath=str(workspace))
    assert client.ask("get_state") == before
    assert client.close() == 0


def test_the_tree_of_a_session_too_deep_for_recursion(connect, workspace):
    with Session.create(workspace, path=workspace / "long.jsonl") as session:
        for number in range(1500):
            add(session, f"Question {number}", answer("Yes"))
    client = connect("--session", session.path)
    client.send("get_tree")
    line = client.process.stdout.readline()
    assert line.count(b'"children":[') >= 3000
    assert line.count(b"{") == line.count(b"}") and line.count(b"[") == line.count(b"]")
    leaf = client.ask("get_entries")["leafId"]
    assert line.endswith(b'"leafId":%s}}\n' % json.dumps(leaf).encode())
    page = client.ask("export_html", outputPath="page.html")["path"]
    assert "Question 1499" in Path(workspace, page).read_text()
