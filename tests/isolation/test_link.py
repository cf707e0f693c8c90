"""The host against a worker that has been taken over, and the frames between them."""

import asyncio
import signal
import socket
import struct
import subprocess
import sys
import time
from contextlib import asynccontextmanager

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pinfold.isolation import (
    Backend,
    SandboxError,
    SandboxLost,
    SandboxUnavailable,
    Started,
    link,
    open_sandbox,
)
from pinfold.isolation.backends.local import child_worker
from pinfold.isolation.bootstrap import worker_code
from pinfold.isolation.probes.scene import HEARTBEAT, grows
from pinfold.isolation.worker import wire

FACTS = {"shell": "/bin/sh", "powershell": None, "scratch": "/tmp", "home": None, "path": ""}

frames = st.tuples(
    st.integers(wire.REQUEST, wire.STOP),
    st.integers(0, 2**32 - 1),
    st.none() | st.integers() | st.dictionaries(st.text(), st.text(st.characters())),
    st.binary(),
)


@settings(derandomize=True, deadline=None)
@given(st.lists(frames), st.integers(1, 40))
def test_frames_survive_any_splitting(sent, step):
    stream = b"".join(wire.pack(*frame) for frame in sent)
    parser = wire.FrameParser()
    pieces = (stream[at : at + step] for at in range(0, len(stream), step))
    assert [frame for piece in pieces for frame in parser.feed(piece)] == sent


class Impostor(Backend):
    """Starts like a worker, then answers each request with what `reply` makes of it."""

    name = "impostor"

    def __init__(self, reply, facts=FACTS):
        self.reply, self.facts = reply, facts

    @asynccontextmanager
    async def start(self, plan):
        async def last_words():
            return "it hung up"

        ours, theirs = socket.socketpair()
        reader, writer = await asyncio.open_connection(sock=theirs)
        serving = asyncio.create_task(self.serve(reader, writer))
        yield Started(ours, "rg", last_words)
        serving.cancel()
        writer.close()

    async def serve(self, reader, writer):
        await reader.readexactly(len(worker_code()))
        parser = wire.FrameParser()
        while data := await reader.read(2**16):
            for kind, number, fields, _ in parser.feed(data):
                if kind != wire.REQUEST:
                    continue
                if fields["op"] in ("read", "spawn", "stat", "list_folder", "kill"):
                    writer.write(self.reply(number, fields))
                else:
                    answer = {"set_up": self.facts, "listen": 1}.get(fields["op"])
                    writer.write(wire.pack(wire.REPLY, number, answer))


def flood(number, request):
    started = wire.pack(wire.REPLY, number)
    return started + wire.pack(wire.DATA, request["stderr"], None, b"x" * 3 * wire.WINDOW)


@pytest.mark.parametrize(
    ("call", "reply"),
    [
        (lambda box: box.read_file("a"), lambda n, _: b"not a frame at all"),
        (lambda box: box.read_file("a"), lambda n, _: struct.pack("!BIII", 2, n, 0, 2**31)),
        (lambda box: box.read_file("a"), lambda n, _: wire.pack(wire.REPLY, n, {"a": 1})),
        (lambda box: box.read_file("a"), lambda n, _: wire.pack(wire.FAILURE, n, {"errno": "x"})),
        (
            lambda box: box.read_file("a"),
            lambda n, _: struct.pack("!BIII", 2, n, 99_999, 0) + b"[" * 99_999,
        ),
        (lambda box: box.stat("a"), lambda n, _: wire.pack(wire.REPLY, n, {"kind": "file"})),
        (lambda box: box.list_dir(), lambda n, _: wire.pack(wire.REPLY, n, ["a", 1])),
        (lambda box: box.exec(["true"]), flood),
    ],
)
async def test_a_breach_of_the_protocol_ends_the_sandbox(workspace, call, reply):
    async with open_sandbox(Impostor(reply), workspace=workspace) as box:
        with pytest.raises(SandboxLost, match="its worker sent"):
            await call(box)


async def test_control_a_proper_reply_is_taken(workspace):
    proper = Impostor(lambda number, _: wire.pack(wire.REPLY, number, None, b"content"))
    async with open_sandbox(proper, workspace=workspace) as box:
        assert await box.read_file("a") == b"content"


async def test_a_frozen_worker_is_given_up(workspace, monkeypatch):
    monkeypatch.setattr(link, "PATIENCE", 0.1)
    monkeypatch.setattr("pinfold.isolation.backends.local.GRACE", 0.2)
    async with open_sandbox("host", workspace=workspace) as box:
        await asyncio.sleep(1.5)
        with pytest.raises(SandboxLost, match="stopped answering"):
            await box.exec(["sh", "-c", "kill -STOP $PPID"])
        assert (await box.exec(["echo", "again"])).stdout == b"again\n"


async def test_a_worker_that_dies_at_once_gives_its_cause(workspace):
    class Broken(Backend):
        name = "broken"

        def start(self, plan):
            return child_worker(["/bin/sh", "-c", "echo no namespaces >&2; exit 1"], {}, "rg")

    with pytest.raises(SandboxUnavailable, match=r"broken sandbox did not start.*no namespaces"):
        async with open_sandbox(Broken(), workspace=workspace):
            pass


async def test_everything_ends_when_pinfold_is_killed(workspace, shell_backend):
    program = f"""
import asyncio
from pinfold.isolation import open_sandbox
async def main():
    async with open_sandbox(**{shell_backend!r}, workspace={str(workspace)!r}) as box:
        await box.exec(["sh", "-c", "setsid sh -c '{HEARTBEAT}' & {HEARTBEAT}"])
asyncio.run(main())
"""
    with subprocess.Popen([sys.executable, "-c", program]) as pinfold:
        try:
            while not await grows(workspace / "pulse"):
                continue
        finally:
            pinfold.send_signal(signal.SIGKILL)
    deadline = time.monotonic() + 15
    while await grows(workspace / "pulse"):
        assert time.monotonic() < deadline


async def test_a_call_that_waits_through_the_closing_starts_no_new_worker(workspace):
    async with open_sandbox("host", workspace=workspace, wait=False) as box:
        waiting = asyncio.create_task(box.facts())
        await asyncio.sleep(0)
    with pytest.raises(SandboxError, match="closed"):
        await waiting
