"""Reports a call's progress no faster than a screen can use."""

import asyncio
from collections.abc import Callable

from pinfold.core.tool import ToolContext, ToolResult

INTERVAL = 0.1


class Progress:
    """Use it in a `with` block. A call that ends within the interval pays for no snapshot."""

    def __init__(self, context: ToolContext, snapshot: Callable[[], ToolResult]) -> None:
        self._context, self._snapshot = context, snapshot
        self._timer: asyncio.TimerHandle | None = None

    def changed(self) -> None:
        if self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(INTERVAL, self._report)

    def _report(self) -> None:
        self._timer = None
        self._context.report(self._snapshot())

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *_: object) -> None:
        if self._timer:
            self._timer.cancel()
