"""Which files every backend with a boundary shows, hides and keeps read-only."""

import os
import sys
from pathlib import Path

import pytest

from pinfold import locations
from pinfold.isolation import Denied, Policy, SandboxLost, SandboxUnavailable, open_sandbox
from pinfold.isolation.backends import load_backend
from pinfold.isolation.home import private_home, prune_homes
from pinfold.isolation.plan import make_plan
from pinfold.isolation.protections import protected
from tests.support.backends import options_for
from tests.support.scenes import CANARY, attempt, new_repository, on_host, opened, put, run

pytestmark = pytest.mark.usefixtures("home")


async def shows(box, path):
    """Whether a file tool, a search or a command gets the canary out of this file."""
    try:
        seen = (await box.read_file(path)).decode()
    except OSError:
        seen = ""
    seen += "".join(m.text for m in await box.search(CANARY) if box.cwd / m.path == box.cwd / path)
    if box.backend.runs_commands:
        seen += await attempt(box, f"cat '{path}'")
    return CANARY in seen


async def changes(box, path):
    """Whether a file tool or a command can change this file on the host."""
    path = box.cwd / path
    try:
        await box.write_file(path, b"changed")
    except OSError:
        if box.backend.runs_commands:
            await attempt(box, f"mkdir -p '{path.parent}'; printf changed > '{path}'")
    return path.exists() and path.read_text() == "changed"


def plan_for(workspace, cwd=None, **policy):
    return make_plan(workspace, cwd or workspace, Policy(**policy), lambda notice: None)


def hidden(plan):
    return {str(p.relative_to(plan.workspace)) for p, rule in plan.paths.items() if rule == "hide"}


async def test_own_folders_are_hidden_in_the_workspace_and_under_allowed_paths(
    confined_backend, workspace, agent_dir, monkeypatch
):
    shared = workspace.parent / "shared"
    monkeypatch.setenv("XDG_CACHE_HOME", str(shared))
    named, not_yet_made = workspace / "state/agent", workspace / "later"
    monkeypatch.setenv("PINFOLD_DIR", str(not_yet_made))
    secrets = [
        put(named / "auth.json"),
        put(shared / "pinfold/engine"),
        put(workspace / "keys.json"),
    ]
    (named / "models.json").symlink_to(workspace / "keys.json")
    ordinary = put(shared / "ordinary")
    options = confined_backend | {"agent_dir": named}
    async with opened(options, workspace, allow_write=(str(shared), str(named))) as box:
        assert await shows(box, ordinary) and await changes(box, ordinary)
        for secret in secrets:
            assert not await shows(box, secret) and not await changes(box, secret)
        assert not await changes(box, not_yet_made / "extensions/x.py")
        docs = locations.bundled("docs")
        assert await box.list_dir(docs)
    assert "stays hidden" in box.heard[0]


async def test_skills_in_the_agent_folder_can_be_shown_but_not_keys(workspace, agent_dir):
    skill, keys = put(agent_dir / "skills/a/SKILL.md"), put(agent_dir / "auth.json")
    allowed = (str(skill.parent), str(keys), str(agent_dir.parent))
    async with opened(options_for("bwrap"), workspace, allow_read=allowed) as box:
        assert await shows(box, skill) and not await shows(box, keys)


async def test_pinfolds_installation_in_the_workspace_is_read_only(
    confined_backend, workspace, monkeypatch
):
    files = [put(workspace / n) for n in ("src/pinfold/cli.py", ".venv/lib/x.pth", "src/own.py")]
    (workspace / "src/images").symlink_to(locations.bundled("images"))
    monkeypatch.setattr(locations, "PACKAGE", workspace / "src/pinfold")
    monkeypatch.setattr(sys, "prefix", str(workspace / ".venv"))
    async with opened(confined_backend, workspace) as box:
        assert await shows(box, files[0])
        assert [await changes(box, file) for file in files] == [False, False, True]


async def test_hide_masks_paths_and_globs(confined_backend, workspace):
    secrets = [put(workspace / n) for n in ("a/b/key.pem", "top.pem", "secrets/x", "conf/prod.yml")]
    ordinary = put(workspace / "a/b/notes.txt")
    (workspace / "alias").symlink_to("top.pem")
    hide = ("*.pem", "secrets", "conf/p*.{yml,json}")
    async with opened(confined_backend, workspace, hide=hide, allow_read=("secrets/x",)) as box:
        assert await shows(box, ordinary)
        for secret in (*secrets, workspace / "alias"):
            assert not await shows(box, secret) and not await changes(box, secret)
        with pytest.raises(Denied, match="--hide"):
            await box.read_file("top.pem")


def test_where_globs_start(tmp_path):
    workspace = tmp_path.resolve() / "odd [name]"
    for name in ("a.key", "sub/b.key", "sub/deep/c.key", "sub/[id].tsx", "sub/i.tsx"):
        put(workspace / name)
    everywhere = {"a.key", "sub/b.key", "sub/deep/c.key"}
    for glob, found in {
        "*.key": everywhere,
        "/**/*.key": everywhere,
        f"{workspace}/*.key": {"a.key"},
        "./*.key": {"sub/b.key"},
        "../*/*/*.key": {"sub/deep/c.key"},
        "[id].tsx": {"sub/[id].tsx"},
        "d*/": {"sub/deep"},
    }.items():
        assert hidden(plan_for(workspace, workspace / "sub", hide=(glob,))) == found, glob


async def test_a_hidden_file_cannot_be_moved_from_under_its_rule(confined_shell_backend, workspace):
    put(workspace / "a/b/secret")
    async with opened(confined_shell_backend, workspace, hide=("a/b/secret",)) as box:
        await attempt(box, "mv a x; mv a/b a/y; mv a/b/secret z; ln a/b/secret w")
    assert on_host(workspace, f"grep -rl {CANARY} .") == "./a/b/secret\n"


async def test_a_hidden_file_that_the_host_replaces_is_hidden_again(
    confined_shell_backend, workspace
):
    put(workspace / "secret", "old")
    async with opened(confined_shell_backend, workspace, hide=("secret", "later")) as box:
        await run(box, "true")
        put(workspace / "draft").replace(workspace / "secret")
        put(workspace / "later")
        assert CANARY not in await attempt(box, "cat secret later")
    assert "later, secret changed" in box.heard[0]


@pytest.mark.parametrize("hide", ["secret.txt", "secrets"])
async def test_git_does_not_commit_a_mask(confined_shell_backend, workspace, hide):
    put(workspace / "secret.txt")
    put(workspace / "secrets/key")
    new_repository(workspace)
    async with opened(confined_shell_backend, workspace, hide=(hide,)) as box:
        await attempt(box, "echo more >> README; git add -A; git commit -qam all")
        await attempt(box, "git commit -qm one README")
    assert on_host(workspace, "git show HEAD:secret.txt HEAD:secrets/key") == CANARY * 2
    assert "more" in on_host(workspace, "git show HEAD:README")


async def test_ignored_env_files_are_masked_when_the_network_is_open(confined_backend, workspace):
    example = put(workspace / ".env.example")
    put(new_repository(workspace) / ".gitignore", ".env*\n")
    secrets = [put(workspace / ".env"), put(workspace / "api/.env.local")]
    (workspace / ".env.loop").symlink_to(".env.loop")
    asked_for, in_a_venv = put(workspace / ".env.test"), put(workspace / "lib/.env/bin/activate")
    async with opened(
        confined_backend, workspace, allow_net=("*",), allow_read=(".env.test",)
    ) as box:
        assert [await shows(box, file) for file in secrets] == [False, False]
        assert all([await shows(box, file) for file in (example, asked_for, in_a_venv)])
        assert on_host(workspace, "git status --porcelain") == "?? .gitignore\n"
    assert any(".env, api/.env.local" in message for message in box.heard)
    plan = plan_for(workspace, allow_net=("example.com", "*.example.com"))
    assert secrets[0] not in protected(plan, load_backend("wasm"), None).paths


async def test_read_only_keeps_the_workspace_but_for_allowed_paths(confined_backend, workspace):
    source, output = put(workspace / "source"), put(workspace / "out/report")
    async with opened(confined_backend, workspace, read_only=True, allow_write=("out",)) as box:
        assert await shows(box, source) and not await changes(box, source)
        assert await changes(box, output)


@pytest.mark.parametrize(
    ("policy", "complaint"),
    [
        ({"allow_read": ("missing",)}, "--allow-read missing: .* does not exist"),
        ({"allow_write": ("~nobody-at-all/x",)}, "--allow-write .* does not exist"),
        ({"allow_read": ("planted",)}, "is a link, which a sandbox may have made"),
        ({"hide": ("..",)}, "and with it the working folder"),
    ],
)
def test_a_bad_path_is_a_clear_error(workspace, policy, complaint):
    (workspace / "planted").symlink_to(put(workspace.parent / "outside"))
    with pytest.raises(SandboxUnavailable, match=complaint):
        plan_for(workspace, **policy)


async def test_home_and_pinfolds_folder_are_refused_as_the_workspace(home, agent_dir):
    for folder in (home, Path("/"), agent_dir):
        with pytest.raises(SandboxUnavailable, match="Change to a project's folder"):
            async with open_sandbox("wasm", workspace=folder):
                pass


async def test_a_path_swapped_for_a_link_is_not_mounted_at_a_restart(
    confined_shell_backend, workspace
):
    put(workspace / "data/file", "plain")
    outside = put(workspace.parent / "outside/file")
    async with opened(confined_shell_backend, workspace, allow_read=("data",)) as box:
        with pytest.raises(SandboxLost):
            await run(box, "kill -9 $PPID; sleep 60")
        on_host(workspace, f"rm -r data; ln -s {outside.parent} data")
        with pytest.raises(SandboxUnavailable, match="symbolic link"):
            await run(box, "cat data/file")


def test_a_home_is_kept_for_each_workspace_until_that_is_deleted(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    staying, going = (put(tmp_path.resolve() / name / "file").parent for name in ("a", "b"))
    kept, dropped = (private_home(plan_for(folder), "bwrap") for folder in (staying, going))
    put(dropped / "modules/file").parent.chmod(0o500)
    (dropped / "link").symlink_to(staying)
    on_host(tmp_path, "rm -r b")
    assert prune_homes() == [going]
    assert not dropped.exists() and os.listdir(staying) == ["file"]
    assert kept == private_home(plan_for(staying), "bwrap") and kept.stat().st_mode & 0o777 == 0o700
