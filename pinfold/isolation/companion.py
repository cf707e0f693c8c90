"""Parts of the policy that the host enforces beside the backend, such as the network proxy."""

from contextlib import AbstractAsyncContextManager, nullcontext
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pinfold.isolation.supervisor import Worker


class Companion:
    def accompany(self, worker: "Worker") -> AbstractAsyncContextManager[object]:
        """Entered for each new worker before its first call, and left when it has gone."""
        return nullcontext()

    def before_change(self) -> None:
        """Called before each write and each command, perhaps while no worker runs."""

    def after_change(self) -> None:
        """Called after each write and each command, and once more when the sandbox is gone."""

    async def bring_home(self) -> None:
        """Called after each turn and before the end, to make the copy on the host up to date."""

    async def send_out(self) -> None:
        """Called when the host has changed the copy."""

    def close(self) -> None:
        """Called last, to let go of what was held from one worker to the next."""
