"""Decides, before anything runs, which backend, policy and settings a run has."""

import os
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pinfold import jsonfile
from pinfold.errors import SetupError
from pinfold.harness.checkpoints import Checkpoints
from pinfold.harness.hosts import saved_hosts
from pinfold.harness.resources import Resources, read_resources
from pinfold.harness.settings import Settings, user_settings, with_project
from pinfold.harness.trust import AskTrust, trust_chain
from pinfold.isolation import (
    Backend,
    Notice,
    Policy,
    Sandbox,
    Uplink,
    find_workspace,
    open_sandbox,
)
from pinfold.isolation.backends.host import HostBackend
from pinfold.isolation.hiding import anchored
from pinfold.isolation.layers import limited, readable_under, stacked, taken_away
from pinfold.isolation.plan import Notify
from pinfold.isolation.trust import TrustDecider, TrustStore, decide_trust

if TYPE_CHECKING:
    from pinfold.isolation.checkpoints.copies import CopyRequest


@dataclass(frozen=True)
class SandboxOptions:
    """What the user asked for on this run, by flags or through the SDK."""

    sandbox: str | Backend | None = None
    image: str | None = None
    runtime: str | None = None
    policy_file: Path | None = None
    policy: Policy = field(default_factory=Policy)
    yolo: bool = False
    ci: bool = False
    approve: bool | None = None
    uplink: Uplink | None = None
    """Given where a person can be asked about a host that the policy does not allow."""
    copy: bool = False


@dataclass(frozen=True)
class Project:
    cwd: Path
    workspace: Path
    agent_dir: Path
    options: SandboxOptions
    backend: str | Backend
    settings: Settings
    policy: Policy
    resources: Resources
    trusted: bool
    """Its code, settings and system prompt files may load."""
    loads_text: bool
    """Its skills and templates may load. Context files always do."""
    limit: Policy
    """The project's own policy, which only takes away."""

    def trusted_file(self, name: str) -> bytes | None:
        """A file of `.pinfold/`, as it was when the project was trusted."""
        return self.resources.files.get(self.resources.config / name) if self.trusted else None

    def own_setting(self, key: str) -> Any:
        """A trusted project's value alone, for a list of paths that must not be the user's."""
        content = self.trusted_file("settings.json") or b""
        return jsonfile.parse(content, self.resources.config / "settings.json").get(key)


async def load_project(
    cwd: Path,
    agent_dir: Path,
    options: SandboxOptions,
    notify: Notify,
    *,
    deciders: Sequence[TrustDecider] = (),
    ask: AskTrust | None = None,
    earlier: Project | None = None,
) -> Project:
    """Give `ask` if a person is at the terminal. It is used only on the `host` backend.

    On a reload, give the `earlier` project: `ask` then serves any backend, and a blanket yes
    does not cover what the sandbox may have written since.
    """
    if options.ci and options.approve:
        raise SetupError("--ci never trusts the project. Drop either --ci or --approve.")
    cwd = cwd.resolve()
    workspace = find_workspace(cwd)
    settings = user_settings(agent_dir)
    backend = options.sandbox or ("docker" if options.yolo else settings.sandbox)
    on_host = backend == "host" if isinstance(backend, str) else not backend.confines
    if options.ci and backend == "host" and (user := os.environ.get("PINFOLD_HOST_USER")):
        backend = _host_as(user, agent_dir)
    resources = read_resources(workspace, cwd, agent_dir)

    answer = False if options.ci else options.approve
    if resources.present:
        default = settings.default_project_trust
        is_as_trusted = earlier and earlier.trusted and earlier.resources.files == resources.files
        if earlier and not (on_host or is_as_trusted):
            TrustStore(agent_dir).expose([workspace])
            answer = None if answer else answer
            default = "ask" if default == "always" else default
        may_ask = on_host or (earlier and resources.powerful)
        chain = trust_chain(
            TrustStore(agent_dir),
            flag=answer,
            deciders=deciders,
            default=default,
            ask=ask if may_ask and not options.yolo else None,
        )
        answer = await decide_trust(chain, resources.request)
    trusted = answer is True
    loads_text = trusted or (answer is None and not on_host)
    _report_skipped(resources, trusted, loads_text, options, notify)

    own_settings, limit = _project_settings(resources, trusted, notify)
    policy = _layered_policy(settings.policy, options)
    if not on_host and (hosts := saved_hosts(agent_dir, workspace)):
        policy = stacked(policy, Policy(allow_net=hosts))
    if limit.model_fields_set:
        asked, policy = policy, limited(policy, limit, cwd)
        if lost := taken_away(asked, policy):
            notify(Notice("warning", f"The project's policy takes away: {', '.join(lost)}."))
    if trusted and own_settings:
        settings = with_project(settings, own_settings, resources.config / "settings.json")
    return Project(
        cwd,
        workspace,
        agent_dir,
        options,
        backend,
        settings,
        policy,
        resources,
        trusted,
        loads_text,
        limit,
    )


@asynccontextmanager
async def open_project_sandbox(
    project: Project,
    notify: Notify,
    checkpoints: Checkpoints | None = None,
    *,
    resume_copy: str | None = None,
    fork_copy: bool = False,
    skill_files: Sequence[str] = (),
) -> AsyncIterator[Sandbox]:
    """Check the backend and start its worker in the background. Its changes are recorded."""
    options, settings = project.options, project.settings
    checkpoints = checkpoints or Checkpoints(project, notify)

    def which_copy() -> "CopyRequest":
        from pinfold.isolation.checkpoints.copies import CopyRequest

        return CopyRequest(checkpoints.label, resume_copy, fork_copy, settings.checkpoints.limits)

    in_container = project.backend in ("docker", "kubernetes")
    opening = open_sandbox(
        project.backend,
        workspace=project.workspace,
        cwd=project.cwd,
        policy=project.policy,
        image=options.image or (settings.image if in_container else None),
        runtime=options.runtime or (settings.runtime if in_container else None),
        agent_dir=project.agent_dir,
        also_read=readable_under(project.limit, skill_files, project.cwd),
        notify=notify,
        uplink=options.uplink,
        wait=False,
        copy=options.copy or resume_copy is not None,
        which_copy=which_copy,
        checkpoint=checkpoints.before_change if settings.checkpoints.enabled else None,
    )
    async with AsyncExitStack() as stack:
        # The last state is recorded once nothing in the sandbox can change it any more.
        stack.push_async_callback(checkpoints.close)
        checkpoints.sandbox = sandbox = await stack.enter_async_context(opening)
        if options.ci and project.backend == "auto" and not sandbox.backend.runs_commands:
            raise SetupError(
                "--ci found no sandbox with a shell; `pinfold doctor` says why. "
                "To run without a shell, name it: --sandbox wasm."
            )
        if not sandbox.backend.confines:
            yield sandbox
            return
        store = TrustStore(project.agent_dir)
        store.expose(path for path, access in sandbox.plan.paths.items() if access == "write")
        try:
            yield sandbox
        finally:
            _void_if_changed(project, store, notify)


def _host_as(user: str, agent_dir: Path) -> Backend:
    if any(argument.partition("=")[0] == "--api-key" for argument in sys.argv):
        raise SetupError(
            "Commands can read Pinfold's command line, so --api-key would give them the key. "
            "Put it in the provider's variable, or in auth.json."
        )
    return HostBackend(user, secrets=[agent_dir / "auth.json", agent_dir / "models.json"])


def _layered_policy(from_settings: Policy, options: SandboxOptions) -> Policy:
    layers = [from_settings]
    if options.policy_file:
        layers.append(jsonfile.load(Policy, options.policy_file, required=True))
    if options.yolo:
        layers.append(Policy(allow_net=("*",)))
    layers.append(options.policy)
    if options.ci:
        layers.append(Policy(ignore_scripts=True))
    return stacked(*layers)


def _project_settings(
    resources: Resources, trusted: bool, notify: Notify
) -> tuple[jsonfile.Json, Policy]:
    """The project's settings, and its policy, which needs no trust since it can only tighten."""
    source = resources.config / "settings.json"
    try:
        settings = jsonfile.parse(resources.files.get(source, b""), source)
        limit = jsonfile.validate(Policy, settings.get("policy", {}), source, at="policy")
    except SetupError as error:
        if trusted:
            raise
        notify(Notice("warning", f"The project's policy is not applied. {error}"))
        return {}, Policy()
    if limit.hide:
        hidden = tuple(anchored(entry, resources.folder) for entry in limit.hide)
        limit = limit.model_copy(update={"hide": hidden})
    return settings, limit


def _report_skipped(
    resources: Resources, trusted: bool, loads_text: bool, options: SandboxOptions, notify: Notify
) -> None:
    if trusted:
        for path, reason in list(resources.unread.items())[:5]:
            notify(Notice("warning", f"Skipped {path}. {reason}."))
    elif skipped := resources.powerful if loads_text else resources.names:
        advice = "To load them, review them and run `pinfold trust`."
        if options.ci or options.approve is False:
            advice = f"{'--ci' if options.ci else '--no-approve'} loads only its context files."
        notify(Notice("warning", f"Untrusted project: skipped {', '.join(skipped)}. {advice}"))


def _void_if_changed(project: Project, store: TrustStore, notify: Notify) -> None:
    now = read_resources(project.workspace, project.cwd, project.agent_dir)
    if now.files and now.files != project.resources.files:
        store.expose([project.workspace])  # A folder above it may have been trusted meanwhile.
        if store.standing(now.request) == "trusted":
            return  # A person has trusted it as it is now, for a reload.
        store.void(now.folder)
        names = ", ".join(now.names)
        message = (
            f"The run changed the project's own configuration ({names}), "
            "so it is not trusted until you review it and run `pinfold trust`."
        )
        notify(Notice("warning", message))
