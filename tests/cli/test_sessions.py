"""The session flags, and what a signal or a kill leaves behind."""

import signal
import uuid

import pytest

from pinfold.core.session import Session
from pinfold.testing import call, say
from tests.cli.terminal import on_terminal
from tests.support.agents import is_running, saved_sessions, wait_until


@pytest.fixture
def echo(model):
    """A model that answers with all the prompts so far."""
    model.play(lambda request: " ".join(request.prompts))


def test_continue_name_fork_and_export(pinfold, echo, agent_dir, workspace):
    assert pinfold("-p", "a", "--session-id", "mine", "-n", "My work").stdout == "a\n"
    assert pinfold("-p", "unsaved", "--no-session").stdout == "unsaved\n"
    assert pinfold("-p", "b", "-c").stdout == "a b\n"
    assert pinfold("-p", "c", "--fork", "mi", "--session-id", "copy").stdout == "a b c\n"
    assert pinfold("-p", "d", "--session-id", "mine").stdout == "a b d\n"
    assert [lines[0]["id"] for lines in saved_sessions(agent_dir)] == ["mine", "copy"]

    assert "My work" in pinfold("-p", "e", "-r", code=2).stderr
    code, shown = on_terminal(pinfold, "-p", "e", "-r", typed=b"2\n")
    assert code == 0 and "a b c e" in shown

    (path,) = agent_dir.glob("sessions/*/*_mine.jsonl")
    pinfold("--export", path, "page.html")
    assert "a b d" in (workspace / "page.html").read_text()


def test_a_locked_session_is_told_and_a_fork_offered(pinfold, echo, workspace):
    path = workspace.parent / "held.jsonl"
    pinfold("-p", "a", "--session", path)
    before = path.read_bytes()
    with Session.open(path):
        assert "--fork" in pinfold("-p", "b", "--session", path, code=2).stderr
        code, shown = on_terminal(pinfold, "-p", "b", "--session", path, typed=b"y\n")
    assert code == 0 and "a b" in shown and path.read_bytes() == before


@pytest.mark.parametrize(
    ("number", "code", "result"),
    [
        (signal.SIGINT, 130, "Aborted"),
        (signal.SIGTERM, 143, "Aborted"),
        (signal.SIGKILL, -9, "interrupted"),
    ],
)
@pytest.mark.usefixtures("default_shell")
def test_a_signal_ends_the_command_and_the_session_resumes(
    pinfold, model, workspace, number, code, result
):
    marker = f"600.{uuid.uuid4().int % 10**9}"
    model.play([call("bash", command=f"echo once >> ran; sleep {marker}"), "resumed"])
    process = pinfold.start("-p", "Go")
    wait_until(lambda: (workspace / "ran").exists() and is_running(marker))
    process.send_signal(number)
    assert process.wait() == code and process.stdout.read() == ""
    wait_until(lambda: not is_running(marker))
    assert pinfold("-c", "-p", "On").stdout == "resumed\n"
    assert result in model.requests[1].tool_results[0]
    assert (workspace / "ran").read_text() == "once\n"


def test_a_signal_in_mid_answer_settles_the_stream_and_damage_is_told(pinfold, model, agent_dir):
    model.play([say("Half").stalled(), "resumed"])
    process = pinfold.start("--mode", "json", "Go")
    next(line for line in process.stdout if "text_delta" in line)
    process.terminate()
    assert process.stdout.read().splitlines()[-1] == '{"type":"agent_settled","aborted":true}'
    assert process.wait() == 143
    (path,) = agent_dir.glob("sessions/*/*.jsonl")
    header, _, *rest = path.read_text().splitlines(keepends=True)
    path.write_text("".join([header, "{damaged\n", *rest]))
    assert "The rest is kept" in pinfold("-c", "-p", "On").stderr
    assert model.requests[1].prompts == ["Go", "On"]
