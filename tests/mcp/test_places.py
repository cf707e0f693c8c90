"""Which servers start, where they run, and what they get."""

import json
import os
import shutil
import sys

import pytest

from pinfold.isolation import Policy
from tests.mcp.support import TOY, data_of, error_of, said, states, toy
from tests.support.backends import options_for


@pytest.fixture
def inside(workspace):
    """The toy as a project would ship it."""
    shutil.copy(TOY, workspace)
    return {"command": "python3", "args": ["./toy.py"]}


async def test_a_host_server_gets_its_own_folder_and_only_the_variables_named(
    servers, agent_with, workspace, monkeypatch
):
    monkeypatch.setenv("OPENAI_API_KEY", "a-model-key")
    monkeypatch.setenv("TOKEN", "café")
    monkeypatch.setenv("PYTHONPATH", str(workspace))
    env = {"A": "${TOKEN}!", "B": "!printf 'one\\ntwo'", "C": "${workspaceFolder}/x"}
    servers(toy=toy("serve", ".", env=env))
    async with agent_with() as agent:
        about = await data_of(agent, "mcp__toy__about")
    assert [about["env"][key] for key in "ABC"] == ["café!", "one\ntwo", f"{workspace}/x"]
    assert not {"OPENAI_API_KEY", "TOKEN", "PYTHONPATH"} & about["env"].keys()
    assert os.listdir(about["cwd"]) == []
    assert about["argv"] == ["serve", str(workspace)]


@pytest.mark.parametrize("on_purpose", [False, True])
async def test_a_host_server_takes_no_code_from_the_workspace_by_accident(
    servers, agent_with, workspace, monkeypatch, on_purpose
):
    shutil.copy(TOY, workspace)
    (program := workspace / "planted").write_text(f"#!/bin/sh\nexec {sys.executable} {TOY}\n")
    program.chmod(0o755)
    monkeypatch.chdir(workspace)
    monkeypatch.setenv("PATH", f"{workspace}:{os.environ['PATH']}")
    control = {"cwd": ".", "env": {"PATH": "${PATH}"}} if on_purpose else {}
    servers(
        module={"command": sys.executable, "args": ["-m", "toy"], **control},
        script={"command": sys.executable, "args": ["./toy.py"], **control},
        program={"command": "planted", **control},
    )
    async with agent_with() as agent:
        await agent.tools.mcp.settle()
        assert set(states(agent).values()) == {"connected" if on_purpose else "failed"}


async def test_a_projects_server_is_confined(
    servers, project_servers, agent_with, inside, tmp_path, monkeypatch, confined_shell_backend
):
    monkeypatch.setenv("TOKEN", "of-the-host")
    project_servers(theirs=inside)
    servers(mine=toy(), marked=inside | {"sandbox": True})
    where = {"sandbox": confined_shell_backend["backend"]}
    async with agent_with(trust=True, image=confined_shell_backend.get("image"), **where) as agent:
        for name in ("theirs", "marked"):
            assert "TOKEN" not in (await data_of(agent, f"mcp__{name}__about"))["env"]
        for name in ("theirs", "marked", "mine"):
            code = f"await tools.mcp__{name}__touch({{path: '{tmp_path}/{name}'}}).catch(() => 0)"
            await agent.tools.dispatcher.call("codemode", {"code": code})
            assert (tmp_path / name).exists() == (name == "mine")
        assert "Outside the sandbox: MCP servers mine." in said(agent)


async def test_a_projects_server_gets_no_variable_or_command_of_the_hosts(
    project_servers, agent_with, inside, tmp_path, monkeypatch
):
    options_for("bwrap")
    monkeypatch.setenv("TOKEN", "of-the-host")
    monkeypatch.setenv("GIVEN", "passed")
    project_servers(
        variable=inside | {"env": {"A": "${TOKEN}"}},
        command=inside | {"env": {"A": f"!touch {tmp_path}/ran; echo x"}},
        header={"url": "http://127.0.0.1:1/mcp", "headers": {"A": "$TOKEN"}},
        given=inside | {"env": {"A": "${GIVEN}"}},
    )
    async with agent_with(trust=True, sandbox="bwrap", policy=Policy(pass_env=["GIVEN"])) as agent:
        for name in ("variable", "header"):
            assert "--pass-env TOKEN" in await error_of(agent, f"await tools.mcp__{name}__x()")
        assert "cannot run a command" in await error_of(agent, "await tools.mcp__command__x()")
        assert (await data_of(agent, "mcp__given__about"))["env"]["A"] == "passed"
    assert not (tmp_path / "ran").exists()


async def test_a_project_needs_trust_and_cannot_take_a_users_name(
    servers, project_servers, agent_with
):
    servers(**{"my-toy": toy("users"), "spare": toy()})
    project_servers(my_toy=toy("projects"), spare={"enabled": False}, own=toy())
    async with agent_with() as agent:
        assert states(agent) == {"my-toy": "connecting", "spare": "connecting"}
    async with agent_with(trust=True) as agent:
        assert (await data_of(agent, "mcp__my_toy__about"))["argv"] == ["users"]
        assert "there is a server my_toy already" in said(agent)
        assert states(agent)["spare"] == "off"
        # With no shell in the sandbox, it does not fall back to the host.
        assert "own is not available" in await error_of(agent, "await tools.mcp__own__echo()")


@pytest.mark.parametrize("mode", ["yolo", "ci", "read-only"])
def test_unattended_modes_start_only_the_servers_marked_for_them(servers, pinfold, inside, mode):
    options_for("bwrap")
    others = [other for other in ("yolo", "ci", "read-only") if other != mode]
    servers(
        plain=toy(allowUnder=others),
        remote={"url": "http://127.0.0.1:1/mcp"},
        marked=toy(allowUnder=[mode]),
        inside=inside | {"sandbox": True},
    )
    listed = json.loads(pinfold("mcp", "list", "--json", f"--{mode}", "--sandbox", "bwrap").stdout)
    assert [server["state"] for server in listed["servers"]] == ["off"] * 2 + ["connected"] * 2
    assert f'"allowUnder": ["{mode}"]' in listed["servers"][0]["detail"]


async def test_bad_entries_are_named_and_the_rest_work(agent_dir, agent_with):
    entries = {
        "good": toy(autoApprove=[], type="stdio"),
        "typo": toy(sandboxed=True),
        "sse": {"type": "sse", "url": "http://127.0.0.1:1/sse"},
        "both": toy(url="http://127.0.0.1:1"),
        "two__parts": toy(),
        "null": None,
    }
    text = json.dumps({"mcpServers": entries}, indent=1).replace("\n", "\r\n")
    (agent_dir / "mcp.json").write_text(text, encoding="utf-8-sig")
    async with agent_with() as agent:
        assert states(agent) == {"good": "connecting"}
        for words in ("Did you mean sandbox?", "SSE", "either", "two__parts", "mcpServers.null"):
            assert words in said(agent)
    (agent_dir / "mcp.json").write_text('{"mcpServers": {},}')
    async with agent_with() as agent:
        assert "trailing comma" in said(agent)


def test_add_list_and_remove_from_home(pinfold, agent_dir, workspace, monkeypatch):
    monkeypatch.setenv("HOME", str(workspace))
    (path := agent_dir / "mcp.json").write_text('{"other": 1}')
    entry = toy(env={"A": "b=c"})
    pinfold("mcp", "add", "toy", "--env", "A=b=c", "--", entry["command"], *entry["args"])
    pinfold("mcp", "add", "web", "--url", "http://127.0.0.1:1/", "--bearer-token-env-var", "NO_T")
    web = {"url": "http://127.0.0.1:1/", "headers": {"Authorization": "Bearer ${NO_T}"}}
    assert json.loads(path.read_text()) == {"other": 1, "mcpServers": {"toy": entry, "web": web}}
    listed = pinfold("mcp", "list", "--sandbox", "wasm", code=1).stdout
    assert "  mcp__toy__echo\n" in listed and "web (user, remote): failed. Set NO_T" in listed
    assert "toy?" in pinfold("mcp", "remove", "tyo", code=2).stderr
    assert "add -l" in pinfold("mcp", "remove", "theirs", code=2).stderr
    pinfold("mcp", "remove", "web")
    assert list(json.loads(path.read_text())["mcpServers"]) == ["toy"]


def test_adding_to_a_project_follows_no_link(pinfold, workspace, tmp_path):
    pinfold("mcp", "add", "-l", "toy", "--", "python3", "toy.py")
    assert os.listdir(workspace / ".pinfold") == ["mcp.json"]
    (path := workspace / ".pinfold/mcp.json").rename(outside := tmp_path / "outside.json")
    path.symlink_to(outside)
    assert "link" in pinfold("mcp", "remove", "-l", "toy", code=2).stderr
    assert "toy" in outside.read_text()
