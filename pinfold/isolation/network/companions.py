"""What the network policy needs beside each kind of backend."""

from pinfold.isolation.backends.base import Backend
from pinfold.isolation.companion import Companion
from pinfold.isolation.errors import SandboxUnavailable
from pinfold.isolation.network.egress import Egress
from pinfold.isolation.network.publish import Publisher
from pinfold.isolation.network.rules import Rule, parse_publish, parse_rule
from pinfold.isolation.network.uplink import Uplink
from pinfold.isolation.plan import Plan


def network_companions(backend: Backend, plan: Plan, uplink: Uplink | None) -> list[Companion]:
    """Raises `SandboxUnavailable` if the policy cannot be kept. Published ports are bound here."""
    if not backend.runs_commands:
        return []
    rules = [parse_rule(text) for text in plan.policy.allow_net]
    ports = dict.fromkeys(map(parse_publish, plan.policy.publish))
    if not backend.confines:
        if rules and Rule("*") not in rules:
            raise SandboxUnavailable(
                f"The {backend.name} backend cannot enforce the policy's allow-net: its commands "
                "reach every host. Choose another with --sandbox, or drop that setting."
            )
        # A command's port is already the host's.
        return [Publisher((outer, inner) for outer, inner in ports if outer != inner)]
    for _, port in ports:
        if any(rule.loopback_addresses and rule.port == port for rule in rules):
            raise SandboxUnavailable(
                f"In the sandbox, port {port} cannot both lead to the host (--allow-net) and be "
                "a server's own (--publish). Drop one, or give the server another port."
            )
    return [Egress(plan, uplink), Publisher(ports)]
