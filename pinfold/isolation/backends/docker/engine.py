"""Finds the container engine, and says why it cannot be used if it cannot.

The SDK blocks and is slow to import, so all of this package but `backend` runs in threads.
"""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from pinfold.isolation.errors import SandboxUnavailable

if TYPE_CHECKING:
    from docker import APIClient

Json = dict[str, Any]

DEFAULT_ADDRESS = "unix:///var/run/docker.sock"
_OLDEST_API = "1.41"


@dataclass(frozen=True)
class Engine:
    address: str
    """As the user knows it."""
    door: str
    """Where it is reached without encryption: `unix://PATH` or `tcp://HOST:PORT`."""
    api_version: str
    info: Json

    @property
    def is_rootless(self) -> bool:
        """Docker lists this among its options; Podman has a field for it."""
        return self.has_option("rootless") or bool(self.info.get("Rootless"))

    @property
    def is_podman(self) -> bool:
        return "BuildahVersion" in self.info

    def has_option(self, name: str) -> bool:
        options = self.info.get("SecurityOptions") or ()
        return any(f"name={name}" in option.split(",") for option in options)

    @contextmanager
    def client(self) -> Iterator["APIClient"]:
        """A connection, whose errors leave the block as `SandboxUnavailable`."""
        with _client(self.address, self.door, self.api_version) as api:
            yield api


def find_engine() -> Engine:
    """The engine that `docker` would use: that of DOCKER_HOST, else of the current context."""
    address, door = _address()
    # The SDK would ask /version, for which an engine starts several programs.
    with _client(address, door, _OLDEST_API) as api:
        version = api.get(f"{api.base_url}/_ping", timeout=10).headers.get("Api-Version")
    if not version:
        raise SandboxUnavailable(f"What answers at {address} is no engine. Check DOCKER_HOST.")
    with _client(address, door, version) as api:
        engine = Engine(address, door, version, api.info())
    if engine.info.get("OSType") != "linux":
        raise SandboxUnavailable("The engine does not run Linux containers. Switch it to them.")
    return engine


def explanation(error: Exception) -> str:
    """The engine's own words, without the SDK's URL and status line around them."""
    return str(getattr(error, "explanation", None) or error).strip()


def unshared(address: str, evidence: str) -> SandboxUnavailable:
    return SandboxUnavailable(
        f"The engine at {address} does not see this machine's files, so it cannot mount the "
        f"workspace ({evidence}). Use a local engine, or share the workspace and your "
        "cache folder with it at the same paths."
    )


@contextmanager
def _client(address: str, door: str, api_version: str) -> Iterator["APIClient"]:
    from docker import APIClient
    from docker.errors import DockerException
    from requests import RequestException
    from urllib3.exceptions import HTTPError

    try:
        with APIClient(door, api_version) as api:
            # The engine is never behind the user's web proxy, nor named in their .netrc.
            api.trust_env = False
            yield api
    except (DockerException, RequestException, HTTPError) as error:
        raise SandboxUnavailable(f"The engine at {address} failed: {explanation(error)}") from error


def _address() -> tuple[str, str]:
    """The engine's address, and its door."""
    settings = os.path.expanduser(os.environ.get("DOCKER_CONFIG") or "~/.docker")
    certificates = None
    if not (address := os.environ.get("DOCKER_HOST")):
        address, certificates = _address_of_context(settings)
    elif os.environ.get("DOCKER_TLS_VERIFY") or os.environ.get("DOCKER_TLS"):
        folder = os.environ.get("DOCKER_CERT_PATH") or settings
        certificates = folder, bool(os.environ.get("DOCKER_TLS_VERIFY"))
    address = address.removeprefix("http+")
    scheme = address.partition("://")[0]
    if scheme == "unix" or (scheme == "tcp" and not certificates):
        _knock(address)
        return address, address

    from pinfold.isolation.backends.docker import relay

    with suppress(ValueError):
        if scheme == "ssh":
            return address, relay.through_ssh(address)
        if scheme == "tcp" and certificates:
            return address, relay.through_tls(address, relay.Certificates(*certificates))
    raise SandboxUnavailable(
        f"Pinfold cannot use the engine at {address}. Set DOCKER_HOST or the Docker context to "
        "unix://PATH, tcp://HOST:PORT or ssh://[USER@]HOST[:PORT]."
    )


def _address_of_context(settings: str) -> tuple[str, tuple[str, bool] | None]:
    """With the folder of its certificates, if it has any, and that the engine's is verified."""
    if not (os.environ.get("DOCKER_CONTEXT") or os.path.isdir(f"{settings}/contexts")):
        # `auto` comes this way on machines without Docker, and need not wait for the SDK.
        return DEFAULT_ADDRESS, None

    from docker import ContextAPI
    from docker.context.config import get_current_context_name, get_tls_dir

    name = os.environ.get("DOCKER_CONTEXT") or get_current_context_name()
    context = ContextAPI.get_context(name)
    if context is None or not context.Host:
        raise SandboxUnavailable(
            f"There is no Docker context {name!r}. Pick one from `docker context ls`, "
            "or set DOCKER_HOST."
        )
    folder = get_tls_dir(name, "docker")
    return context.Host, (folder, True) if os.path.isdir(folder) else None


def _knock(address: str) -> None:
    """Connect once without the SDK, which buries the cause of a failure in its own."""
    try:
        if address.startswith("unix://"):
            with socket.socket(socket.AF_UNIX) as door:
                door.connect(address.removeprefix("unix://"))
        else:
            parts = urlsplit(address)
            socket.create_connection((parts.hostname, parts.port or 2375), timeout=3).close()
    except PermissionError:
        raise SandboxUnavailable(
            f"Permission denied on the engine's socket, {address}. Join its group with "
            "`sudo usermod -aG docker $USER` and log in again, or use a rootless engine."
        ) from None
    except (OSError, ValueError) as error:
        raise SandboxUnavailable(
            f"No container engine answers at {address} ({error}). Install and start Docker, "
            "or set DOCKER_HOST to the socket of Podman or of a rootless engine."
        ) from None
