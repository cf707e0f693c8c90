"""Checks the paths of file operations against the policy.

Under `wasm`, where no command runs, this is the boundary. Under the other backends the mounts
are, and this turns their bare errors into ones that name the rule.
"""

from __future__ import annotations

import errno
import os

HIDE, READ, WRITE = "hide", "read", "write"


class Refused(PermissionError):
    def __init__(self, path: str, rule: str) -> None:
        super().__init__(errno.EACCES, "Refused by the policy", path)
        self.rule = rule


def _moved(path: str, folders: dict[str, str]) -> str:
    for old, new in folders.items():
        if f"{path}/".startswith(f"{old}/"):
            return new + path[len(old) :]
    return path


def _real(path: str) -> str:
    """At a loop of links, `realpath` gives up, and leaves the links after it unresolved."""
    for _ in range(40):
        path, before = os.path.realpath(path), path
        if path == before:
            return path
    raise OSError(errno.ELOOP, os.strerror(errno.ELOOP))


def _folded(path: str) -> str:
    if not path.isascii():
        import unicodedata

        path = unicodedata.normalize("NFD", path)
    return path.casefold()


def _may_be_one_file(first: str, second: str) -> bool:
    try:
        return os.path.samefile(first, second)
    except OSError:
        return not os.path.lexists(first) and not os.path.lexists(second)


class Guard:
    def __init__(
        self, rules: dict[str, str], elsewhere: str, sources: dict[str, str] | None = None
    ) -> None:
        """`rules` maps real paths to their access. The deepest that covers a path decides.

        `sources` maps folders to the copies that stand in for them.
        """
        self._sources = sources or {}
        self.rules = {_moved(path, self._sources): access for path, access in rules.items()}
        self.rules |= dict.fromkeys(self._sources, HIDE)
        self.elsewhere = elsewhere
        self._limits = {_folded(path): path for path in self.rules if self.rules[path] != WRITE}

    def shown(self, real_path: str) -> str:
        """The name that the caller knows a real path by."""
        return _moved(real_path, {copy: folder for folder, copy in self._sources.items()})

    def covering(self, real_path: str) -> str | None:
        """The path of the rule that decides, if any does."""
        while real_path not in self.rules:
            # On a file system that ignores case, as macOS's does, `.GIT` is `.git`.
            twin = self._limits.get(_folded(real_path))
            if twin and _may_be_one_file(twin, real_path):
                return twin
            if real_path == "/":
                return None
            real_path = real_path.rpartition("/")[0] or "/"
        return real_path

    def access(self, real_path: str) -> str:
        rule = self.covering(real_path)
        return self.rules[rule] if rule else self.elsewhere

    def readable(self, path: str) -> str:
        """The real path behind `path`, if that may be read."""
        real_path = _real(_moved(path, self._sources))
        if self.access(real_path) == HIDE:
            raise Refused(path, "hidden" if self.covering(real_path) else "unreadable")
        return real_path

    def writable(self, path: str) -> str:
        """The real path behind `path`, if that may be written."""
        real_path = _real(_moved(path, self._sources))
        access = self.access(real_path)
        if access != WRITE:
            covered = self.covering(real_path)
            rule = "unwritable" if not covered else "hidden" if access == HIDE else "read-only"
            raise Refused(path, rule)
        return real_path
