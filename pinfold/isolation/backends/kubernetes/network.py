"""Whether a pod will be cut off. A policy must say so, and a try from inside must agree.

Neither is enough alone: a cluster takes policies that its network plugin does not enforce, and a
firewall may block the one address that is tried and leave the rest open.
"""

from collections.abc import Mapping

from pinfold.isolation.backends.kubernetes.kubectl import Json
from pinfold.isolation.errors import SandboxUnavailable


def open_network(cause: str, fix: str) -> SandboxUnavailable:
    return SandboxUnavailable(
        f"The pod is not cut off from the network: {cause}. {fix} To accept that commands reach "
        "all that a pod can, whatever --allow-net says, pass --allow-open-network."
    )


def require_denial(policies: list[Json], labels: Mapping[str, str]) -> None:
    """Policies add up, so one that allows traffic undoes one that denies it."""
    ours = [policy for policy in policies if _selects(policy["spec"].get("podSelector"), labels)]
    for direction in ("Egress", "Ingress"):
        ruling = [policy for policy in ours if direction in policy["spec"]["policyTypes"]]
        if not ruling:
            cause = f"no NetworkPolicy in its namespace denies its {direction.lower()}"
            raise open_network(cause, "Apply examples/kubernetes/network-policy.yaml there.")
        for policy in ruling:
            if policy["spec"].get(direction.lower()):
                cause = f"the NetworkPolicy {policy['metadata']['name']} allows {direction.lower()}"
                raise open_network(cause, "Give sandboxes a namespace of their own.")


def _selects(selector: Json | None, labels: Mapping[str, str]) -> bool:
    def holds(term: Json) -> bool:
        value = labels.get(term["key"])
        is_met = value in term["values"] if term.get("values") else value is not None
        return is_met == (term["operator"] in ("In", "Exists"))

    selector = selector or {}
    matches = selector.get("matchLabels", {}).items() <= labels.items()
    return bool(matches) and all(map(holds, selector.get("matchExpressions", ())))
