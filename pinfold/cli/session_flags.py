"""Which session the flags ask for."""

from itertools import islice
from pathlib import Path
from typing import NamedTuple

from pinfold.cli.console import ask, can_ask, confirm, tell
from pinfold.core.session import Session, SessionLocked
from pinfold.errors import SetupError
from pinfold.harness.sessions import SessionFolder, SessionInfo

MAX_LISTED = 20


class SessionFlags(NamedTuple):
    latest: bool
    pick: bool
    reference: str | None
    fork: str | None
    unsaved: bool
    id: str | None

    def check(self) -> None:
        names = ("--continue", "--resume", "--session", "--fork", "--no-session", "--session-id")
        given = [
            name for name, value in zip(names, self, strict=True) if value not in (None, False)
        ]
        if len(given) > 1 and given[:2] not in (["--fork", names[-1]], ["--no-session", names[-1]]):
            raise SetupError(f"{given[0]} and {given[1]} cannot be combined. Use one of them.")

    def open(self, cwd: Path, may_ask: bool, folder: SessionFolder) -> Session:
        may_ask = may_ask and can_ask()
        try:
            return self._open(cwd, may_ask, folder)
        except SessionLocked as locked:
            if may_ask and confirm("Another agent has that session open. Go on in a fork of it?"):
                return folder.fork(str(locked.path))
            raise

    def _open(self, cwd: Path, may_ask: bool, folder: SessionFolder) -> Session:
        if self.unsaved:
            return Session.create(cwd, session_id=self.id)
        if self.fork is not None:
            return folder.fork(self.fork, self.id)
        if self.reference is not None:
            return folder.open(self.reference)
        if self.pick:
            return folder.open(str(_pick(folder, may_ask)))
        if path := folder.most_recent() if self.latest else self.id and folder.with_id(self.id):
            return folder.open(str(path))
        if self.latest:
            tell("pinfold: This folder has no session to continue, so a new one starts.")
        return folder.create(self.id)


def _pick(folder: SessionFolder, may_ask: bool) -> Path:
    sessions = list(islice(folder.listing(), MAX_LISTED))
    if not sessions:
        raise SetupError("This folder has no session to resume.")
    for number, session in enumerate(sessions, 1):
        tell(f"{number:>3}  {_describe(session)}")
    if not may_ask:
        raise SetupError("--resume cannot ask here. Name one of these with --session ID.")
    answer = ask(f"Resume which? [1-{len(sessions)}]")
    if not (answer.isdecimal() and 1 <= int(answer) <= len(sessions)):
        raise SetupError("No session was chosen.")
    return sessions[int(answer) - 1].path


def _describe(session: SessionInfo) -> str:
    from datetime import datetime

    title = " ".join((session.name or session.first_message)[:200].split())[:50]
    return f"{session.id}  {datetime.fromtimestamp(session.modified):%Y-%m-%d %H:%M}  {title}"
