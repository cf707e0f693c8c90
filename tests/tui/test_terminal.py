"""The real command in a real terminal."""

import json
import os
import signal
import subprocess

from pinfold.core.messages import AssistantMessage, UserMessage
from pinfold.core.session import Session
from pinfold.testing import ScriptedModel, call, say, think
from tests.network.mocks import web_server
from tests.support.agents import saved_sessions, wait_until

EXTENSION = """
from pinfold.extensions import CustomMessage

def setup(pinfold):
    @pinfold.command("greet", "Says hello")
    async def greet(name):
        pinfold.ui.set_widget("w", ["a widget"])
        pinfold.ui.set_status("s", "a status")
        print("a stray \\x1b[2J print")
        word = await pinfold.ui.select("Which word?", ["Hello", "Howdy"])
        pinfold.agent.add_message(CustomMessage(custom_type="greeting", content=f"{word} {name}"))

    @pinfold.message_renderer("greeting")
    def draw(message, expanded):
        return message.content.upper()

    @pinfold.shortcut("alt+k")
    async def fill():
        pinfold.ui.set_editor_text("from a shortcut")
"""


def settings(agent_dir):
    return json.loads((agent_dir / "settings.json").read_text())


def agent_process(terminal):
    shell = terminal("display", "-p", "#{pane_pid}").strip()
    return int(subprocess.check_output(["pgrep", "-P", shell]))


def test_a_new_users_whole_task(terminal, workspace, agent_dir, tmp_path):
    (rates := workspace / "rates.txt").write_text("tax = 5\n")
    (tmp_path / "tax").write_text("the tax is 7\n")
    with ScriptedModel(api="openai-responses") as model, web_server(tmp_path) as site:
        address = f"127.0.0.1:{site.port}"
        fetch = f"until [ -e go ]; do sleep 0.05; done; curl -s --noproxy '' {address}/tax"
        change = call("edit", path="rates.txt", edits=[{"oldText": "5", "newText": "7"}])
        model.play([call("bash", command=fetch), change, "It is 7 now.", "Five it stays."])

        # Log in.
        terminal.start(until="Welcome", OPENAI_BASE_URL=model.base_url)
        terminal.send("openai")
        terminal.wait_for("Key for openai")
        terminal.paste("sk-canary")
        assert "sk-canary" not in terminal.wait_for("•••••••••")
        terminal.press("Enter")
        terminal.wait_for("─ Model")
        terminal.press("Enter")
        terminal.wait_for("bwrap · net off")

        # Prompt, steer, and allow a host.
        terminal.send("Update the tax")
        terminal.wait_for("Running bash")
        terminal.send("Be brief")
        terminal.wait_for("steering: Be brief")
        (workspace / "go").touch()
        terminal.wait_for(f"wants to connect to {address}")
        assert site.seen == []
        terminal.choose("Allow for this project")
        assert f"net {address}" in terminal.wait_for("It is 7 now.")
        assert model.requests[1].prompts == ["Update the tax", "Be brief"]
        assert "the tax is 7" in model.requests[1].tool_results[0]
        assert "the user is then asked" in model.requests[0].system
        assert model.requests[0].headers["authorization"] == "Bearer sk-canary"
        terminal.wait_until_gone("to stop")

        # Review, and undo.
        terminal.send("/diff")
        terminal.wait_for("+tax = 7")
        terminal.send("/undo")
        terminal.choose("Undo it")
        terminal.wait_for("Undid")
        assert rates.read_text() == "tax = 5\n"

        # Branch.
        terminal.send("/tree")
        terminal.wait_for("─ Tree")
        terminal.send("you: update")
        terminal.choose("No summary")
        terminal.wait_for("Moved in the tree")
        terminal.send(", or not")
        terminal.wait_for("Five it stays.")
        assert model.requests[-1].prompts == ["Update the tax, or not"]

        # Quit, and resume.
        terminal.quit()
        assert "sk-canary" not in terminal.history() + str(saved_sessions(agent_dir))
        terminal.start("-r", until="─ Resume", OPENAI_BASE_URL=model.base_url)
        terminal.choose("Update the tax")
        screen = terminal.wait_for("Five it stays.")
        assert f"net {address}" in screen and "It is 7 now." not in screen
        terminal.send("/tree")
        screen = terminal.wait_for("─ Tree")
        assert "├ you: Update the tax" in screen and "└ you: Update the tax, or not" in screen


def test_keys_typed_before_it_starts_are_kept_and_lines_are_written_once(terminal, model):
    lines = [f"line number {n}." for n in range(120)]
    model.play([think("a passing thought") + say("\n".join(lines)).in_pieces(40, 0.002), "Next."])
    terminal.start(until="")
    terminal.type("héllo 日本")
    terminal.wait_for("› héllo 日本")
    terminal.press("Enter")
    terminal.wait_for(lines[-1])
    terminal.wait_until_gone("to stop")
    assert model.requests[0].prompts == ["héllo 日本"]
    assert [line.strip() for line in terminal.history().split("\n") if "line num" in line] == lines

    terminal("resize-window", "-x", 40, "-y", 20)
    screen = terminal.wait_until(lambda s: s.count("─") == 80 and "$0.000" in s, "a redraw")
    assert screen.count("net off") == screen.count(lines[-1]) == 1
    terminal.press("C-t")
    wait_until(lambda: "Thought for 3 words" in terminal.history())


def test_escape_aborts_and_gives_queued_messages_back(terminal, model, workspace):
    model.play([call("bash", command="echo begun$((1+1)); sleep 600")])
    terminal.start()
    terminal.send("Go")
    terminal.wait_for("│ begun2")
    terminal.type("afterwards")
    terminal.press("M-Enter")
    terminal.wait_for("follow-up: afterwards")
    terminal.press("Escape")
    assert "› afterwards" in terminal.wait_for("Stopped.")
    assert model.request_count == 1


def test_commands_and_completion_go_through_the_sandbox(terminal, model, workspace, tmp_path):
    for path in (workspace / "note one.txt", workspace / "note-hidden", tmp_path / "outside"):
        path.write_text("canary")
    model.play(["Seen \x1b]2;planted\x07 it."])
    terminal.start("--hide", "note-hidden")
    terminal.send("!cat ../outside note\\ one.txt")
    assert terminal.wait_for("exit 1").count("canary") == 1
    terminal.send("!!echo private")
    terminal.wait_for("kept from the model")
    terminal.type("Read @note")
    assert "note-hidden" not in terminal.wait_for("❯ note one.txt").rpartition("Read @")[2]
    terminal.press("Tab", "Enter")
    terminal.wait_for("Seen \\x1b]2;planted\\x07 it.")
    told, prompt = model.requests[0].prompts
    assert "No such file" in told and prompt == 'Read @"note one.txt"'
    assert "planted" not in terminal("display", "-p", "#{pane_title}")


def test_the_other_commands(terminal, model, workspace, agent_dir, configure):
    model.install(agent_dir, "other", id="thinker", reasoning=True)
    model.install(agent_dir)
    configure(compaction={"keepRecentTokens": 1})
    model.play(["First answer.", "Second answer.", *["The gist."] * 3])
    terminal("set", "-g", "set-clipboard", "on")
    terminal.start("One", "Two", until="Second answer.")
    terminal.wait_until_gone("to stop")
    for line, shown in {
        "/name Chores": "named Chores",
        "/session": "2 prompts, 2 answers",
        "/copy": "Copied",
        "/export out.html": "Wrote",
        "/export out.jsonl": "out.jsonl",
        "/sandbox": "Writes",
        "/compact": "The gist.",
        "/clone": "Going on in a copy",
        "/new": "New session",
        "/import out.jsonl": "Imported",
        "/trust": "needs no trust",
        "/mcp": "No MCP server",
        "/logout": "No key is saved",
        "/model nonesuch": "Unknown model",
        "/hotkeys": "Full screen: to the end",
        "/model": "other/thinker",
    }.items():
        terminal.send(line)
        terminal.wait_for(shown)
    assert terminal("show-buffer") == "Second answer."
    assert "Second answer." in (workspace / "out.html").read_text()
    terminal.press("Down", "C-s")
    terminal.wait_for("in new sessions too")
    terminal.send("/thinking high")
    terminal.wait_for("thinker high")
    assert settings(agent_dir)["defaultModel"] == "thinker"
    assert "defaultThinkingLevel" not in settings(agent_dir)

    terminal.send("/tree")
    terminal.wait_for("─ Tree")
    terminal.press("L")
    terminal.wait_for("─ Label")
    terminal.send("good")
    terminal.wait_for("❯ [good] model: Second answer.")
    terminal.press("C-c")
    terminal.wait_until_gone("─ Tree")
    terminal.send("/fork")
    terminal.choose("One")
    assert "\n› One\n──" in terminal.wait_for("Forked")


def test_full_screen_is_a_setting_and_scrolls_with_the_wheel(terminal, model, agent_dir):
    model.play(["\n".join(f"row {n}." for n in range(100))])
    terminal.start("Go", sandbox="wasm", until="row 99.")
    terminal.send("/settings")
    terminal.choose("Screen")
    terminal.wait_for("fullscreen")
    terminal.press("C-c")
    terminal.wait_until_gone("─ Settings")
    assert settings(agent_dir)["tuiMode"] == "fullscreen"
    assert terminal("display", "-p", "#{alternate_on}#{mouse_any_flag}") == "11\n"
    terminal.type("\x1b[<64;1;1M" * 10)
    assert "row 99." not in terminal.wait_for("↓ 30 more")
    assert "row 99." in terminal.quit()
    assert terminal("display", "-p", "#{alternate_on}#{mouse_any_flag}") == "00\n"


def test_on_the_host_trust_is_asked_and_extensions_appear(terminal, model, workspace, agent_dir):
    (folder := workspace / ".pinfold/extensions").mkdir(parents=True)
    (folder / "greet.py").write_text(EXTENSION)
    (agent_dir / "themes").mkdir()
    (agent_dir / "themes/own.json").write_text('{"name": "own", "colors": {"accent": 201}}')
    terminal.start("--use-theme", "own", sandbox="host", until="Trust this project?")
    terminal.choose("only this time")
    terminal.wait_for("HOST: NO SANDBOX")
    terminal.send("/greet you")
    terminal.choose("Howdy")
    screen = terminal.wait_for("HOWDY YOU")
    assert all(text in screen for text in ("a widget", "a status", "a stray \\x1b[2J print"))
    assert "38;5;201" in terminal.screen("-e")
    terminal.press("M-k")
    terminal.wait_for("› from a shortcut")
    (agent_dir / "keybindings.json").write_text('{"app.session.new": "alt+n"}')
    terminal.press("C-u")
    terminal.send("/reload")
    terminal.choose("for this run")
    terminal.wait_for("Reloaded.")
    terminal.press("M-n")
    terminal.wait_for("New session")


def test_the_terminal_is_given_back(terminal, model, tmp_path):
    def modes():
        device = terminal("display", "-p", "#{pane_tty}").strip()
        with open(os.open(device, os.O_RDONLY | os.O_NOCTTY)) as tty:
            return subprocess.check_output(["stty", "-g"], stdin=tty)

    def modes_for_a_program():
        terminal.send("clear; echo wait$((1+1)); read")
        terminal.wait_for("wait2")
        try:
            return modes()
        finally:
            terminal.press("Enter")

    (editor := tmp_path / "editor").write_text('#!/bin/sh\necho " and more" >> "$1"\n')
    editor.chmod(0o755)
    before = modes_for_a_program()
    terminal.start(sandbox="wasm", EDITOR=editor)
    assert modes() != before
    terminal.type("a draft")
    terminal.press("C-g")
    terminal.wait_for("› a draft and more")
    terminal.press("C-z")
    terminal.wait_for("Stopped")
    assert modes_for_a_program() == before
    terminal.send("clear; fg; echo exit=$?")
    terminal.wait_for("› a draft and more")
    os.kill(agent_process(terminal), signal.SIGTERM)
    terminal.wait_for("exit=143")
    assert modes_for_a_program() == before

    terminal.start("--no-such-flag", sandbox="wasm", until="exit=2")
    assert modes_for_a_program() == before
    assert terminal("display", "-p", "#{cursor_flag}#{wrap_flag}") == "11\n"


def test_the_files_can_follow_a_move_in_the_tree(terminal, model, workspace):
    model.play([call("write", path="made.txt", content="made"), "Made it.", "The gist.", "Fine."])
    terminal.start("Make a file", sandbox="wasm", until="Made it.")
    terminal.wait_until_gone("to stop")
    terminal.press("Escape", "Escape")
    terminal.wait_for("─ Tree")
    terminal.send("you:")
    terminal.choose("Summarise it for the model")
    terminal.choose("Restore them")
    screen = terminal.wait_for("Restored the files.")
    assert "The gist." in screen and "› Make a file\n──" in screen
    assert not (workspace / "made.txt").exists()


def test_a_session_that_is_open_elsewhere_can_be_forked(terminal, model, workspace, tmp_path):
    with Session.create(workspace, path=tmp_path / "held.jsonl") as held:
        held.append_message(UserMessage(content="An earlier prompt"))
        held.append_message(AssistantMessage(api="", provider="scripted", model="scripted"))
        terminal.start("--session", held.path, sandbox="wasm", until="Another agent")
        terminal.choose("Go on in a fork")
        terminal.wait_for("› An earlier prompt")


def test_a_crash_gives_the_terminal_back(terminal, model, tmp_path):
    (breaks := tmp_path / "breaks.py").write_text(
        "from pinfold.cli.tui import status\ndef setup(pinfold): status.status_of = None"
    )
    terminal.start("--tui-mode", "fullscreen", "-e", breaks, sandbox="wasm", until="exit=1")
    assert "TypeError" in terminal.history()
    assert terminal("display", "-p", "#{alternate_on}#{mouse_any_flag}#{cursor_flag}") == "001\n"


def test_unattended_it_asks_about_no_host(terminal, model, tmp_path):
    with web_server(tmp_path) as site:
        model.play([call("bash", command=f"curl -s --noproxy '' 127.0.0.1:{site.port}"), "Denied."])
        screen = terminal.start("--yolo", "Go", until="Denied.")
        assert "denied a connection" in screen and "net open" in screen and site.seen == []
