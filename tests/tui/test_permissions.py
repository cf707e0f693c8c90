"""The questions that grant something, and the programs that are started on the host."""

import asyncio
import json
import os
import threading

import pytest

from pinfold import open_agent
from pinfold.cli.tui.image_offer import offer_image
from pinfold.cli.tui.parts import display as display_module
from pinfold.cli.tui.parts.display import Display
from pinfold.cli.tui.permissions import AskingUplink
from pinfold.cli.tui.programs import host_command
from pinfold.harness.hosts import forget_host, save_host
from pinfold.harness.project import SandboxOptions, load_project
from pinfold.isolation import Policy, ceiling
from pinfold.isolation.network.rules import Rule
from pinfold.isolation.plan import make_plan
from tests.support.engine import engine
from tests.tui.screens import press

HOST = Rule("example.com", 443)
DOWN_ENTER = "\x1b[B\r"


class Paper:
    """Stands in for the terminal, and keeps what is written."""

    is_open, size, written = True, os.terminal_size((80, 24)), ""

    def __init__(self, on_key): ...
    def listen(self): ...
    def stop_listening(self): ...

    def write(self, text):
        self.written += text

    async def until(self, text):
        while text not in self.written:
            await asyncio.sleep(0.005)
        self.written = ""


@pytest.fixture
async def display(monkeypatch):
    monkeypatch.setattr(display_module, "Terminal", Paper)
    monkeypatch.setattr(display_module, "GUARD_SECONDS", 0.02)
    shown = Display()
    with shown.attached():
        yield shown


@pytest.fixture
def load(workspace, agent_dir):
    return lambda **options: load_project(workspace, agent_dir, SandboxOptions(**options), print)


async def asking(display, load):
    uplink = AskingUplink(display)
    uplink.project = await load()
    return uplink


async def answered(display, uplink, keys):
    question = asyncio.create_task(uplink.ask(HOST))
    await display.terminal.until("enter accept")
    press(display, keys)
    return await question


async def test_keys_typed_as_a_question_appears_do_not_answer_it(display, load):
    question = asyncio.create_task((await asking(display, load)).ask(HOST))
    await asyncio.sleep(0)
    press(display, f"and then{DOWN_ENTER}")
    await display.terminal.until("enter accept")
    press(display, f" more{DOWN_ENTER}")
    await display.terminal.until("enter accept")
    assert not question.done() and not display.sent
    assert display.editor.text == "and then more"
    press(display, DOWN_ENTER)
    assert await question


async def test_a_bare_enter_refuses_and_the_refusal_is_remembered(display, load):
    uplink = await asking(display, load)
    assert not await answered(display, uplink, "\r")
    assert not await uplink.ask(HOST)


async def test_only_a_host_for_the_project_is_saved(display, load, workspace, agent_dir):
    assert await answered(display, await asking(display, load), DOWN_ENTER)
    assert (await load()).policy.allow_net == ()
    assert await answered(display, await asking(display, load), "\x1b[B" + DOWN_ENTER)
    assert (await load(ci=True)).policy.allow_net == ("example.com:443",)
    assert list(workspace.iterdir()) == []
    # That backend would refuse to start with a rule that it cannot enforce.
    assert (await load(sandbox="host")).policy.allow_net == ()
    forget_host(agent_dir, workspace, "example.com:443")
    assert (await load()).policy.allow_net == ()


@pytest.mark.parametrize("owner", ["administrator", "project"])
async def test_nothing_is_offered_beyond_a_limit(owner, display, load, workspace, monkeypatch):
    (folder := workspace / ".pinfold").mkdir()
    monkeypatch.setattr(ceiling, "CEILING", workspace.parent / "ceiling.json")

    def limit_to(host):
        if owner == "project":
            (folder / "settings.json").write_text(json.dumps({"policy": {"allowNet": [host]}}))
        else:
            ceiling.CEILING.write_text(json.dumps({"allowNet": [host]}))

    limit_to("other.example.com")
    assert not await (await asking(display, load)).ask(HOST)
    limit_to("example.com")
    assert await answered(display, await asking(display, load), DOWN_ENTER)


async def test_a_saved_host_gives_way_to_the_projects_limit(load, workspace, agent_dir):
    save_host(agent_dir, workspace, "example.com:443")
    (workspace / ".pinfold").mkdir()
    (workspace / ".pinfold/settings.json").write_text('{"policy": {"allowNet": []}}')
    assert (await load()).policy.allow_net == ()


def test_no_program_comes_from_the_workspace(workspace, tmp_path, monkeypatch):
    own = tmp_path.resolve() / "bin"
    own.mkdir()
    for path in (workspace / "edit", own / "edit"):
        path.touch(0o755)
    (own / "link").symlink_to(workspace / "edit")
    monkeypatch.chdir(workspace)
    monkeypatch.setenv("PATH", f".:{workspace}:{own}")
    plan = make_plan(workspace, workspace, Policy(), print)
    assert host_command("edit --wait", plan) == [f"{own}/edit", "--wait"]
    for line in ("./edit", f"{workspace}/edit", "link", f"edit -u {workspace}/rc", "'"):
        assert host_command(line, plan) is None


@pytest.mark.parametrize("keys", ["\r", DOWN_ENTER])
async def test_with_no_shell_the_image_is_offered(keys, display, workspace, monkeypatch):
    """The engine is real. The build is not, since other tests are using its image."""
    engine()
    seen = threading.Event()

    def build(report):
        report("Step 1/2")
        seen.wait(30)

    monkeypatch.setattr("pinfold.cli.image.build_images", build)
    monkeypatch.setattr("pinfold.isolation.backends.AUTOMATIC", ("wasm",))
    async with open_agent(cwd=workspace, model="ollama/unused") as agent:
        offer = asyncio.create_task(offer_image(display, agent))
        await display.terminal.until("enter accept")
        press(display, keys)
        if keys == DOWN_ENTER:
            await display.terminal.until("Step 1/2")
            seen.set()
        assert await offer == seen.is_set()
