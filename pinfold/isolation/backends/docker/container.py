"""One container's life: created, attached to, started, and removed."""

import os
import socket
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from typing import TYPE_CHECKING, Any

from pinfold.isolation.backends.base import Started
from pinfold.isolation.backends.containers import HOME, RIPGREP, cause_of_end
from pinfold.isolation.backends.docker import janitor
from pinfold.isolation.backends.docker.config import TEMPORARY, Blueprint
from pinfold.isolation.backends.docker.engine import Engine, Json, explanation, unshared
from pinfold.isolation.backends.docker.runtime import LABEL, Runtime
from pinfold.isolation.backends.docker.stream import Demultiplexer
from pinfold.isolation.backends.threads import to_the_end
from pinfold.isolation.errors import SandboxUnavailable

if TYPE_CHECKING:
    from docker import APIClient

# A worker whose input has ended gets this long to leave by itself.
_GRACE = 1.0
_REMOVAL_TIMEOUT = 30.0


@asynccontextmanager
async def running_worker(blueprint: Blueprint) -> AsyncIterator[Started]:
    container, stream = Container(blueprint), Demultiplexer()

    async def last_words() -> str:
        return cause_of_end(stream.complaints, blueprint.memory())

    try:
        yield Started(
            await to_the_end(container.start),
            RIPGREP,
            last_words,
            private=(*TEMPORARY, HOME),
            environment=blueprint.environment(),
            unwrap=stream.feed,
        )
    finally:
        await to_the_end(container.close)


class Container:
    """Call `close` whatever becomes of `start`."""

    def __init__(self, blueprint: Blueprint) -> None:
        self._blueprint = blueprint
        self._held = ExitStack()

    def start(self) -> socket.socket:
        """Start the worker, and return the connection to its stdio."""
        from docker.errors import APIError

        engine, runtime = self._blueprint.engine, self._blueprint.runtime
        with engine.client() as api:
            try:
                return self._start(api)
            except APIError:
                # Only a start shows that the volume's filling was cut short.
                self.close()
                fill_volume(engine, runtime)
            try:
                return self._start(api)
            except APIError as error:
                if "bind source path does not exist" in explanation(error):
                    raise unshared(engine.address, explanation(error)) from error
                raise SandboxUnavailable(
                    f"The container did not start: {explanation(error)}"
                ) from error

    def close(self) -> None:
        self._held.close()

    def _start(self, api: "APIClient") -> socket.socket:
        blueprint = self._blueprint
        name = self._held.enter_context(
            created(blueprint.engine, api, blueprint.container_config())
        )
        connection = self._held.enter_context(attach(api, name))
        api.start(name)
        return connection


def fill_volume(engine: Engine, runtime: Runtime) -> None:
    """This does nothing to a full volume, and any number of them may run at once."""
    with engine.client() as api:
        api.create_volume(runtime.volume, labels={LABEL: "runtime"})
        with created(engine, api, runtime.filler_config()) as name:
            api.start(name)
            if api.wait(name)["StatusCode"]:
                said = api.logs(name, tail=1).decode(errors="replace").strip()
                raise SandboxUnavailable(f"Filling the volume {runtime.volume} failed: {said}")


@contextmanager
def created(engine: Engine, api: "APIClient", config: Json) -> Iterator[str]:
    """The name of a new container, which is gone after the block, or after this process."""
    name = f"pinfold-{os.urandom(6).hex()}"
    with janitor.watching(engine.door, name) as tell_janitor:
        try:
            api.create_container_from_config(config, name)
            tell_janitor("created")
            yield name
        finally:
            # If the engine fails us here, the janitor is left to try.
            with suppress(SandboxUnavailable), engine.client() as later_api:
                _remove(later_api, name)
                tell_janitor("removed")


def attach(api: "APIClient", name: str) -> socket.socket:
    # Podman would take two bytes of any file for the keys that detach a terminal.
    streams: dict[str, Any] = {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1, "detachKeys": ""}
    attached: Any = api.attach_socket(name, streams)
    connection = socket.socket(fileno=os.dup(attached.fileno()))
    attached._response.close()
    return connection


def _remove(api: "APIClient", name: str) -> None:
    from docker.errors import APIError, NotFound

    _await_end(api, name)
    deadline = time.monotonic() + _REMOVAL_TIMEOUT
    while True:
        try:
            api.remove_container(name, v=True, force=True)
        except NotFound:
            return
        except APIError:
            # The engine's own removal is under way.
            if time.monotonic() > deadline:
                raise
            time.sleep(0.005)
        else:
            return


def _await_end(api: "APIClient", name: str) -> None:
    """Poll, since an engine's `wait` may miss a container that is removing itself."""
    from docker.errors import APIError

    deadline = time.monotonic() + _GRACE
    with suppress(APIError):
        while time.monotonic() < deadline and api.inspect_container(name)["State"]["Running"]:
            time.sleep(0.005)
