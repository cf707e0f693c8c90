"""Network hosts that a person has allowed for a project. They are kept in the agent folder."""

from pathlib import Path

from pinfold import jsonfile
from pinfold.errors import SetupError
from pinfold.isolation import Policy
from pinfold.isolation.ceiling import read_ceiling
from pinfold.isolation.layers import limited

FILE = "hosts.json"
"""From a workspace's path to a list of rules, as `--allow-net` takes them."""


def saved_hosts(agent_dir: Path, workspace: Path) -> tuple[str, ...]:
    if not (hosts := jsonfile.read(agent_dir / FILE).get(str(workspace))):
        return ()
    return jsonfile.validate(
        Policy, {"allowNet": hosts}, agent_dir / FILE, str(workspace)
    ).allow_net


def save_host(agent_dir: Path, workspace: Path, host: str) -> None:
    with jsonfile.edit(agent_dir / FILE) as saved:
        saved[str(workspace)] = sorted({*saved_hosts(agent_dir, workspace), host})


def forget_host(agent_dir: Path, workspace: Path, host: str) -> None:
    with jsonfile.edit(agent_dir / FILE) as saved:
        if host not in (hosts := saved_hosts(agent_dir, workspace)):
            raise SetupError(
                f"{host} is not saved for this project: {', '.join(hosts) or 'none is'}."
            )
        saved[str(workspace)] = [other for other in hosts if other != host]


def may_allow(host: str, projects_limit: Policy, cwd: Path) -> bool:
    """Whether the project's own policy and the administrator's leave this host to the user."""
    wanted = Policy(allow_net=(host,))
    limits = filter(None, (projects_limit, read_ceiling()))
    return all(host in limited(wanted, limit, cwd).allow_net for limit in limits)
