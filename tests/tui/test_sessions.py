"""Changing and resuming sessions, and the commands that change files, in a real terminal."""

from pinfold.core.messages import UserMessage
from pinfold.core.session import Session
from pinfold.testing import call

HELD_BACK = """
import os, time
from pinfold.core.session import session

def setup(pinfold):
    build = session.build_context

    def build_when_told(tree, *rest):
        while len(tree) > 1000 and not os.path.exists("go"):
            time.sleep(0.02)
        return build(tree, *rest)

    session.build_context = build_when_told
"""
NUMBERS = """
def setup(pinfold):
    @pinfold.command("number", "Asks for one")
    async def number(_):
        pinfold.ui.notify(f"got {await pinfold.ui.select('Which?', [41, 42]) + 1}")
"""


def install(agent_dir, extension):
    (agent_dir / "extensions").mkdir()
    (agent_dir / "extensions/own.py").write_text(extension)


def long_session(workspace, agent_dir, path):
    """Reading its context lasts until the workspace has a file `go`."""
    install(agent_dir, HELD_BACK)
    with Session.create(workspace, path=path) as session:
        for number in range(1100):
            session.append_message(UserMessage(content=f"prompt {number}."))
    return path


def test_a_long_session_shows_its_end_before_it_is_read(
    terminal, model, workspace, agent_dir, tmp_path
):
    model.play(["Heard."])
    path = long_session(workspace, agent_dir, tmp_path / "long.jsonl")
    assert "net off" not in terminal.start("--session", path, until="prompt 1099.")
    terminal.send("Early")
    (workspace / "go").touch()
    terminal.wait_for("Heard.")
    assert model.requests[0].prompts[-1].endswith("Early")
    assert terminal.history().count("prompt 1099.") == 1

    terminal.send("/tree")
    terminal.wait_for("─ Tree")
    terminal.type("prompt 7.")
    terminal.wait_for("you: prompt 7.")


def test_keys_are_taken_while_resume_reads(terminal, model, workspace, agent_dir, tmp_path):
    path = long_session(workspace, agent_dir, tmp_path / "long.jsonl")
    terminal.start()
    terminal.send(f"/resume {path}")
    terminal.wait_for("Opening the session")
    terminal.type("meanwhile")
    terminal.wait_for("› meanwhile")
    (workspace / "go").touch()
    terminal.wait_for("prompt 1099.")


def test_a_new_session_gives_queued_messages_back(terminal, model):
    model.play([call("bash", command="sleep 60")])
    terminal.start("Wait", until="Running bash")
    terminal.send("Do not lose me")
    terminal.wait_for("steering: Do not lose me")
    terminal.send("/new")
    assert "› Do not lose me" in terminal.wait_for("New session").rpartition("New session")[2]


def test_redo_and_an_undo_that_conflicts(terminal, model, workspace):
    model.play([call("bash", command="echo run | tee one two"), "Written."])
    terminal.start("Write", until="Written.")
    terminal.wait_until_gone("to stop")
    for command, done, exists in (("Undo", "Undid", False), ("Redo", "Redid", True)):
        terminal.send(f"/{command.lower()}")
        terminal.choose(f"{command} it")
        terminal.wait_for(done)
        assert (workspace / "one").exists() == exists
    (workspace / "two").write_text("mine")
    terminal.send("/undo")
    terminal.choose("keep the conflicting")
    terminal.wait_until(lambda screen: screen.count("Undid") == 2)
    assert not (workspace / "one").exists()
    assert (workspace / "two").read_text() == "mine"


def test_an_extensions_choices_need_not_be_text(terminal, model, agent_dir):
    install(agent_dir, NUMBERS)
    terminal.start()
    terminal.send("/number")
    terminal.choose("42")
    terminal.wait_for("got 43")
