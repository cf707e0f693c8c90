"""`/sandbox` and `/trust`: what commands may touch, and what of the project may load."""

from typing import TYPE_CHECKING

from pinfold.cli.tui.commands.general import reload
from pinfold.cli.tui.parts.blocks import Facts
from pinfold.cli.tui.permissions import ask_trust
from pinfold.cli.tui.status import tidy
from pinfold.errors import SetupError
from pinfold.harness.hosts import forget_host, saved_hosts
from pinfold.harness.resources import read_resources
from pinfold.isolation.plan import listing
from pinfold.isolation.trust import TrustStore

if TYPE_CHECKING:
    from pinfold.cli.tui.app import App


async def sandbox(app: "App", argument: str) -> None:
    project, uplink = app.agent.project, app.uplink
    match argument.split():
        case []:
            app.display.add(Facts("Sandbox", [row for row in _facts(app) if row[1]]))
        case ["ask"]:
            uplink.refused, uplink.is_silenced = set(), False
            app.display.note("Hosts that you refused will be asked about again.")
        case ["forget", host]:
            forget_host(project.agent_dir, project.workspace, host)
            app.display.note(f"Forgot {host}. It is blocked from the next start on.", "success")
        case _:
            raise SetupError("Use /sandbox, /sandbox ask or /sandbox forget HOST.")


async def trust(app: "App", _: str) -> None:
    project = app.agent.project
    request = read_resources(project.workspace, project.cwd, project.agent_dir).request
    if not request.resources:
        app.display.note("This project has nothing to load, and so needs no trust.")
        return
    store = TrustStore(project.agent_dir)
    answer = await ask_trust(app.display, request, store.standing(request), once=False)
    if answer != "skip":
        store.save(request, answer != "no", parent=answer == "parent")
        await reload(app, "")


def _facts(app: "App") -> list[tuple[str, str]]:
    box, project, uplink = app.agent.sandbox, app.agent.project, app.uplink
    plan, policy, backend = box.plan, box.policy, box.backend
    extensions = app.agent.extensions
    outside = [source.name for source in extensions.registry.sources]
    outside += [name for names in extensions.outside.values() for name in names]
    loaded = ("Project", "trusted" if project.trusted else "not trusted; /trust decides")
    common = [loaded if project.resources.present else ("", ""), ("Outside it", ", ".join(outside))]
    if not backend.confines:
        danger = "none. Commands can touch every file and host that you can."
        return [("Backend", backend.name), ("Boundary", danger), *common]

    def paths(access: str) -> str:
        found = [path for path, given in plan.paths.items() if given == access]
        inside = [path for path in found if plan.workspace in path.parents and path.exists()]
        return listing(inside, plan.workspace, 6)

    saved = saved_hosts(project.agent_dir, project.workspace)
    hosts = dict.fromkeys([*policy.allow_net, *uplink.allowed])
    network = ", ".join(f"{host}{' (saved)' * (host in saved)}" for host in hosts)
    writable = [tidy(path) for path, access in plan.paths.items() if access == "write"]
    refused = "all others" if uplink.is_silenced else ", ".join(sorted(map(str, uplink.refused)))
    limits = {
        "memory": policy.memory and policy.memory.human_readable(),
        "cores": policy.cpus,
        "processes": policy.processes,
        "seconds a command": policy.timeout,
    }
    readable = [tidy(plan.workspace)] * policy.read_only + [*policy.allow_read]
    readable += ["the system and its toolchains"] * backend.runs_commands
    return [
        ("Backend", backend.name + (f", {plan.image}" if plan.image else "")),
        ("Shell", "" if backend.runs_commands else "none"),
        ("Copy", f"{box.copy.id}; `pinfold apply` takes its changes over" if box.copy else ""),
        ("Writes", ", ".join(writable) or "nothing of yours"),
        ("Reads", ", ".join(readable)),
        ("Protects", paths("read")),
        ("Hides", ", ".join(filter(None, [paths("hide"), "the rest of your home"]))),
        ("Network", network or "none"),
        ("Refused", refused and f"{refused} (to be asked again: /sandbox ask)"),
        ("Published", ", ".join(policy.publish)),
        ("Variables", ", ".join(policy.pass_env)),
        ("Installs", "run no scripts" if policy.ignore_scripts else ""),
        ("Limits", ", ".join(f"{value} {name}" for name, value in limits.items() if value)),
        *common,
    ]
