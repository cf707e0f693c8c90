"""One sandbox's life in a cluster: a Job, a stream to its courier and one to its worker."""

import asyncio
import json
import os
import shutil
import socket
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import replace

from pinfold.isolation.backends import containers
from pinfold.isolation.backends.base import Backend, Started
from pinfold.isolation.backends.kubernetes import manifest, pods
from pinfold.isolation.backends.kubernetes.kubectl import Kubectl
from pinfold.isolation.backends.kubernetes.network import open_network, require_denial
from pinfold.isolation.backends.local import find_program, refuse_limits
from pinfold.isolation.bootstrap import WORKER_ARGUMENTS
from pinfold.isolation.companion import Companion
from pinfold.isolation.errors import SandboxUnavailable
from pinfold.isolation.mirror.companion import Mirrors
from pinfold.isolation.mirror.exchange import PATIENCE, Exchange
from pinfold.isolation.mirror.layout import Layout, refuse_writes_elsewhere
from pinfold.isolation.plan import Plan

_MAX_GREETING = 2**20


class KubernetesBackend(Backend):
    name = "kubernetes"
    takes_copy = is_remote = True

    def __init__(
        self, *, context: str | None = None, namespace: str | None = None, patience: int = PATIENCE
    ) -> None:
        """A pod waits `patience` seconds for a silent client, and we as long for a free node."""
        self._context = context or os.environ.get("PINFOLD_KUBE_CONTEXT")
        self._namespace = namespace or os.environ.get("PINFOLD_KUBE_NAMESPACE")
        self._patience = patience
        self._mirrors = Mirrors()
        self._listeners: list[str] = []
        self.jobs: list[str] = []
        """The names of the Jobs that it has made."""

    def companions(self, plan: Plan) -> list[Companion]:
        return [self._mirrors.add(plan, "A pod")]

    async def check(self, plan: Plan) -> None:
        refuse_limits(plan, self.name, "processes")
        refuse_writes_elsewhere(plan)
        kubectl = self._kubectl(plan)
        # It has just answered us, so if the pod gets no answer there, something blocks the way.
        about = json.loads(await kubectl.run("get", "--raw=/api", "--request-timeout=15s"))
        if not plan.policy.allow_open_network:
            require_denial(await kubectl.get("networkpolicies"), manifest.LABELS)
            addresses = about.get("serverAddressByClientCIDRs") or ()
            self._listeners = [entry["serverAddress"] for entry in addresses]
            if not self._listeners:
                raise open_network("the API server gives no address to try", "Ask why not.")

    async def has_survivors(self, plan: Plan) -> bool:
        kubectl = self._kubectl(plan)
        return any([await kubectl.get("pods", pods.selector(job)) for job in self.jobs])

    @asynccontextmanager
    async def start(self, plan: Plan) -> AsyncIterator[Started]:
        kubectl, mirror = self._kubectl(plan), self._mirrors.of(plan)
        job = f"pinfold-{os.urandom(6).hex()}"
        texts = {**manifest.ACCOUNT.files(), manifest.PULSE_INSIDE: ""}
        layout = Layout(plan, manifest.ACCOUNT, texts)
        listeners = [] if plan.policy.allow_open_network else self._listeners
        wanted = manifest.Manifest(job, plan, layout, listeners, self._patience)
        self.jobs.append(job)
        async with AsyncExitStack() as stack:
            stack.push_async_callback(_delete, kubectl, job)
            await kubectl.run("create", "--validate=false", "--filename=-", given=wanted.job())
            pod = await pods.running_pod(kubectl, job, self._patience, plan.notify)
            await _extend(kubectl, job)

            bare_python = [containers.PYTHON, *WORKER_ARGUMENTS]
            courier = await stack.enter_async_context(kubectl.exec(pod, "courier", bare_python))
            exchange = Exchange(
                plan,
                layout,
                courier.connection,
                patience=self._patience,
                pulse_file=manifest.PULSE_FILE,
            )
            greeting = manifest.in_pod("greet", *containers.worker_command())
            try:
                await stack.enter_async_context(mirror.through(exchange))
            except ConnectionError:
                raise _not_entered(await courier.last_words()) from None
            worker = await stack.enter_async_context(kubectl.exec(pod, "sandbox", greeting))

            async def last_words() -> str:
                said = await worker.last_words()
                cause = await pods.cause_of_end(kubectl, job) or _of_worker(said, plan)
                return await mirror.with_losses(cause)

            variables = await _variables_of_image(worker.connection)
            if variables is None:
                raise _not_entered(await worker.last_words())
            yield replace(
                worker,
                last_words=last_words,
                private=(*manifest.TEMPORARY, "/dev/shm", containers.HOME),
                environment=containers.environment(variables, manifest.ACCOUNT),
            )

    async def prune(self) -> list[str]:
        """Delete finished Jobs, and return a line for each."""
        return await pods.prune(Kubectl(shutil.which("kubectl"), self._context, self._namespace))

    def _kubectl(self, plan: Plan) -> Kubectl:
        return Kubectl(find_program("kubectl", plan), self._context, self._namespace)


async def _extend(kubectl: Kubectl, job: str) -> None:
    patch = json.dumps({"spec": {"activeDeadlineSeconds": manifest.LIFE_SECONDS}})
    await kubectl.run("patch", "job", job, "--type=merge", f"--patch={patch}")


async def _delete(kubectl: Kubectl, job: str) -> None:
    # If the cluster fails us here, the pod ends by itself.
    with suppress(SandboxUnavailable):
        await kubectl.run("delete", "jobs,pods", pods.selector(job), "--request-timeout=15s")


async def _variables_of_image(connection: socket.socket) -> dict[str, str] | None:
    connection.setblocking(False)
    line = b""
    with suppress(OSError, ValueError, RecursionError):
        async with asyncio.timeout(PATIENCE):
            while not line.endswith(b"\n") and len(line) < _MAX_GREETING:
                if not (data := await asyncio.get_running_loop().sock_recv(connection, 65536)):
                    break
                line += data
        if isinstance(variables := json.loads(line), dict):
            return {
                name: value for name, value in variables.items() if value and isinstance(value, str)
            }
    return None


def _of_worker(said: str, plan: Plan) -> str:
    """`init.py` has its say through kubectl, which itself ends well."""
    report = said.removeprefix("its worker ended with code 0 (")
    if report == said:
        return said
    return containers.cause_of_end(f"\n{report[:-1]}".encode(), manifest.memory_of(plan))


def _not_entered(said: str) -> SandboxUnavailable:
    return SandboxUnavailable(
        f"`kubectl exec` into the pod failed: {said}\n"
        "It needs the rights to pods/exec in examples/kubernetes/rbac.yaml."
    )
