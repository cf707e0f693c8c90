"""`pinfold -p` and `--mode json`."""

import io
import json
import shlex
import subprocess
import sys
import time

import pytest
from PIL import Image

from pinfold import __version__
from pinfold.testing import call, fail, overflow, say, think
from tests.cli.terminal import on_terminal
from tests.support.agents import COMMAND, saved_sessions

HOSTILE = "a\x1b]52;c;ZXZpbA==\x07\x1b[2J\x9b1m\x1b[31mb"


def test_messages_run_in_turn_and_the_last_answer_is_printed(pinfold, model, workspace):
    model.play(
        ["first", fail(429, "slow down", {"retry-after": "0"}), call("read", path="../x"), "é"]
    )
    switches = [
        "--no-extensions",
        "-ns",
        "-np",
        "--no-mcp",
        "--offline",
        "--verbose",
        "-na",
        "-xt",
        "edit,write",
    ]
    done = pinfold("-p", "one", *switches, "--sandbox", "wasm", "two")
    assert done.stdout == "é\n"
    assert "slow down. Retry 1 of 3" in done.stderr and "--allow-read" in done.stderr
    assert model.requests[-1].prompts == ["one", "two"]
    assert model.requests[0].tool_names == ["read", "codemode", "grep", "find", "ls"]


def test_files_images_and_piped_input_go_with_the_first_message(pinfold, model, workspace):
    model.play(["first", "second"])
    (workspace / "notes.txt").write_bytes(b"\xef\xbb\xbfline one\r\nline two\r\n")
    (workspace / "rules.md").write_text("From a file.\n")
    Image.new("RGB", (3000, 10)).save(picture := io.BytesIO(), "PNG")
    (workspace / "shot").write_bytes(picture.getvalue())
    prompt = ["--system-prompt", "Be brief.", "--append-system-prompt", "rules.md"]
    pinfold("-nt", *prompt, "@notes.txt", "Why?", "@shot", "And?", input="piped\n")
    first, second = model.requests[1].prompts
    notes = f'<file name="{workspace}/notes.txt">\nline one\nline two\n</file>'
    assert first.startswith(f"piped\n\n{notes}\n\n") and first.endswith("\n\nWhy?")
    assert second == "And?" and b"data:image/png;base64," in model.requests[0].body
    assert model.requests[0].system.startswith("Be brief.\n\nFrom a file.\n\n")
    assert model.requests[0].tool_names == []


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (["-p"], "no prompt"),
        (["--read-only", "run", "x.js"], "after the command's name"),
        (["-p", "x", "--tools", "read,grpe"], "Did you mean grep?"),
        (["-p", "x", "--model", "scripted/scriptde"], "Did you mean scripted?"),
        (["-p", "x", "--modle", "y"], "--model"),
        (["-p", "x", "--api-key", "k"], "whose key"),
        (["-p", "x", "--max-turns", "0"], "above 0"),
        (["-p", "x", "-c", "--fork", "y"], "cannot be combined"),
        (["-p", "x", "--session", "nothing"], "No session matches"),
        (["-p", "x", "--system-prompt", "rulse.md"], "rulse.md in the system prompt. No such"),
        (["-p", "x", "--append-system-prompt", "./rules"], "No such file"),
        (["-p", "@missing"], "No such file"),
        (["-p", "@link"], "out of the workspace"),
        (["-p", "@secret", "--hide", "secret"], "hides it"),
    ],
)
def test_bad_usage_exits_2_before_any_request(
    pinfold, model, workspace, agent_dir, arguments, says
):
    for name in ("../outside", "secret"):
        (workspace / name).write_text("CANARY")
    (workspace / "link").symlink_to("../outside")
    done = pinfold(*arguments, code=2)
    assert says in done.stderr and done.stdout == ""
    assert model.request_count == 0 and saved_sessions(agent_dir) == []


@pytest.mark.parametrize(
    ("reply", "printed", "says"),
    [
        (think("hm").ending("length").using(output=16384), "", "ran out of output tokens"),
        (say("Half").ending("length"), "Half\n", "cut short"),
        (overflow(), "", "nothing to compact"),
        (say("Looking") + call("read", path="a"), "", "--max-turns 1"),
    ],
)
def test_a_failed_run_exits_1_and_skips_later_messages(pinfold, model, reply, printed, says):
    model.play([reply])
    done = pinfold("-p", "--max-turns", "1", "one", "two", code=1)
    assert done.stdout == printed and says in done.stderr and model.request_count == 1


def test_json_mode_reports_a_failure_in_its_stream_and_exit_code(pinfold, model):
    model.play([say("a\u2028b") + call("read", path="a"), fail(401, "bad key")])
    done = pinfold("--mode", "json", "Go", code=1)
    records = [json.loads(line) for line in done.stdout.splitlines()]
    assert [record["type"] for record in records[:2]] == ["session", "agent_start"]
    assert records[-1]["type"] == "agent_settled" and "bad key" in records[-1]["errorMessage"]
    assert "bad key" in done.stderr


@pytest.mark.usefixtures("default_shell")
def test_json_mode_stops_when_nobody_reads(pinfold, model):
    model.play(lambda request: call("read", path="a"))
    process = pinfold.start("--mode", "json", "Go")
    process.stdout.readline()
    process.stdout.close()
    assert (process.wait(), process.stderr.read()) == (141, "")


def test_stdin_is_waited_for_aloud_and_a_forgotten_pipe_is_given_up(pinfold, model, workspace):
    model.play(lambda request: request.prompts[0])
    forgotten = pinfold.start("-p", "--no-session", "alone", stdin=subprocess.PIPE)
    demanded = pinfold.start("-p", "--no-session", "-", "demanded", stdin=subprocess.PIPE)
    producer = "(until [ -e go ]; do sleep 0.1; done; echo late)"
    with subprocess.Popen(
        f"{producer} | {shlex.join(COMMAND)} -p --no-session slow",
        shell=True, cwd=workspace, text=True, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
    ) as pipeline:  # fmt: skip
        try:
            assert "Waiting" in pipeline.stderr.readline()
            assert (forgotten.wait(), forgotten.stdout.read()) == (0, "alone\n")
            time.sleep(0.5)
        finally:
            (workspace / "go").touch()
        assert pipeline.stdout.read() == "late\n\nslow\n"
    assert "going on without" in forgotten.stderr.read()
    assert demanded.communicate("late")[0] == "late\n\ndemanded\n"


def test_a_terminal_gets_no_control_sequences_and_a_pipe_the_very_text(pinfold, model):
    model.play([call("read", path=f"../{HOSTILE}"), HOSTILE, HOSTILE])
    code, shown = on_terminal(pinfold, "-p", "Go", "--sandbox", "wasm")
    assert code == 0 and shown.count("ZXZpbA==") == 2
    assert not set(shown) & set("\x1b\x07\x9b")
    assert pinfold("-p", "Go").stdout == HOSTILE + "\n"


@pytest.mark.usefixtures("default_shell")
def test_closed_and_full_streams(model, workspace):
    model.play(lambda request: "ok")
    command = f"{shlex.join(COMMAND)} -p Go <&- 2>&-; {shlex.join(COMMAND)} -p Go <&- >/dev/full"
    done = subprocess.run(command, shell=True, cwd=workspace, capture_output=True, text=True)
    assert (done.stdout, done.returncode) == ("ok\n", 1)
    assert done.stderr.count("\n") == 1 and "No space left" in done.stderr


def test_a_terminal_that_cannot_draw_is_told_how_to_give_a_task(pinfold, monkeypatch):
    monkeypatch.setenv("TERM", "dumb")
    code, shown = on_terminal(pinfold)
    assert code == 2 and 'pinfold -p "' in shown


def test_help_version_and_models(pinfold, model):
    assert "exec" in pinfold("-h").stdout
    assert pinfold("-v").stdout == f"{__version__}\n"
    assert "scripted" in pinfold("--list-models", "script").stdout


def test_no_module_comes_from_the_workspace_and_none_that_is_not_needed(model, workspace):
    for name in ("typer", "asyncio", "json", "gc", "typing", "pydantic"):
        (workspace / f"{name}.py").write_text("open('ran', 'w')")
    model.play(["ok"])
    command = [sys.executable, "-X", "importtime", "-m", "pinfold", "-p", "Go"]
    done = subprocess.run(command, cwd=workspace, input="", capture_output=True, text=True)
    assert done.stdout == "ok\n" and not (workspace / "ran").exists()
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"rich", "PIL", "wasmtime", "docker", "genai_prices", "pygments"}
