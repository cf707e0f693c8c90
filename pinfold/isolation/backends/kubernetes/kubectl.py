"""Runs the user's `kubectl`, which knows every way to log in, and explains its failures."""

import asyncio
import json
import os
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from typing import Any

from pinfold.isolation.backends.base import Started
from pinfold.isolation.backends.containers import RIPGREP
from pinfold.isolation.backends.local import child_worker
from pinfold.isolation.errors import SandboxUnavailable

Json = dict[str, Any]

_TIMEOUT = 60
_ADVICE = {
    "provide credentials": "Log in to the cluster again.",
    "unauthorized": "Log in to the cluster again.",
    "forbidden": "Ask for the role in examples/kubernetes/rbac.yaml, or name a namespace where "
    "you have it in PINFOLD_KUBE_NAMESPACE.",
    "namespaces ": "Create the namespace, or name another in PINFOLD_KUBE_NAMESPACE.",
    "is invalid": "The cluster does not take a path or a setting of this sandbox.",
}
_NO_CLUSTER = "Check KUBECONFIG and the context with `kubectl cluster-info`."


class Kubectl:
    def __init__(self, program: str | None, context: str | None, namespace: str | None) -> None:
        if program is None:
            raise SandboxUnavailable(
                "The kubernetes backend needs kubectl, which is not on PATH. Install it."
            )
        self._command = [program]
        self._command += [f"--context={context}"] if context else []
        self._command += [f"--namespace={namespace}"] if namespace else []
        self._environment = dict(os.environ)
        if files := os.environ.get("KUBECONFIG"):
            absolute = map(os.path.abspath, filter(None, files.split(os.pathsep)))
            self._environment["KUBECONFIG"] = os.pathsep.join(absolute)

    async def run(self, *arguments: str, given: Json | None = None) -> str:
        """What it prints. Raises `SandboxUnavailable`, with its words and our advice."""
        async with self.running(*arguments) as process:
            try:
                async with asyncio.timeout(_TIMEOUT):
                    output, said = await process.communicate(json.dumps(given or "").encode())
            except TimeoutError:
                raise failure(b"The cluster does not answer.") from None
        if process.returncode:
            raise failure(said)
        return output.decode(errors="replace")

    async def get(self, *arguments: str) -> list[Json]:
        return list(json.loads(await self.run("get", *arguments, "--output=json"))["items"])

    @asynccontextmanager
    async def running(self, *arguments: str) -> AsyncIterator[asyncio.subprocess.Process]:
        pipe = asyncio.subprocess.PIPE
        process = await asyncio.create_subprocess_exec(
            *self._command,
            *arguments,
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            env=self._environment,
            cwd="/",
            start_new_session=True,
            limit=2**22,
        )
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                process.kill()
            await process.wait()

    def exec(
        self, pod: str, container: str, argv: list[str]
    ) -> AbstractAsyncContextManager[Started]:
        """Not `attach`, which would copy all that passes into the cluster's logs."""
        command = [*self._command, "exec", "--stdin", pod, f"--container={container}", "--", *argv]
        return child_worker(command, self._environment, RIPGREP)


def failure(said: bytes) -> SandboxUnavailable:
    # What comes before the last line is its log of retries.
    last = (said.decode(errors="replace").strip().splitlines() or ["It gave no reason."])[-1]
    advice = next((text for sign, text in _ADVICE.items() if sign in last.lower()), _NO_CLUSTER)
    return SandboxUnavailable(f"kubectl failed: {last[:1000]}\n{advice}")
