"""Git's configuration files: their syntax, their includes, and which of them apply."""

import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from pinfold.isolation.git.reading import read

_MAX_FILES = 256
_TOKEN = re.compile(
    r"""[ \t\r\n]++ | [#;][^\n]*+
    | \[ (?P<section>[A-Za-z0-9.-]++) (?: [ \t]++ "(?P<subsection>(?:[^"\\\n]|\\.)*+)" )? \]
    | (?P<name>[A-Za-z][A-Za-z0-9-]*+) [ \t]*+
      (?: \n | = (?P<value>(?: [^"\\\n#;] | \\[\ntbn"\\] | "(?:[^"\\\n]|\\[\ntbn"\\])*+" )*+) )
    """,
    re.VERBOSE,
)
_PIECE = re.compile(r'\\[\s\S]|"|[ \t\r]|[^\\" \t\r]+')
_ESCAPES = {"\\\n": "", "\\t": "\t", "\\b": "\b", "\\n": "\n", '\\"': '"', "\\\\": "\\"}


class Setting(NamedTuple):
    key: str
    """As `git config --list` prints it: in lower case, but for the subsection."""
    value: str


def parse(content: bytes) -> list[Setting]:
    """Raises `ValueError` for whatever git might read in another way."""
    text = os.fsdecode(content.removeprefix(b"\xef\xbb\xbf")).replace("\r\n", "\n") + "\n"
    settings, section, position = [], "", 0
    while position < len(text):
        token = _TOKEN.match(text, position)
        if token is None or "\0" in token[0] or (token["name"] and not section):
            raise ValueError("not a git configuration file")
        position = token.end()
        if token["section"]:
            section = token["section"].lower()
            if token["subsection"] is not None:
                section += "." + re.sub(r"\\(.)", r"\1", token["subsection"])
        elif token["name"]:
            value = "true" if token["value"] is None else _unquoted(token["value"])
            settings.append(Setting(f"{section}.{token['name'].lower()}", value))
    return settings


def render(settings: Iterable[Setting]) -> bytes:
    lines = []
    for key, value in settings:
        section, _, rest = key.partition(".")
        subsection, dot, name = rest.rpartition(".")
        lines.append(f"[{section} {_quoted(subsection)}]\n" if dot else f"[{section}]\n")
        lines.append(f"\t{name} = {_quoted(value)}\n")
    return os.fsencode("".join(lines))


def is_true(value: str | None) -> bool:
    return (value or "").lower() in ("true", "yes", "on", "1")


def user_files() -> list[Path]:
    """The system's and the user's files, in the order in which git reads them."""
    files = []
    if not is_true(os.environ.get("GIT_CONFIG_NOSYSTEM")):
        files.append(Path(os.environ.get("GIT_CONFIG_SYSTEM") or "/etc/gitconfig"))
    if named := os.environ.get("GIT_CONFIG_GLOBAL"):
        return [*files, Path(named).absolute()]
    return [*files, user_folder() / "config", Path.home() / ".gitconfig"]


def user_folder() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git")


class Config:
    """Some files and those that they include. A file that git would reject counts as empty."""

    def __init__(
        self,
        files: Iterable[Path],
        workspace: Path,
        holds: Callable[[str, Path], bool] = lambda condition, file: True,
    ) -> None:
        """`holds` judges the condition of an `includeIf` in a file."""
        self.files: list[Path] = []
        """With those that do not exist."""
        self.settings: list[Setting] = []
        self._workspace, self._holds = workspace, holds
        for file in files:
            self._load(file)

    def get(self, key: str) -> str | None:
        return next(reversed(self.all(key)), None)

    def all(self, key: str) -> list[str]:
        return [setting.value for setting in self.settings if setting.key == key]

    def _load(self, file: Path, depth: int = 0) -> None:
        self.files.append(file)
        try:
            settings = parse(read(file, self._workspace))
        except ValueError:
            return
        for setting in settings:
            self.settings.append(setting)
            include = re.fullmatch(r"include(?:if\.(.*))?\.path", setting.key)
            may_go_on = depth < 10 and len(self.files) < _MAX_FILES
            if include and may_go_on and (include[1] is None or self._holds(include[1], file)):
                self._load(file.parent / os.path.expanduser(setting.value), depth + 1)


def _unquoted(raw: str) -> str:
    pieces: list[str] = []
    gap, quoted = "", False
    for piece in _PIECE.findall(raw):
        if piece in " \t\r" and not quoted:
            gap += piece if pieces else ""
            continue
        quoted ^= piece == '"'
        if text := gap + ("" if piece == '"' else _ESCAPES.get(piece, piece)):
            pieces.append(text)
        gap = ""
    return "".join(pieces)


def _quoted(text: str) -> str:
    return '"' + re.sub(r'["\\]', r"\\\g<0>", text).replace("\n", "\\n") + '"'
