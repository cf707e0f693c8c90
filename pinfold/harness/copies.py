"""Ties a session to the private copy that it works in."""

from pathlib import Path
from typing import NamedTuple

from pinfold.core.session import Session, SessionError
from pinfold.isolation import Sandbox

COPY = "pinfold-copy"
"""The `customType` of the session entry that names the copy."""


class Tie(NamedTuple):
    copy: str
    session: str
    """Another's id in a fork, which then gets a duplicate."""


def tie_of(session: Session) -> Tie | None:
    """From any branch: a session that has once worked in a copy never touches the real files."""
    found = None
    for entry in session.entries_of_type("custom"):
        match entry:
            case {"customType": kind, "data": {"copy": str(copy), "session": str(owner)}}:
                found = Tie(copy, owner) if kind == COPY else found
    return found


def tie(session: Session, sandbox: Sandbox) -> None:
    if sandbox.copy and tie_of(session) != (wanted := Tie(sandbox.copy.id, session.id)):
        session.append_custom(COPY, wanted._asdict())


def open_beside(path: Path, sandbox: Sandbox) -> Session:
    """Resume a session in a sandbox that is already open, unless it belongs to another copy."""
    session = Session.open(path)
    if (found := tie_of(session)) and found.copy != (sandbox.copy and sandbox.copy.id):
        session.close()
        raise SessionError(
            f"That session works in the copy {found.copy}. "
            f"Start it with `pinfold --session {session.id}`."
        )
    return session
