"""Globs as users of `.gitignore` and ripgrep write them, matched without backtracking."""

import errno
import fnmatch
import re
from collections.abc import Callable

MAX_ALTERNATIVES = 256

Matcher = Callable[[str], object]
_INNERMOST_BRACES = re.compile(r"(?<!\\)\{([^{}]*)\}")


def glob_matcher(glob: str) -> Matcher:
    """A test for relative paths. A glob with no slash matches a name at any depth.

    It knows `*`, `?`, `**`, `[a-z]`, `{a,b}`, `\\` before a special character, and a leading
    `!`, which leaves out what matches and all beneath it.
    """
    if glob.startswith("!"):
        excluded = glob_matcher(glob[1:].rstrip("/"))
        return lambda path: not any(map(excluded, [path, *parents_of(path)]))
    choices = [_one_glob(choice) for choice in _expand_braces(glob)]
    return choices[0] if len(choices) == 1 else lambda path: any(m(path) for m in choices)


def parents_of(path: str) -> list[str]:
    return [path[: slash.start()] for slash in re.finditer("/", path)]


def _expand_braces(glob: str) -> list[str]:
    pending, done = [glob], []
    while pending:
        glob = pending.pop()
        if braces := _INNERMOST_BRACES.search(glob):
            before, after = glob[: braces.start()], glob[braces.end() :]
            pending += [before + choice + after for choice in braces[1].split(",")]
        else:
            done.append(glob)
        if len(pending) + len(done) > MAX_ALTERNATIVES:
            raise OSError(errno.EINVAL, f"The glob has over {MAX_ALTERNATIVES} alternatives")
    return done


def _one_glob(glob: str) -> Matcher:
    if "/" not in glob:
        name_matches = _segment(glob)
        return lambda path: name_matches(path.rpartition("/")[2])
    parts = glob.removeprefix("./").strip("/").split("/")
    if parts[-1] == "**":
        parts.append("*")
    steps = [None if part == "**" else _segment(part) for part in parts]

    def matches(path: str) -> bool:
        names = path.split("/")
        if not (last := steps[-1]) or not last(names[-1]):
            return False
        reached = [0]
        for step in steps:
            if step is None:
                reached = list(range(reached[0], len(names)))
            else:
                reached = [at + 1 for at in reached if at < len(names) and step(names[at])]
            if not reached:
                return False
        return reached[-1] == len(names)

    return matches


def _segment(glob: str) -> Matcher:
    glob = re.sub(r"\\(.)|\[\^", lambda m: f"[{m[1]}]" if m[1] else "[!", glob)
    return re.compile(fnmatch.translate(glob)).match
