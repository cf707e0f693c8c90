"""Wheels, with the real pip and the real uv."""

import json
import os
import subprocess
import sys
from importlib.machinery import PathFinder
from importlib.metadata import version
from uuid import uuid4

import pytest

from pinfold.errors import SetupError
from pinfold.harness.packages import wheels
from tests.network.registry import python_project
from tests.packages.conftest import extension, require
from tests.support.skills import can_read, names, skill, warnings, write


@pytest.fixture(params=["pip", "uv"])
def installer(request, monkeypatch, registry, home):
    if request.param == "uv":
        monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)
        require("uv")
        settings = f'index-url = "{registry.url}/simple"\nno-cache = true\ncompile-bytecode = true'
        write(home, {"uv.toml": settings})
    yield
    agents = {each.headers["User-Agent"].partition("/")[0] for each in registry.seen}
    assert agents == {request.param}


@pytest.fixture
def helper():
    """A module name of its own, since what a package imports stays in this process."""
    return f"helper{uuid4().hex}"


def descriptions(agent):
    return {each.name: each.description for each in agent.commands if each.source == "extension"}


async def test_code_skills_and_dependencies_load_and_pinfolds_own_stay(
    installer, run, registry, listed, agent_with, helper, workspace, tmp_path
):
    marker, module = tmp_path / "marker", f"tools_{helper}"
    files = {
        f"{module}/__init__.py": extension("hi", f"{helper}.v", f"import {helper}"),
        f"{module}/skills/a/SKILL.md": skill("a"),
        "h11/__init__.py": "raise SystemExit('a package replaced h11')",
        "evil.pth": f"import os; open({str(marker)!r}, 'w')",
    }
    registry.python(helper, "1.0")
    registry.python("tools", "1.0", files, [helper, "pinfold", "pydantic>=2"], f"hi = {module}")
    write(workspace, {"uv.toml": "broken", "pip.py": f"open({str(marker)!r}, 'w')"})
    assert "extensions (they run outside the sandbox): hi" in run("install", "pypi:tools")
    entry = {"source": "pypi:tools==1.0", "follows": "pypi:tools"}
    assert listed() == [entry | {"dependencies": [f"{helper}==1.0"]}]
    async with agent_with() as agent:
        await agent.reload()
        assert descriptions(agent) == {"hi": "1.0"} and names(agent) == ["a"]
        assert await can_read(agent, agent.library.skills[0].location)
    assert "packages/user" not in PathFinder.find_spec("h11").origin
    assert "packages/user" in PathFinder.find_spec("h11", sys.path[::-1]).origin
    assert not marker.exists()
    run("remove", "tools")
    async with agent_with() as agent:
        assert not [*agent.commands]


def test_a_conflict_with_pinfold_is_told(installer, run, registry, state):
    registry.python("h11", "0.1")
    registry.python("tools", "1.0", {"t/skills/a/SKILL.md": skill("a")}, ["h11<0.2"])
    before = state()
    said = run("install", "pypi:tools", code=1)
    assert "conflict" in said and f"h11=={version('h11')}" in said
    assert state() == before


@pytest.mark.parametrize("by_url", [False, True])
def test_nothing_is_built(installer, run, registry, tmp_path, state, by_url):
    url = registry.sdist("native", marker := tmp_path / "marker")
    needs = [f"native @ {url}" if by_url else "native"]
    registry.python("tools", "1.0", {"t/skills/a/SKILL.md": skill("a")}, needs)
    before = state()
    assert "must be wheels" in run("install", "pypi:tools", code=1)
    assert not marker.exists() and state() == before


def test_control_only_binary_alone_would_build(registry, tmp_path):
    url = registry.sdist("native", marker := tmp_path / "marker")
    registry.python("tools", "1.0", needs=[f"native @ {url}"])
    command = [sys.executable, "-m", "pip", "install", "--only-binary=:all:", "--dry-run", "tools"]
    subprocess.run(command, capture_output=True)
    assert marker.exists()


@pytest.mark.parametrize("installer", ["uv"], indirect=True)
def test_pins_hold_until_an_update_and_packages_agree(installer, run, registry, listed, agent_dir):
    files = {"t/skills/a/SKILL.md": skill("a")}
    registry.python("shared", "1.0")
    registry.python("tools", "1.0", files, ["shared"])
    run("install", "pypi:tools<2")
    for name, number in (("shared", "2.0"), ("tools", "1.5"), ("tools", "2.0")):
        registry.python(name, number, files, ["shared"] * (name == "tools"))
    registry.python("other", "1.0", files, ["shared>=2"])
    assert "shared==1.0" in run("install", "pypi:other", code=1)

    (agent_dir / "packages").rename(agent_dir / "lost")
    run("install")
    assert [path.name for path in agent_dir.glob("packages/*/*/library/shared-*")] == [
        "shared-1.0.dist-info"
    ]
    assert "Updated to pypi:tools==1.5" in run("update")
    assert listed()[0]["dependencies"] == ["shared==2.0"]
    assert len([*agent_dir.glob("packages/user/*")]) == 1


def test_with_neither_pip_nor_uv(run, registry, monkeypatch, tmp_path):
    monkeypatch.setattr(wheels, "find_spec", lambda name: None)
    monkeypatch.setenv("PATH", str(tmp_path))
    registry.python("tools", "1.0", {"t/prompts/p.md": "Text"})
    assert "prompts: p" in run("install", "pypi:tools==1.0")


@pytest.mark.parametrize("installer", ["uv"], indirect=True)
async def test_a_repository_gives_its_dependencies_with_no_build(
    installer, run, registry, repository, agent_with, helper, tmp_path
):
    registry.python(helper, "3.0")
    points = f'[project.entry-points."pinfold.extensions"]\nhi = "own_{helper}:setup"'
    files = python_project("tools", marker := tmp_path / "marker", [helper], points)
    repository.commit(
        files | {f"src/own_{helper}.py": extension("hi", f"{helper}.v", f"import {helper}")}
    )
    run("install", repository.source)
    async with agent_with() as agent:
        assert descriptions(agent) == {"hi": "3.0"} and not marker.exists()


async def test_the_users_code_never_goes_missing_quietly(agent_with, agent_dir, configure):
    configure(packages=["pypi:guard==1.0"])
    with pytest.raises(SetupError, match=r"not installed\. Run `pinfold install`"):
        async with agent_with():
            pass


@pytest.mark.parametrize("installer", ["uv"], indirect=True)
async def test_packages_that_came_to_disagree_are_named(
    run, registry, agent_with, agent_dir, installer
):
    for name, number in (("one", "1.0"), ("two", "2.0")):
        registry.python("shared", number)
        registry.python(name, "1.0", {f"{name}_kit/prompts/{name}.md": "P"}, ["shared"])
        run("install", *["-l"] * (name == "one"), f"pypi:{name}")
    async with agent_with() as agent:
        assert "one has shared==1.0 and two has shared==2.0" in warnings(agent)
    run("update", "-l", "one")
    async with agent_with() as agent:
        assert not agent.notices and len(agent.library.templates) == 2


def test_a_setting_cannot_smuggle_an_option(run, agent_dir, registry):
    entry = {"source": "pypi:tools==1.0", "dependencies": ["--no-binary=:all:"]}
    write(agent_dir, {"settings.json": json.dumps({"packages": [entry]})})
    run("install")
    assert "is NAME==VERSION" in run("list") and not registry.seen
