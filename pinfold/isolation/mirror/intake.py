"""Judges the changes that come from a sandbox, before any of them touches the copy."""

import stat
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator

from pinfold.isolation.checkpoints.scope import Limits
from pinfold.isolation.mirror.trees import Stamp, State
from pinfold.isolation.mirror.wire import GONE, MAX_PATH, Change, Malformed, Piece

_MAX_NAME = 255


class Intake:
    """Plays one transfer through on paper. What passes can be applied from start to end."""

    def __init__(
        self, known: State, roots: Collection[str], may_write: Callable[[str], bool], limits: Limits
    ) -> None:
        self._roots, self._may_write, self._limits = roots, may_write, limits
        self._state = {p: stamp for p, stamp in known.items() if p.partition("/")[0] in roots}
        self._children = Counter(path.rpartition("/")[0] for path in self._state)
        self._received = 0

    def checked(self, changes: Iterable[Change]) -> Iterator[Change]:
        """Raises `Malformed`. Changes to what the policy does not let it write are dropped."""
        for count, change in enumerate(changes):
            if count > 2 * self._limits.workspace_files:
                raise Malformed("more files than the limit")
            if change.path.partition("/")[0] not in self._roots:
                raise Malformed("a path outside the copy")
            content = self._measured(change)
            if self._may_write(change.path) and self._fits(change):
                yield change._replace(content=content)
            for _ in content:
                continue
        total = sum(stamp.size for stamp in self._state.values())
        if total > self._limits.workspace_bytes or len(self._state) > self._limits.workspace_files:
            raise Malformed("more than a copy may hold")

    def _fits(self, change: Change) -> bool:
        folder, _, name = change.path.rpartition("/")
        old = self._state.get(change.path)
        if change.mode == GONE:
            if old is None or not folder or self._children[change.path]:
                return False
            del self._state[change.path]
            self._children[folder] -= 1
            return True
        if len(name.encode(errors="surrogateescape")) > _MAX_NAME:
            raise Malformed("a name that is too long")
        if folder and not stat.S_ISDIR(self._state.get(folder, Stamp(GONE)).mode):
            raise Malformed(f"{name!r}, beneath something that is no folder")
        if old and stat.S_ISDIR(old.mode) != stat.S_ISDIR(change.mode):
            raise Malformed(f"{name!r}, in the place of something that is still there")
        self._state[change.path] = Stamp(change.mode)
        self._children[folder] += old is None
        return True

    def _measured(self, change: Change) -> Iterator[Piece]:
        size, is_link = 0, stat.S_ISLNK(change.mode)
        for piece in change.content:
            length = piece if isinstance(piece, int) else len(piece)
            size, self._received = size + length, self._received + length
            if self._received > self._limits.workspace_bytes:
                raise Malformed("more bytes than the limit")
            if is_link and (size >= MAX_PATH or b"\0" in bytes(piece)):
                raise Malformed("a link that cannot be")
            yield piece
        if is_link and not size:
            raise Malformed("a link that cannot be")
        if change.path in self._state:
            self._state[change.path] = self._state[change.path]._replace(size=size)
