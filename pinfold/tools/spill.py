"""Files for output that is too long for a result. They lie in the sandbox, where `read` is."""

import os
from collections import deque
from contextlib import suppress

from pinfold.isolation import Sandbox
from pinfold.tools.text import MAX_WHOLE_BYTES, human_size

_EVICTED = b"This output was removed to make room for newer output.\n"


class SpillFolder:
    """Keeps the finished files together within the policy's output limit, newest first."""

    def __init__(self, sandbox: Sandbox) -> None:
        self.sandbox = sandbox
        self._finished: deque[tuple[str, int]] = deque()
        self._size = 0

    async def keep(self, path: str, size: int) -> None:
        self._finished.append((path, size))
        self._size += size
        while self._size > self.sandbox.policy.output:
            oldest, freed = self._finished.popleft()
            self._size -= freed
            # It is gone already if the sandbox was replaced.
            with suppress(OSError):
                await self.sandbox.stat(oldest)
                await self.sandbox.write_file(oldest, _EVICTED)


class SpillFile:
    """The start of one output, up to a cap. Failing to save it does not fail the call."""

    def __init__(self, folder: SpillFolder, label: str) -> None:
        self._folder, self._label = folder, label
        self._cap = min(MAX_WHOLE_BYTES, int(folder.sandbox.policy.output))
        self._size = 0
        self.path: str | None = None
        self.error: str | None = None

    @property
    def takes_more(self) -> bool:
        return self._size < self._cap and self.error is None

    async def append(self, data: bytes) -> None:
        if not self.takes_more:
            return
        sandbox = self._folder.sandbox
        data = data[: self._cap - self._size]
        self._size += len(data)
        try:
            if self.path is None:
                scratch = (await sandbox.facts()).scratch
                self.path = f"{scratch}/{self._label}-{os.urandom(4).hex()}.log"
            await sandbox.write_file(self.path, data, append=True)
        except OSError as error:
            self.give_up(error.strerror or str(error))

    def give_up(self, reason: str) -> None:
        self.path, self.error = None, reason

    async def finish(self) -> None:
        if self.path:
            await self._folder.keep(self.path, self._size)

    @property
    def hint(self) -> str:
        if self.path is None:
            return f"The full output could not be saved: {self.error}."
        if self.takes_more:
            return f"Full output: {self.path}"
        return f"The first {human_size(self._cap)} of the output: {self.path}"
