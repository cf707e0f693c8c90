"""The changes to files as a patch in git's format."""

import base64
import difflib
import hashlib
import os
import stat
import zlib
from collections.abc import Iterator

from pinfold.alignment import shared_lines
from pinfold.isolation.checkpoints.snapshot import Snapshot, shown
from pinfold.isolation.checkpoints.store import Entry, Store, is_file
from pinfold.isolation.checkpoints.summary import Summary, quoted

_CONTEXT = 3


def patch_of(store: Store, old: Snapshot, new: Snapshot, *, binary: bool = True) -> bytes:
    """Without `binary`, files that are not text are only named, for a person to read."""
    parts: list[bytes] = []
    for path, before, after in Summary(store, old, new).files:
        before, after = _in_git(before), _in_git(after)
        is_retyped = before and after and before.kind != after.kind
        for pair in [(before, None), (None, after)] if is_retyped else [(before, after)]:
            if pair[0] != pair[1]:
                parts += _one_file(store, shown(path), *pair, binary)
    return b"".join(parts)


def _in_git(entry: Entry | None) -> Entry | None:
    """Git knows links, and files with or without the right to run."""
    if entry and is_file(entry):
        return entry._replace(mode=0o100755 if entry.mode & stat.S_IXUSR else 0o100644)
    return entry if entry and stat.S_ISLNK(entry.mode) else None


def _one_file(
    store: Store, name: str, old: Entry | None, new: Entry | None, binary: bool
) -> Iterator[bytes]:
    a, b = quoted(f"a/{name}"), quoted(f"b/{name}")
    head = [f"diff --git {a} {b}"]
    if old and new:
        head += [f"old mode {old.mode:o}", f"new mode {new.mode:o}"] if old.mode != new.mode else []
    else:
        head += [
            f"{word} file mode {e.mode:o}" for word, e in (("deleted", old), ("new", new)) if e
        ]
    before, after = (e.content if e and not is_file(e) else store.read(e) for e in (old, new))
    if not (old and new and before == after):
        mode = f" {new.mode:o}" if old and new and old.mode == new.mode else ""
        head.append(f"index {_blob_id(old, before)}..{_blob_id(new, after)}{mode}")
    yield os.fsencode("\n".join(head) + "\n")
    if before == after:
        return
    a, b = a if old else "/dev/null", b if new else "/dev/null"
    if b"\0" not in before and b"\0" not in after:
        # The tab tells where a name with spaces ends.
        yield os.fsencode(
            "".join(f"{s} {n}{chr(9) * (' ' in n)}\n" for s, n in (("---", a), ("+++", b)))
        )
        yield from _hunks(_lines(before), _lines(after))
    elif binary:
        yield b"GIT binary patch\n"
        yield from (*_literal(after), *_literal(before))
    else:
        yield os.fsencode(f"Binary files {a} and {b} differ\n")


def _blob_id(entry: Entry | None, content: bytes) -> str:
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest() if entry else "0" * 40


def _literal(content: bytes) -> Iterator[bytes]:
    yield b"literal %d\n" % len(content)
    packed = zlib.compress(content, 1)
    for at in range(0, len(packed), 52):
        piece = packed[at : at + 52]
        length = len(piece) + (ord("A") - 1 if len(piece) <= 26 else ord("a") - 27)
        yield bytes([length]) + base64.b85encode(piece, pad=True) + b"\n"
    yield b"\n"


def _lines(content: bytes) -> list[bytes]:
    *whole, last = content.split(b"\n")
    unfinished = [last + b"\n\\ No newline at end of file\n"] if last else []
    return [line + b"\n" for line in whole] + unfinished


def _hunks(old: list[bytes], new: list[bytes]) -> Iterator[bytes]:
    for group in _Matcher(old, new).get_grouped_opcodes(_CONTEXT):
        ranges = ((group[0][1], group[-1][2]), (group[0][3], group[-1][4]))
        # An empty range is named by the line before it.
        numbers = [n for start, end in ranges for n in (start + (end > start), end - start)]
        yield b"@@ -%d,%d +%d,%d @@\n" % tuple(numbers)
        for tag, i, old_end, j, new_end in group:
            yield from ((b" " if tag == "equal" else b"-") + line for line in old[i:old_end])
            if tag != "equal":
                yield from (b"+" + line for line in new[j:new_end])


class _Matcher(difflib.SequenceMatcher[bytes]):
    """Groups lines into hunks as `difflib` does, without its quadratic matching."""

    def __init__(self, old: list[bytes], new: list[bytes]) -> None:
        super().__init__(None, old, new)
        self._old, self._new = old, new

    def get_matching_blocks(self) -> list[difflib.Match]:
        blocks: list[list[int]] = []
        for i, j in shared_lines(self._old, self._new):
            if blocks and (blocks[-1][0] + blocks[-1][2], blocks[-1][1] + blocks[-1][2]) == (i, j):
                blocks[-1][2] += 1
            else:
                blocks.append([i, j, 1])
        return [difflib.Match(*block) for block in (*blocks, [len(self._old), len(self._new), 0])]
