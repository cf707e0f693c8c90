"""No container outlives Pinfold, however and whenever Pinfold ends."""

import asyncio
import signal
import subprocess
import sys
import threading

import pytest
from docker import APIClient

from tests.docker.helpers import eventually, sh
from tests.support.engine import default_image

STEPS = ["create_container_from_config", "attach_socket", "start"]

DIES = """
import asyncio, contextlib, os, sys
from docker import APIClient
from pinfold.isolation import open_sandbox
from pinfold.isolation.backends.docker import janitor

workspace, image, moment, has_janitor = sys.argv[1:]
watching = janitor.watching
janitor.watching = lambda address, name: print(name, flush=True) or watching(address, name)
if has_janitor == "no":
    janitor.watching = lambda *_: contextlib.nullcontext(lambda state: None)
if step := getattr(APIClient, moment, None):
    setattr(APIClient, moment, lambda *args: (step(*args), os.kill(os.getpid(), 9)))

async def main():
    async with open_sandbox("docker", workspace=workspace, image=image) as box:
        await box.exec(["sh", "-c", "sleep 600 &"])
        if moment == "frozen":
            await box.exec(["sh", "-c", "(sleep 0.3; kill -STOP $PPID; touch frozen) &"])
            while not os.path.exists(f"{workspace}/frozen"):
                await asyncio.sleep(0.01)
        os.kill(os.getpid(), 9)

asyncio.run(main())
"""


@pytest.fixture
async def dies(container, workspace):
    async with container():
        pass  # The volume is filled now, so that the next container is the sandbox.

    def run(moment, janitor="yes"):
        argv = [sys.executable, "-c", DIES, workspace, default_image(), moment, janitor]
        died = subprocess.run(argv, stdout=subprocess.PIPE, text=True)
        assert died.returncode == -signal.SIGKILL
        return died.stdout

    return run


@pytest.mark.parametrize("moment", [*STEPS, "frozen"])
def test_kill_9(dies, containers, moment):
    dies(moment)
    eventually(lambda: not containers())


def test_the_janitor_leaves_with_the_container(dies, containers):
    def janitors():
        listing = subprocess.check_output(["ps", "-Aww", "-o", "args"], text=True)
        return [line for line in listing.splitlines() if "janitor.py" in line and name in line]

    name = dies("running").strip()
    assert name.startswith("pinfold-")
    eventually(lambda: not containers())
    eventually(lambda: not janitors(), seconds=8)


def test_a_running_container_goes_even_if_the_janitor_is_killed_too(dies, containers):
    dies("running", janitor="no")
    eventually(lambda: not containers())


def test_control_without_the_janitor_a_created_container_stays(dies, containers, api):
    dies(STEPS[0], janitor="no")
    (left,) = containers()
    api.remove_container(left, force=True)
    assert left["State"] == "created"


@pytest.mark.parametrize("step", STEPS)
async def test_cancellation_during_start(container, containers, monkeypatch, step):
    real, reached, go_on = getattr(APIClient, step), threading.Event(), threading.Event()

    def held(*args):
        reached.set()
        go_on.wait(30)
        return real(*args)

    async def use():
        async with container():
            pytest.fail("The sandbox opened")

    monkeypatch.setattr(APIClient, step, held)
    task = asyncio.create_task(use())
    await asyncio.to_thread(reached.wait, 60)
    task.cancel()
    await asyncio.sleep(0.01)
    go_on.set()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert not containers()


async def test_closing_ends_a_worker_that_a_command_has_stopped(container, containers, workspace):
    async with container() as box:
        await sh(box, "(sleep 0.3; kill -STOP $PPID; touch frozen) &")
        await asyncio.to_thread(eventually, (workspace / "frozen").exists)
        assert containers()
    assert not containers()
