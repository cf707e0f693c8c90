"""Running commands. They need only what busybox has."""

import asyncio
import os
import signal
from pathlib import Path

import pytest

from pinfold.isolation import CommandTimeout, Policy, Sandbox, SandboxLost, open_sandbox
from pinfold.isolation.probes.scene import HEARTBEAT, has_pulse, lives_on, on_host, wait_for_pulse
from pinfold.testing.conformance.base import Contract, Options


def sh(script: str) -> list[str]:
    return ["sh", "-c", script]


class CommandContract(Contract):
    async def test_a_command_has_stdio_and_an_exit_code(self, box: Sandbox) -> None:
        done = await box.exec(sh('cat; echo "$A" >&2; exit 3'), stdin=b"\0\xff", env={"A": "b"})
        assert done == (3, b"\0\xff", b"b\n")
        assert (await box.exec(sh("kill -TERM $$"))).exit_code == 128 + signal.SIGTERM
        assert await box.exec(["cat"]) == (0, b"", b"")
        assert await box.has_shell()

    async def test_what_cannot_start_raises(self, box: Sandbox) -> None:
        await box.write_file("plain", b"")
        with pytest.raises(FileNotFoundError, match="no-such-program"):
            await box.exec(["no-such-program"])
        with pytest.raises(FileNotFoundError, match="nowhere"):
            await box.exec(["true"], cwd="nowhere")
        with pytest.raises(PermissionError):
            await box.exec(["./plain"])

    async def test_commands_and_file_tools_are_one_user(
        self, box: Sandbox, workspace: Path
    ) -> None:
        await box.write_file("a/b.sh", b"#!/bin/sh\npwd > a/made\n")
        assert await box.exec(sh("chmod +x a/b.sh && a/b.sh")) == (0, b"", b"")
        assert await box.read_file("a/made") == f"{workspace}\n".encode()
        folder = await on_host(box)
        owners = {(folder / name).stat().st_uid for name in ("a", "a/b.sh", "a/made")}
        assert owners == {os.getuid()}

    async def test_temporary_files_and_home_work(self, box: Sandbox) -> None:
        made = await box.exec(sh('f=$(mktemp) && echo x > "$f" && test -d ~ && printf %s "$f"'))
        assert await box.read_file(made.stdout.decode()) == b"x\n"
        await box.exec(["rm", made.stdout.decode()])

    async def test_output_streams_and_input_flows(self, box: Sandbox) -> None:
        async with box.spawn(["cat"], stdin=True) as process:
            await process.stdin.write(b"ping")
            assert await process.stdout.read() == b"ping"
            await process.send_signal(signal.SIGINT)
            assert await process.wait() == 128 + signal.SIGINT
        data = os.urandom(2**20) * 20
        assert (await box.exec(["cat"], stdin=data)).stdout == data
        assert (await box.exec(["true"], stdin=data)).exit_code == 0

    async def test_a_slow_reader_loses_nothing_and_blocks_nobody(self, box: Sandbox) -> None:
        async with box.spawn(sh("head -c 1080000 /dev/zero")) as process, box.spawn(["yes"]):
            await asyncio.sleep(0.3)
            assert (await box.exec(["echo", "free"])).stdout == b"free\n"
            assert sum([len(data) async for data in process.stdout]) == 1_080_000

    async def test_background_children_live_on(self, box: Sandbox) -> None:
        chatty = "while echo chatter; do echo . >> pulse; sleep 0.02; done"
        done = await box.exec(sh(f"sleep 60 & ({chatty}) & echo ok"), timeout=30)
        assert b"ok\n" in done.stdout
        await asyncio.sleep(0.2)
        await wait_for_pulse(box)

    async def test_a_timeout_ends_the_whole_tree(self, box: Sandbox) -> None:
        await box.exec(sh("sleep 60 & echo $! > bystander"))
        escapees = f"(setsid sh -c '{HEARTBEAT}' &); (env -i /bin/sh -c '{HEARTBEAT}' &)"
        script = f"{escapees}; echo so far; {HEARTBEAT}"
        with pytest.raises(CommandTimeout) as timeout:
            await box.exec(sh(script), timeout=1)
        assert timeout.value.stdout == b"so far\n"
        assert (await on_host(box) / "pulse").exists()
        assert not await has_pulse(box)
        assert (await box.exec(sh("kill -0 $(cat bystander)"))).exit_code == 0

    async def test_cancelling_ends_the_command(self, box: Sandbox) -> None:
        running = asyncio.create_task(box.exec(sh(HEARTBEAT)))
        await wait_for_pulse(box)
        running.cancel()
        await asyncio.wait([running])
        assert not await has_pulse(box)

    async def test_closing_ends_everything(self, backend: Options, workspace: Path) -> None:
        async with open_sandbox(**backend, workspace=workspace) as box:
            await box.exec(sh(f"setsid sh -c '{HEARTBEAT}' &"))
            await wait_for_pulse(box)
        assert not await lives_on(box)

    async def test_the_policy_bounds_time_and_output(
        self, backend: Options, workspace: Path
    ) -> None:
        policy = Policy.model_validate({"timeout": 1, "output": "1k"})
        async with open_sandbox(**backend, workspace=workspace, policy=policy) as box:
            with pytest.raises(OSError, match="output limit"):
                await box.exec(["yes"])
            with pytest.raises(CommandTimeout):
                await box.exec(["sleep", "60"], timeout=100)

    async def test_only_named_variables_pass(
        self, backend: Options, workspace: Path, monkeypatch: pytest.MonkeyPatch
    ) -> None:
        monkeypatch.setenv("PASSED", "yes")
        monkeypatch.setenv("SOME_API_KEY", "secret")
        policy = Policy(pass_env=("PASSED",))
        async with open_sandbox(**backend, workspace=workspace, policy=policy) as box:
            variables = (await box.exec(["env"])).stdout
        assert b"PASSED=yes\n" in variables
        assert b"secret" not in variables

    async def test_a_lost_worker_is_replaced(self, box: Sandbox) -> None:
        await box.write_file("kept", b"x")
        # As a container's first process, the worker is deaf to SIGKILL from inside.
        with pytest.raises(SandboxLost, match="next call starts a new one"):
            await box.exec(sh("kill -TERM $PPID; sleep 30"))
        results = await asyncio.gather(*(box.exec(["cat", "kept"]) for _ in range(3)))
        assert [done.stdout for done in results] == [b"x"] * 3
