"""One workspace's private store: a SQLite file of objects, each named by its SHA-256."""

import fcntl
import hashlib
import marshal
import os
import sqlite3
import stat
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from pinfold.isolation.checkpoints.errors import CheckpointError

FORMAT = 1
CHUNK = 2**20
"""A file is kept in pieces of this size, so a database that changes in one place costs one."""
_DIGEST = 32
_SCHEMA = f"""
PRAGMA page_size = 16384;
PRAGMA auto_vacuum = INCREMENTAL;
BEGIN;
CREATE TABLE objects (digest BLOB NOT NULL UNIQUE, data BLOB NOT NULL);
CREATE TABLE folders (place TEXT, path BLOB, seen BLOB NOT NULL, PRIMARY KEY (place, path));
CREATE TABLE runs (number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, record BLOB NOT NULL);
PRAGMA user_version = {FORMAT};
COMMIT;
"""


class Entry(NamedTuple):
    mode: int
    content: bytes
    """Of a file, the digests of its pieces; of a folder, its tree's; of a link, the target."""

    @property
    def kind(self) -> int:
        return stat.S_IFMT(self.mode)


Tree = dict[str, Entry]


def is_folder(entry: Entry | None) -> bool:
    return entry is not None and stat.S_ISDIR(entry.mode)


def is_file(entry: Entry | None) -> bool:
    return entry is not None and stat.S_ISREG(entry.mode)


def encode(value: Any) -> bytes:
    # Version 2 is the last in which equal values give equal bytes.
    return marshal.dumps(value, 2)


def pieces(content: bytes) -> list[bytes]:
    return [content[at : at + _DIGEST] for at in range(0, len(content), _DIGEST)]


class Store:
    """Get one from `open_store`. Nothing is kept until `commit`, which a power cut cannot undo."""

    def __init__(self, folder: Path, database: sqlite3.Connection) -> None:
        self.folder, self.database = folder, database
        self._trees: dict[bytes, Tree] = {}

    def commit(self) -> None:
        self.database.commit()

    def put(self, data: bytes) -> bytes:
        digest = hashlib.sha256(data).digest()
        self.database.execute("INSERT OR IGNORE INTO objects VALUES (?, ?)", (digest, data))
        return digest

    def get(self, digest: bytes) -> bytes:
        query = "SELECT data FROM objects WHERE digest = ?"
        row = self.database.execute(query, (digest,)).fetchone()
        if row is None or hashlib.sha256(row[0]).digest() != digest:
            raise sqlite3.DatabaseError("an object is missing or damaged")
        return bytes(row[0])

    def put_file(self, data: bytes, mode: int = 0o644) -> Entry:
        digests = (self.put(data[at : at + CHUNK]) for at in range(0, len(data), CHUNK))
        return Entry(stat.S_IFREG | stat.S_IMODE(mode), b"".join(digests))

    def read(self, entry: Entry | None) -> bytes:
        """A file's content. Anything else is empty."""
        return b"".join(map(self.get, pieces(entry.content))) if entry and is_file(entry) else b""

    def put_tree(self, tree: Tree) -> bytes:
        return self.put(encode(sorted((name, *entry) for name, entry in tree.items())))

    def tree(self, entry: Entry | None) -> Tree:
        """A folder's entries, not to be changed. Anything else has none."""
        if entry is None or not is_folder(entry):
            return {}
        if entry.content not in self._trees:
            rows = marshal.loads(self.get(entry.content))
            self._trees[entry.content] = {name: Entry(*rest) for name, *rest in rows}
        return self._trees[entry.content]

    @property
    def size(self) -> int:
        pages, size = (
            self.database.execute(f"PRAGMA {name}").fetchone()[0]
            for name in ("page_count", "page_size")
        )
        return int(pages * size)


def stores_in(agent_dir: Path) -> Path:
    return agent_dir.resolve() / "checkpoints"


def store_folder(agent_dir: Path, workspace: Path) -> Path:
    return stores_in(agent_dir) / hashlib.sha256(os.fsencode(workspace)).hexdigest()[:24]


@contextmanager
def open_store(folder: Path) -> Iterator[Store]:
    """Waits until nobody else has it open."""
    folder.parent.mkdir(0o700, parents=True, exist_ok=True)
    folder.mkdir(0o700, exist_ok=True)
    file = folder / "store.sqlite"
    lock = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)
        os.close(os.open(file, os.O_WRONLY | os.O_CREAT, 0o600))
        with closing(sqlite3.connect(file)) as database:
            database.execute("PRAGMA synchronous = NORMAL")
            database.execute("PRAGMA secure_delete = FAST")
            database.execute("PRAGMA cache_size = -16384")
            (version,) = database.execute("PRAGMA user_version").fetchone()
            if version == 0:
                database.executescript(_SCHEMA)
            elif version != FORMAT:
                raise CheckpointError(f"{file} has the unknown format {version}. Update Pinfold.")
            yield Store(folder, database)
    except sqlite3.Error as error:
        advice = "Make room on that disk or, if the file is damaged, move it away"
        raise CheckpointError(f"Cannot use {file}: {error}. {advice}.") from error
    finally:
        os.close(lock)
