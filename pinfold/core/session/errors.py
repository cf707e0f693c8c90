"""What can go wrong with a session. Each message names the cause and what to do next."""

from pathlib import Path


class SessionError(Exception):
    """A session could not be opened or written, or has no such entry."""


class SessionLocked(SessionError):
    """Another agent has the session open. It can still be read, and so forked."""

    def __init__(self, path: Path) -> None:
        super().__init__(
            f"The session {path} is open in another agent. "
            "Close that one, or carry on in a copy with --fork."
        )
        self.path = path
