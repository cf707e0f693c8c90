"""What a backend is: a way to start the worker. The operations are the same on all of them."""

import socket
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field

from pinfold.isolation.companion import Companion
from pinfold.isolation.paths import Access
from pinfold.isolation.plan import Plan


@dataclass
class Started:
    """A Python that runs `WORKER_ARGUMENTS` inside the boundary."""

    connection: socket.socket
    """Joined to its stdin and stdout. When this closes, the sandbox and all in it must end."""
    ripgrep: str
    """The path of `rg` inside."""
    last_words: Callable[[], Awaitable[str]]
    """Asked when the connection ends unbidden. Gives the cause, as in "it ran out of memory"."""
    elsewhere: Access = "read"
    """What file operations may do where the plan has no rule."""
    private: tuple[str, ...] = ()
    """Folders inside that are the sandbox's own and writable, such as its home and /tmp."""
    environment: Mapping[str, str] = field(default_factory=dict)
    """Variables for commands, on top of the worker's own and beneath the plan's."""
    unwrap: Callable[[bytes], bytes] | None = None
    """Strips the transport's own framing from each piece that arrives."""


class Backend:
    """Subclass this, and name the subclass in the `pinfold.sandboxes` entry point."""

    name: str
    runs_commands = True
    has_shell: bool | None = None
    """None if only the started worker can tell."""
    confines = True
    """Whether there is a boundary at all."""
    takes_copy = False
    """Whether it shows `Plan.sources` in place of the real folders."""
    is_remote = False
    """Whether it shares no files with the host, which implies a copy. `check` may set this."""

    def companions(self, plan: Plan) -> list[Companion]:
        """Its own, such as one that mirrors the copy. They come before all others."""
        return []

    async def check(self, plan: Plan) -> None:
        """Raise `SandboxUnavailable`, with the cause and the fix, unless the plan can be enforced.

        This runs before the first model call, so it is cheap, and starts no sandbox.
        """

    async def check_unasked(self, plan: Plan) -> None:
        """The check for `auto`, which must not set off long work such as building an image."""
        await self.check(plan)

    async def has_survivors(self, plan: Plan) -> bool:
        """Whether a remote sandbox of this plan still runs, which the host's files cannot show."""
        return False

    def start(self, plan: Plan) -> AbstractAsyncContextManager[Started]:
        """Start a worker. Leaving the context returns once the sandbox is gone."""
        raise NotImplementedError
