"""The Job that a sandbox is. Unlike a bare pod, a Job is deleted by the cluster when it ends."""

import os
from dataclasses import dataclass
from pathlib import Path

from pinfold.isolation.backends.containers import BLANKED, MOUNT_POINT, PYTHON, Account
from pinfold.isolation.backends.docker.images import RUNTIME, SANDBOX, Recipe
from pinfold.isolation.backends.kubernetes.kubectl import Json
from pinfold.isolation.mirror.layout import VOLUME, Layout
from pinfold.isolation.plan import Plan
from pinfold.isolation.policy import DEFAULT_MEMORY

LABELS = {"app.kubernetes.io/name": "pinfold-sandbox"}
NAME_LABEL = "app.kubernetes.io/instance"
ACCOUNT = Account(1000, 1000)
TEMPORARY = ("/tmp", "/var/tmp")
PULSE_INSIDE = "/.pinfold-pulse"
PULSE_FILE = f"{VOLUME}/texts{PULSE_INSIDE}"
START_SECONDS = 600
"""A Job's first deadline. Only a client that has connected puts it off."""
LIFE_SECONDS = 24 * 3600

_DEFAULT_CPUS = 4
_DISK = "40Gi"
# The cluster sets these whatever a pod asks for, unless the pod has values of its own.
_SERVICE_VARIABLES = [
    *(f"KUBERNETES_SERVICE_{part}" for part in ("HOST", "PORT", "PORT_HTTPS")),
    *(f"KUBERNETES_PORT_443_TCP{part}" for part in ("", "_PROTO", "_PORT", "_ADDR")),
    "KUBERNETES_PORT",
]


def in_pod(role: str, *arguments: str) -> list[str]:
    script = Path(__file__).with_name("inside.py").read_text(encoding="utf-8")
    return [PYTHON, "-I", "-S", "-X", "utf8", "-c", script, role, *arguments]


def memory_of(plan: Plan) -> int:
    return int(plan.policy.memory or DEFAULT_MEMORY)


@dataclass(frozen=True)
class Manifest:
    name: str
    plan: Plan
    layout: Layout
    listeners: list[str]
    """Addresses that the pod must fail to reach."""
    patience: int

    def job(self) -> Json:
        labels = {**LABELS, NAME_LABEL: self.name}
        return {
            "apiVersion": "batch/v1",
            "kind": "Job",
            "metadata": {"name": self.name, "labels": labels},
            "spec": {
                "backoffLimit": 0,
                "activeDeadlineSeconds": START_SECONDS,
                # Time enough to ask why it ended.
                "ttlSecondsAfterFinished": 5,
                "template": {"metadata": {"labels": labels}, "spec": self._pod()},
            },
        }

    def _pod(self) -> Json:
        volumes = ["runtime", "mirror", *(f"temporary{n}" for n in range(len(TEMPORARY)))]
        mirror = {"name": "mirror", "mountPath": VOLUME}
        gate = [*self.layout.preparing(), *in_pod("gate", *self.listeners)]
        filling = [mirror, {"name": "runtime", "mountPath": "/volume"}]
        keeping = in_pod("keep", PULSE_FILE, str(self.patience))
        return {
            "restartPolicy": "Never",
            "terminationGracePeriodSeconds": 1,
            "automountServiceAccountToken": False,
            "enableServiceLinks": False,
            "hostname": "pinfold",
            "nodeSelector": {"kubernetes.io/os": "linux"},
            **({"runtimeClassName": self.plan.runtime} if self.plan.runtime else {}),
            "securityContext": {
                "runAsNonRoot": True,
                "runAsUser": ACCOUNT.uid,
                "runAsGroup": ACCOUNT.gid,
                "seccompProfile": {"type": "RuntimeDefault"},
            },
            "volumes": [{"name": name, "emptyDir": {}} for name in volumes],
            "initContainers": [_container("gate", _own_image(RUNTIME), gate, filling)],
            "containers": [
                self._sandbox(),
                _container("courier", _own_image(RUNTIME), keeping, [mirror]),
            ],
        }

    def _sandbox(self) -> Json:
        mounts = {
            MOUNT_POINT: {"name": "runtime", "readOnly": True},
            **{path: {"name": f"temporary{n}"} for n, path in enumerate(TEMPORARY)},
            **{
                part.inside: {"name": "mirror", "subPath": part.stored, "readOnly": part.read_only}
                for part in self.layout.parts
            },
        }
        named = {"image": self.plan.image, "imagePullPolicy": "IfNotPresent"}
        container = _container(
            "sandbox",
            named if self.plan.image else _own_image(SANDBOX),
            in_pod("keep", PULSE_INSIDE, str(self.patience)),
            [{"mountPath": path, **mount} for path, mount in mounts.items()],
            memory=memory_of(self.plan),
            cpus=self.plan.policy.cpus or _DEFAULT_CPUS,
        )
        blanked = (*BLANKED, *_SERVICE_VARIABLES)
        return container | {"env": [{"name": name, "value": ""} for name in blanked]}


def _own_image(recipe: Recipe) -> Json:
    if registry := os.environ.get("PINFOLD_IMAGE_REGISTRY"):
        return {"image": f"{registry.rstrip('/')}/{recipe.tag}", "imagePullPolicy": "IfNotPresent"}
    # A bare name would be looked up in a public registry, where it is not ours.
    return {"image": recipe.tag, "imagePullPolicy": "Never"}


def _container(
    name: str,
    image: Json,
    command: list[str],
    mounts: list[Json],
    *,
    memory: int = 2**30,
    cpus: float = 1,
) -> Json:
    millicores = max(1, round(cpus * 1000))
    return {
        "name": name,
        **image,
        # The cluster would take `$(NAME)` in a path for a variable.
        "command": [argument.replace("$", "$$") for argument in command],
        "workingDir": "/",
        "volumeMounts": mounts,
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "resources": {
            "requests": {
                "memory": str(min(memory, 128 * 2**20)),
                "cpu": f"{min(millicores, 25)}m",
                "ephemeral-storage": "128Mi",
            },
            "limits": {"memory": str(memory), "cpu": f"{millicores}m", "ephemeral-storage": _DISK},
        },
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        },
    }
