"""Where sessions live, and how to find one. The layout is Pi's."""

import asyncio
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from pinfold.core.messages import Json, UserMessage, text_of
from pinfold.core.session import Session, SessionError
from pinfold.core.session.context import read_item
from pinfold.core.session.header import OPENING_LINES, id_in_name, read_header

_MAX_NAME_BYTES = 255
_MAX_HEADER_BYTES = 1024 * 1024


class SessionInfo(NamedTuple):
    path: Path
    id: str
    cwd: Path
    name: str | None
    first_message: str
    message_count: int
    modified: float
    """In seconds since 1970."""
    parent: str | None
    """The file that it was forked from."""


class SessionFolder:
    """The sessions of one working folder: under the agent folder, or all in `session_dir`."""

    def __init__(
        self,
        agent_dir: Path,
        cwd: Path,
        session_dir: Path | None = None,
        workspace: Path | None = None,
    ) -> None:
        self._cwd = cwd
        self._workspace = workspace or cwd
        self._root = None if session_dir else agent_dir / "sessions"
        self.path = session_dir or agent_dir / "sessions" / _folder_name(cwd)
        """Where new sessions and forks go."""
        if session_dir:
            self._checked(session_dir)

    def create(self, session_id: str | None = None, parent: Path | None = None) -> Session:
        return Session.create(self._cwd, self.path, session_id=session_id, parent=parent)

    def most_recent(self) -> Path | None:
        return next((path for path, _ in self._sessions()), None)

    def with_id(self, session_id: str) -> Path | None:
        """The session of this working folder that has exactly that id."""
        return next((path for path, head in self._sessions() if head["id"] == session_id), None)

    def find(self, reference: str) -> Path:
        """The file meant by a path, which need not exist, or by an id or the start of one.

        This working folder's sessions are tried before those of all others.
        """
        if "/" in reference or reference.endswith(".jsonl"):
            return self._checked(self._cwd / Path(reference).expanduser())
        for everywhere in (False, True):
            ids = [(header["id"], path) for path, header in self._sessions(everywhere)]
            if exact := [path for found, path in ids if found == reference]:
                return exact[0]
            start = reference.lower()
            matches = {found: path for found, path in ids[::-1] if found.lower().startswith(start)}
            if len(matches) > 1:
                raise SessionError(
                    f"{len(matches)} sessions start with {reference!r}, among them "
                    f"{', '.join(sorted(matches)[:5])}. Give more of the id."
                )
            if matches and reference:
                return matches.popitem()[1]
        raise SessionError(f"No session matches {reference!r}. Pick one with --resume.")

    def open(self, reference: str) -> Session:
        """Resume what `find` finds. A path where there is no file starts a session there."""
        path = self.find(reference)
        return Session.open(path) if path.exists() else Session.create(self._cwd, path=path)

    def fork(self, reference: str, session_id: str | None = None) -> Session:
        """A copy in this working folder of what `find` finds, even while that is open elsewhere."""
        if session_id and self.with_id(session_id):
            raise SessionError(f"There is already a session {session_id}. Choose another id.")
        with Session.open(self.find(reference), read_only=True) as source:
            copy = source.copy(self.path, self._cwd, session_id)
            copy.tree.damage += source.tree.damage
            return copy

    def listing(self, *, everywhere: bool = False) -> Iterator[SessionInfo]:
        """The sessions, last changed first. Each is read only when it is reached."""
        for path, _ in self._sessions(everywhere):
            with suppress(SessionError, OSError):
                yield _describe(path)

    def _sessions(self, everywhere: bool = False) -> Iterator[tuple[Path, Json]]:
        files = self._root.glob("*/*") if everywhere and self._root else self.path.glob("*")
        dated = []
        for path in files:
            with suppress(OSError):
                if path.suffix == ".jsonl" and path.is_file() and not self._leads_out(path):
                    dated.append((path.stat().st_mtime_ns, path))
        for _, path in sorted(dated, reverse=True):
            header = _header_of(path)
            # Even the default folder can be shared: /a/b-c and /a/b/c get the same one.
            if header and (everywhere or self._is_here(header.get("cwd"))):
                yield path, header

    def _leads_out(self, path: Path) -> bool:
        """Whether it goes through a link that a sandboxed command could have made."""
        named, real = Path(os.path.abspath(path)), Path(os.path.realpath(path))
        return named.is_relative_to(self._workspace) and not any(
            real.is_relative_to(os.path.realpath(folder))
            for folder in (self._workspace, self._root or self._workspace)
        )

    def _checked(self, path: Path) -> Path:
        if self._leads_out(path):
            raise SessionError(
                f"{path} leads out of the workspace through a symbolic link. "
                f"If you mean {os.path.realpath(path)}, name that."
            )
        return path

    def _is_here(self, cwd: object) -> bool:
        if not cwd or not isinstance(cwd, str):
            return self._root is not None
        try:
            return os.path.samefile(cwd, self._cwd)
        except (OSError, ValueError):
            # A session that was put in this folder by hand, after its project moved.
            return self._root is not None and _folder_name(Path(cwd)) != self.path.name


def _folder_name(cwd: Path) -> str:
    name = re.sub(r"[/\\:]", "-", str(cwd).removeprefix("/"))
    # The end of a long path says the most, and headers tell apart those that then share a folder.
    return f"--{os.fsdecode(os.fsencode(name)[4 - _MAX_NAME_BYTES :])}--"


def _header_of(path: Path) -> Json | None:
    with suppress(OSError), path.open("rb") as file:
        lines = [file.readline(_MAX_HEADER_BYTES)]
        if not read_header(lines):
            lines += [file.readline(_MAX_HEADER_BYTES) for _ in range(1, OPENING_LINES)]
        if header := read_header(lines):
            return header
        # A damaged header must not make --continue pass over the session without a word.
        if any(b'"parentId"' in line for line in lines):
            return {"id": id_in_name(path)}
    return None


def _describe(path: Path) -> SessionInfo:
    with Session.open(path, read_only=True) as session:
        tree = session.tree
        items = (read_item(tree, number) for number in range(len(tree)))
        prompts = (i.message for i in items if i and isinstance(i.message, UserMessage))
        return SessionInfo(
            path=path,
            id=session.id,
            cwd=session.cwd,
            name=session.name,
            first_message=next((text_of(prompt.content) for prompt in prompts), ""),
            message_count=tree.types.count("message"),
            modified=path.stat().st_mtime,
            parent=session.header.get("parentSession"),
        )


def is_long(session: Session) -> bool:
    """Whether reading all of it would keep the terminal from echoing keys."""
    return len(session.tree) > 1000


async def read_context(session: Session) -> None:
    """Have the context ready, in a session that nothing else uses yet."""
    if is_long(session):
        await asyncio.to_thread(lambda: session.context)
