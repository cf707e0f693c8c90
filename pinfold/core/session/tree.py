"""The tree of a session's entries, as an index into its lines. An entry is read when asked for."""

import os
import re
from array import array
from codecs import BOM_UTF8
from collections.abc import Iterator

from pinfold.core.messages import Json
from pinfold.core.session.errors import SessionError
from pinfold.core.session.lines import decode, encode, now
from pinfold.core.session.log import Log

ROOT = -1
"""The parent of an entry that has none."""
DAMAGED = "pinfold-damaged"
"""The `customType` of the stand-in for an entry that cannot be read."""
CHECKED_BYTES = 1024 * 1024
"""This much of a file's end is parsed on opening. Earlier lines are indexed by how they start."""

_START = rb'\{"type": ?"(\w+)", ?"id": ?"([\w-]+)", ?"parentId": ?(?:"([\w-]+)"|null),'
_ENDINGS = (b"}\n", b"}\r\n")
_GLUED_TRIES = 8


def _key(entry_id: str) -> bytes:
    return entry_id.encode(errors="surrogatepass")


class Tree:
    """Entries go by their number, in file order. A parent's is always the lower, so no cycles."""

    def __init__(self, log: Log) -> None:
        self.log = log
        self.damage: list[str] = []
        """What was found wrong so far. It grows when a damaged entry is first read."""
        self.last = ROOT
        """The last entry of the file."""
        self.parents = array("q")
        self.types: list[str] = []
        self._ids: list[bytes] = []
        self._numbers: dict[bytes, int] = {}
        self._offsets = array("q")
        self._sizes = array("q")
        """0 for an entry that is lost."""
        self._scan()

    def __len__(self) -> int:
        return len(self._ids)

    def __contains__(self, entry_id: str) -> bool:
        return _key(entry_id) in self._numbers

    def number_of(self, entry_id: str | None) -> int:
        if entry_id is None:
            return ROOT
        if entry_id not in self:
            raise SessionError(f"This session has no entry {entry_id!r}.")
        return self._numbers[_key(entry_id)]

    def id_of(self, number: int) -> str | None:
        return None if number == ROOT else self._ids[number].decode(errors="surrogatepass")

    def is_lost(self, number: int) -> bool:
        return not self._sizes[number]

    def ancestry(self, number: int) -> Iterator[int]:
        """The entry, its parent, and so on to the root."""
        parents = self.parents
        while number != ROOT:
            yield number
            number = parents[number]

    def children(self) -> dict[int, list[int]]:
        children: dict[int, list[int]] = {}
        for number, parent in enumerate(self.parents):
            children.setdefault(parent, []).append(number)
        return children

    def entry(self, number: int) -> Json:
        """The entry with its links as repaired; for a lost one, a `custom` entry in its place."""
        links = {"id": self.id_of(number), "parentId": self.id_of(self.parents[number])}
        if not self.is_lost(number):
            if entry := decode(self.log.read(self._offsets[number], self._sizes[number])):
                entry.update(links)
                return entry
            self._sizes[number] = 0
            self.report(f"entry {links['id']} is damaged and was skipped")
        return {"type": "custom", **links, "timestamp": now(), "customType": DAMAGED, "data": {}}

    def new_id(self) -> str:
        while (entry_id := os.urandom(4).hex()) in self:
            pass
        return entry_id

    def append(self, entry: Json) -> None:
        line = encode(entry)
        parent = self.number_of(entry["parentId"])
        offset = self.log.append(line)
        self.last = self._add(entry["type"], _key(entry["id"]), parent, offset, len(line))

    def report(self, fault: str) -> None:
        if fault not in self.damage[-100:]:
            self.damage.append(fault)

    def _add(self, kind: str, key: bytes, parent: int, offset: int, size: int) -> int:
        number = self._numbers[key] = len(self._ids)
        self._ids.append(key)
        self.types.append(kind)
        self.parents.append(parent)
        self._offsets.append(offset)
        self._sizes.append(size)
        return number

    def _scan(self) -> None:
        start_of = re.compile(_START).match
        numbers, add = self._numbers, self._add
        checked_from = self.log.size - CHECKED_BYTES
        kinds: dict[bytes, str] = {}
        torn: dict[bytes, bytes | None] = {}
        """The parents that damaged lines still name."""
        end = 0
        for line_number, line in enumerate(self.log.lines(), 1):
            offset = end
            end += len(line)
            start = start_of(line)
            if start and end < checked_from and line.endswith(_ENDINGS):
                kind, key, parent = start.groups()
                if kind in kinds and parent in numbers and key not in numbers:
                    self.last = add(kinds[kind], key, numbers[parent], offset, end - offset)
                    continue
                kinds[kind] = kind.decode()
            if not line.removeprefix(BOM_UTF8).strip():
                continue
            entry = decode(line)
            if entry and entry["type"] == "session":
                continue
            if not _is_linked(entry):
                self.report(f"line {line_number} is damaged and was skipped")
                if start:
                    torn[start[2]] = start[3]
                entry, skipped = _glued_entry(line)
                offset += skipped
            elif entry and entry["parentId"] and entry["parentId"] not in self:
                self._unglue_last(torn)
            if entry:
                self._link(entry, offset, end - offset, torn)

    def _unglue_last(self, torn: dict[bytes, bytes | None]) -> None:
        """Look for a missing parent inside the line before, which was indexed without parsing."""
        if self.last != ROOT:
            offset, size = self._offsets[self.last], self._sizes[self.last]
            entry, skipped = _glued_entry(self.log.read(offset, size))
            if entry and skipped:
                self._link(entry, offset + skipped, size - skipped, torn)

    def _link(self, entry: Json, offset: int, size: int, torn: dict[bytes, bytes | None]) -> None:
        """Index an entry whose parent may be missing, or whose id may be taken."""
        key = _key(entry["id"])
        parent = self._parent(_key(entry["parentId"] or ""), torn)
        if (earlier := self._numbers.get(key)) is not None:
            if self.is_lost(earlier) and parent < earlier:
                # It was not lost, only written after its child.
                self.types[earlier], self.parents[earlier] = entry["type"], parent
                self._offsets[earlier], self._sizes[earlier] = offset, size
                return
            self.report(f"the id {entry['id']} is used twice")
            self._ids[earlier] = b"%s-%d" % (key, earlier)
            self._numbers[self._ids[earlier]] = earlier
        self.last = self._add(entry["type"], key, parent, offset, size)

    def _parent(self, key: bytes | None, torn: dict[bytes, bytes | None]) -> int:
        """The entry of that id. A missing one gets a stand-in, so that its branch stays whole."""
        missing: dict[bytes, None] = {}
        while key and key not in self._numbers and key not in missing:
            missing[key] = None
            if key not in torn:
                self.report(f"entry {key.decode(errors='replace')} is missing; the gap was closed")
            key = torn.get(key, key)
        # With nothing to say where it hung, the entry before it in the file is the best guess.
        parent = self._numbers.get(key, self.last) if key else ROOT
        for lost in reversed(missing):
            parent = self._add("custom", lost, parent, 0, 0)
        return parent


def _is_linked(entry: Json | None) -> bool:
    return (
        entry is not None
        and isinstance(entry.get("id"), str)
        and isinstance(entry.get("parentId", 0), str | None)
    )


def _glued_entry(line: bytes) -> tuple[Json | None, int]:
    """A whole entry that was appended straight after a torn one, and where it starts."""
    starts = [start.start() for start in re.finditer(_START, line)]
    for start in starts[-_GLUED_TRIES:]:
        if entry := decode(line[start:]):
            return entry, start
    return None, 0
