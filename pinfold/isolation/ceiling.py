"""The administrator's policy, which no setting, flag or argument loosens."""

from pathlib import Path

from pinfold import jsonfile
from pinfold.errors import SetupError
from pinfold.isolation.backends.base import Backend
from pinfold.isolation.errors import SandboxUnavailable
from pinfold.isolation.layers import limited, taken_away
from pinfold.isolation.plan import Notice, Notify
from pinfold.isolation.policy import Policy

CEILING = Path("/etc/pinfold/policy.json")


def read_ceiling() -> Policy | None:
    """A ceiling that cannot be read stops every sandbox, since it might forbid this one."""
    try:
        data = jsonfile.read(CEILING)
        return jsonfile.validate(Policy, data, CEILING) if data else None
    except SetupError as error:
        raise SandboxUnavailable(f"{error} Ask your administrator to mend it.") from None


def under_ceiling(policy: Policy, ceiling: Policy, cwd: Path, notify: Notify) -> Policy:
    capped = limited(policy, ceiling, cwd)
    if lost := taken_away(policy, capped):
        notify(Notice("warning", f"{CEILING} does not allow all of: {', '.join(lost)}."))
    return capped


def require_boundary(ceiling: Policy, backend: Backend) -> None:
    """With no boundary, an empty list of grants would grant everything."""
    bounds = ceiling.model_fields_set & {"allow_read", "allow_write", "allow_net", "pass_env"}
    if bounds and not backend.confines:
        raise SandboxUnavailable(
            f"{CEILING} limits what commands can reach, which the {backend.name} backend cannot "
            "enforce. Choose another with --sandbox."
        )
