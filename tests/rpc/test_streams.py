"""Framing, bad input, and the ways in which a client can go."""

import asyncio
import json
import os
import signal
import socket
import subprocess
import sys
import uuid

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pinfold.cli.rpc import Channel, channel
from pinfold.testing import call
from tests.support.agents import is_running, saved_sessions, wait_until

BAD_LINES = {
    b"{not json": "not JSON",
    b'{"type": "prompt", "message": "caf\xe9"}': "UTF-8",
    b"null": "is an object",
    b"[]": "is an object",
    b"[" * 200_000: "nested too deeply",
    b'{"id": %s}' % (b"9" * 5000): "not JSON",
    b'{"id": [], "type": "get_state"}': '"id"',
    b"{}": 'needs a "type"',
    b'{"type": ["get_state"]}': 'needs a "type"',
    b'{"type": "get_stat"}': "Did you mean get_state?",
    b'{"type": "prompt"}': "message: Field required",
    b'{"type": "prompt", "message": 7}': "message: Input should be a valid string",
    b'{"type": "prompt", "message": " "}': "cannot be empty",
    b'{"type": "steer", "message": "a", "images": [{}]}': "images.0.data",
    b'{"type": "set_steering_mode", "mode": "some"}': "'all' or 'one-at-a-time'",
    b'{"type": "set_auto_retry"}': "enabled: Field required",
    b'{"type": "bash", "command": "a\\u0000b"}': "NUL",
    b"x" * (channel.MAX_LINE_BYTES + 5): "over 64 MiB",
}


def test_each_bad_line_is_answered_and_changes_nothing(connect):
    client = connect()
    before = client.ask("get_state")
    for line, cause in BAD_LINES.items():
        client.write(line + b"\n")
        response = client.until("response")
        assert not response["success"] and cause in response["error"], line[:80]
    assert client.ask("get_state") == before
    assert client.close() == 0


def test_only_lf_ends_a_line_however_long(connect, model, agent_dir):
    model.install(agent_dir, contextWindow=10**8)
    text = "a\u2028b\u2029c\x85d\x0c " + "é" * 3_000_000
    model.play([text])
    client = connect()
    line = json.dumps({"type": "prompt", "message": text, "unknown": 1}, ensure_ascii=False)
    client.write(b"\xef\xbb\xbf" + line.encode() + b"\r\n\n \r\n")
    client.write(b'{"type": "extension_ui_response", "id": "unasked"}\n')
    client.until("agent_settled")
    client.write(b'{"id": 0, "type": "get_last_assistant_text"}')
    assert client.close() == 0
    assert model.requests[0].prompts == [text]
    first, last = client.of_type("response")
    assert "id" not in first and (last["id"], last["data"]["text"]) == (0, text)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.lists(st.sampled_from([b"a", b"\n", b"\r", b"\xe2"])).map(b"".join)))
def test_lines_do_not_depend_on_how_the_bytes_arrive(chunks):
    *whole, rest = b"".join(chunks).split(b"\n")
    assert list(channel._split_lines(iter(chunks))) == whole + [rest] * bool(rest)


def test_files_as_stdin_and_stdout(connect, tmp_path):
    (source := tmp_path / "in").write_text('{"type": "get_commands"}\n{"type": "get_tree"}\n')
    with source.open() as stdin, (sink := tmp_path / "out").open("w") as stdout:
        assert connect(stdin=stdin, stdout=stdout).process.wait() == 0
    assert [json.loads(line)["success"] for line in sink.read_text().splitlines()] == [True, True]


def test_nothing_but_records_reaches_stdout():
    program = """if True:
        import asyncio, os
        from pinfold.cli.rpc import open_channel
        async def main():
            async with open_channel() as channel:
                print("printed")
                os.system("echo child; cat")
                channel.send_line(await channel.receive())
        asyncio.run(main())"""
    done = subprocess.run([sys.executable, "-c", program], input=b"line\n", capture_output=True)
    assert (done.stdout, done.stderr) == (b"line", b"printed\nchild\n")


def test_a_client_that_writes_without_reading_is_served_and_loses_nothing(connect, workspace):
    client = connect()
    ids = [client.send("get_state", padding="x" * 500) for _ in range(1000)]
    client.send("bash", command="touch served")
    wait_until((workspace / "served").exists)
    assert client.close() == 0
    assert [each["id"] for each in client.of_type("response")][:-1] == ids


async def test_a_reader_far_behind_holds_the_sender_back(monkeypatch):
    monkeypatch.setattr(channel, "MAX_UNREAD_BYTES", 1 << 20)
    ours, theirs = socket.socketpair()
    with ours, theirs, theirs.makefile("rb") as reader:
        ours.setblocking(False)
        link, line = Channel(ours.fileno(), ours.fileno()), b"x" * (4 << 20)
        link.send_line(line)
        sending = asyncio.create_task(asyncio.to_thread(link.send_line, b"\n"))
        assert not (await asyncio.wait([sending], timeout=0.2))[0]
        assert reader.readline() == line + b"\n"
        await sending
        link.close()
        theirs.shutdown(socket.SHUT_WR)
        assert (await link.finished, await link.receive()) == (None, None)


def close_stdin(client):
    client.process.stdin.close()


def stop_reading(client):
    client.process.stdout.close()
    client.send("get_state")


def terminate_unread(client):
    for _ in range(1000):
        client.send("get_state")
    client.send("bash", command="touch answered")
    wait_until(lambda: os.path.exists(f"/proc/{client.process.pid}/cwd/answered"))
    client.process.terminate()


@pytest.mark.parametrize(
    ("leave", "code"),
    [
        (close_stdin, 0),
        (stop_reading, 141),
        (terminate_unread, 143),
        (lambda client: client.process.send_signal(signal.SIGINT), 130),
        (lambda client: client.process.send_signal(signal.SIGHUP), 129),
    ],
    ids=["stdin closed", "reader gone", "SIGTERM with a stuck reader", "SIGINT", "SIGHUP"],
)
def test_however_the_client_goes_the_command_ends_and_is_recorded(
    connect, model, agent_dir, leave, code
):
    marker = f"600.{uuid.uuid4().int}"
    model.play([call("bash", command=f"sleep {marker}")])
    client = connect()
    client.ask("prompt", message="Go")
    wait_until(lambda: is_running(f"sleep {marker}"))
    leave(client)
    assert client.process.wait(timeout=30) == code
    assert client.process.stderr.read() == b""
    assert not is_running(marker)
    messages = [entry.get("message", {}) for entry in saved_sessions(agent_dir)[0]]
    (result,) = [each for each in messages if each.get("role") == "toolResult"]
    assert "Aborted" in result["content"][-1]["text"]


def test_a_bad_start_is_told_on_stderr(pinfold, model):
    for arguments, cause in ((["Hello"], "`prompt` command"), (["--model", "no/such"], "no/such")):
        done = pinfold("--mode", "rpc", *arguments, code=2)
        assert done.stdout == "" and cause in done.stderr


SLOW_TO_END = """
import asyncio, pathlib

def setup(pinfold):
    @pinfold.on("session_shutdown")
    async def save(event):
        pathlib.Path("ending").touch()
        while not pathlib.Path("signalled").exists():
            await asyncio.sleep(0.01)
        await asyncio.sleep(0.1)
        pathlib.Path("saved").touch()
"""


def test_a_signal_after_closing_stdin_does_not_cut_the_clean_up_short(connect, workspace, tmp_path):
    (extension := tmp_path / "slow.py").write_text(SLOW_TO_END)
    client = connect("-e", extension)
    client.process.stdin.close()
    wait_until((workspace / "ending").exists)
    client.process.terminate()
    (workspace / "signalled").touch()
    assert client.process.wait(timeout=30) == 143
    assert (workspace / "saved").exists()
