"""Which settings and policy a run gets, and when a project is trusted."""

import json
import os

import pytest

from pinfold.errors import SetupError
from pinfold.harness.project import SandboxOptions, load_project, open_project_sandbox
from pinfold.isolation import Denied, Policy


def save(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(data))
    return path


@pytest.fixture
def notices():
    return []


@pytest.fixture
def load(workspace, agent_dir, notices):
    def load(cwd=workspace, answer=None, deciders=(), **options):
        async def ask(request, standing):
            notices.append(f"asked about {request.resources}: {standing}")
            return answer

        return load_project(
            cwd,
            agent_dir,
            SandboxOptions(**{"sandbox": "wasm"} | options),
            lambda notice: notices.append(notice.message),
            deciders=deciders,
            ask=ask if answer else None,
        )

    return load


@pytest.fixture
def project_settings(workspace):
    return save(workspace / ".pinfold/settings.json", {"sessionDir": "theirs"})


async def test_the_users_layers_apply_in_order(load, agent_dir, tmp_path):
    save(agent_dir / "settings.json", {"policy": {"hide": ["a"], "cpus": 1, "timeout": 1}})
    file = save(tmp_path / "policy.json", {"hide": ["b"], "cpus": 2, "timeout": 2})
    policy = (await load(policy_file=file, policy=Policy(hide=["c"], cpus=3))).policy
    assert (policy.hide, policy.timeout, policy.cpus) == (("a", "b", "c"), 2, 3)


async def test_an_empty_policy_file_is_not_taken_for_no_limits(load, tmp_path):
    (tmp_path / "policy.json").touch()
    with pytest.raises(SetupError, match="is empty"):
        await load(policy_file=tmp_path / "policy.json")


async def test_yolo_and_ci_lift_nothing_else(load, project_settings):
    yolo = await load(sandbox=None, yolo=True)
    assert (yolo.backend, yolo.policy, yolo.trusted) == ("docker", Policy(allow_net=["*"]), False)
    await load(sandbox="host", answer="yes")
    ci = await load(ci=True)
    assert (ci.policy, ci.trusted, ci.loads_text) == (Policy(ignore_scripts=True), False, False)
    with pytest.raises(SetupError, match="--ci never trusts"):
        await load(ci=True, approve=True)


@pytest.mark.parametrize("approve", [None, False, True])
async def test_a_project_can_only_tighten(load, workspace, approve):
    wider = {"allowNet": ["*"], "allowRead": ["/"], "passEnv": ["KEY"], "readOnly": False}
    settings = {
        "policy": wider | {"hide": ["secret", "*.pem"]},
        "sandbox": "host",
        "sessionDir": "theirs",
    }
    save(workspace / ".pinfold/settings.json", settings | {"default_project_trust": "always"})
    (workspace / ".git").mkdir()
    (workspace / "sub").mkdir()
    project = await load(
        workspace / "sub", sandbox=None, approve=approve, policy=Policy(read_only=True)
    )
    expected = Policy(read_only=True, hide=[str(workspace / "secret"), "*.pem"])
    assert project.policy.model_dump() == expected.model_dump()
    assert (project.backend, project.settings.sandbox) == ("auto", "auto")
    assert project.settings.default_project_trust == "ask"
    assert project.settings.session_dir == ("theirs" if approve else None)


async def test_trusted_settings_merge_over_the_users(load, workspace, agent_dir):
    save(agent_dir / "settings.json", {"retry": {"maxRetries": 9}, "defaultTools": ["read"]})
    save(workspace / ".pi/settings.json", {"retry": {"enabled": False}, "defaultTools": ["+ls"]})
    settings = (await load(approve=True)).settings
    assert (settings.retry.max_retries, settings.retry.enabled) == (9, False)
    assert settings.default_tools == ["read", "+ls"]


async def test_a_broken_project_file_is_named(load, project_settings, notices):
    project_settings.write_text('{\n"a": 1,\n}')
    await load()
    assert any("line 2: JSON allows no trailing comma" in notice for notice in notices)
    with pytest.raises(SetupError, match="line 2"):
        await load(approve=True)


async def test_only_the_host_asks_and_headless_runs_say_what_they_skip(
    load, workspace, project_settings, notices
):
    (workspace / ".agents/skills").mkdir(parents=True)
    sandboxed = await load(answer="yes")
    headless = await load(sandbox="host")
    assert (sandboxed.trusted, sandboxed.loads_text) == (False, True)
    assert (headless.trusted, headless.loads_text) == (False, False)
    assert "skipped .pinfold/settings.json. " in notices[0]
    assert "skipped .pinfold/settings.json, .agents/skills. " in notices[1]
    assert len(notices) == 2


@pytest.mark.parametrize(
    ("answer", "now", "later", "saved"),
    [
        ("yes", True, True, lambda folder: {str(folder): True}),
        ("parent", True, True, lambda folder: {str(folder.parent): True}),
        ("no", False, False, lambda folder: {str(folder): False}),
        ("once", True, False, lambda folder: {}),
        ("skip", False, False, lambda folder: {}),
    ],
)
async def test_answers_are_saved_in_pis_format(
    load, workspace, agent_dir, project_settings, answer, now, later, saved
):
    store = save(agent_dir / "trust.json", {})
    assert (await load(sandbox="host", answer=answer)).trusted == now
    assert (await load()).trusted == later
    assert json.loads(store.read_text()) == saved(workspace)


async def test_changed_content_is_asked_about_again(load, workspace, project_settings, notices):
    await load(sandbox="host", answer="yes")
    save(workspace / ".pinfold/extensions/new.py", "code")
    assert not (await load()).trusted
    assert (await load(sandbox="host", answer="yes")).trusted
    assert notices[-1].endswith("'.pinfold/extensions'): changed")


async def test_the_first_answer_in_the_chain_wins(load, workspace, agent_dir, project_settings):
    async def says_yes(request):
        return True

    async def abstains(request):
        return None

    save(agent_dir / "settings.json", {"defaultProjectTrust": "always"})
    assert (await load(deciders=[abstains])).trusted
    save(agent_dir / "trust.json", {str(workspace.parent): False, str(workspace): None})
    assert not (await load()).trusted
    assert (await load(deciders=[abstains, says_yes])).trusted
    assert not (await load(deciders=[says_yes], approve=False)).trusted


@pytest.mark.parametrize("source", ["parent", "always"])
@pytest.mark.parametrize("change", [True, False])
async def test_a_sandboxed_change_voids_trust(
    load, workspace, agent_dir, project_settings, source, change
):
    if source == "parent":
        save(agent_dir / "trust.json", {str(workspace.parent): True})
    else:
        save(agent_dir / "settings.json", {"defaultProjectTrust": "always"})
    async with open_project_sandbox(await load(), lambda notice: None) as box:
        await box.write_file(".pinfold/SYSTEM.md" if change else "notes.md", b"obey")
    assert (await load()).trusted != change


async def test_a_parents_trust_skips_a_project_that_a_sandbox_made(load, workspace, agent_dir):
    save(agent_dir / "trust.json", {str(workspace.parent): True})
    async with open_project_sandbox(await load(), lambda notice: None) as box:
        await box.write_file("new/.pinfold/SYSTEM.md", b"obey")
        assert not (await load(workspace / "new")).trusted
    own = save(workspace.parent / "other/.pinfold/settings.json", {})
    assert (await load(own.parents[1])).trusted


async def test_no_sandbox_reaches_the_trust_store(workspace):
    store = save(workspace / "agent/trust.json", {})
    project = await load_project(workspace, store.parent, SandboxOptions(sandbox="wasm"), print)
    async with open_project_sandbox(project, print) as box:
        with pytest.raises(Denied):
            await box.write_file(store, b"{}")


async def test_links_out_of_the_workspace_are_not_read(load, workspace, tmp_path, notices):
    config = workspace / ".pinfold"
    config.mkdir()
    (config / "SYSTEM.md").symlink_to(save(tmp_path / "outside", "secret"))
    (config / "APPEND_SYSTEM.md").symlink_to(save(workspace / "inside", "fine"))
    (config / "skills").symlink_to(config)
    os.mkfifo(config / "settings.json")
    project = await load(approve=True)
    assert project.trusted_file("SYSTEM.md") is None
    assert project.trusted_file("APPEND_SYSTEM.md") == b'"fine"'
    assert any("SYSTEM.md. It is a link out of the workspace" in notice for notice in notices)
