"""Where a package comes from. Only text that fits these patterns ever reaches an installer."""

import os
import re
from typing import Literal, NamedTuple

from pinfold.errors import SetupError

PYTHON_NAME = r"[A-Za-z0-9](?:[A-Za-z0-9._-]*[A-Za-z0-9])?"
_EXTRAS = r"(?:\[[A-Za-z0-9._, -]+\])?"
_PYPI = rf"({PYTHON_NAME}{_EXTRAS}) *(?:@([0-9][\w.!+]*)|([=<>~!][\w.!+*,=<>~ -]+))?"
_NPM = r"((?:@\w[\w.-]*/)?\w[\w.-]*)(?:@([\w^~<>=*][\w.^~<>=*|+ -]*))?"
_HOST = r"[A-Za-z0-9][A-Za-z0-9.-]*"
_REPOSITORY = r"[\w~][\w.~/+-]*"
_GIT_PLACES = (
    rf"(?:https?|ssh|git)://(?:\w[\w.-]*@)?(?P<host>{_HOST})(?::[0-9]+)?/(?P<path>{_REPOSITORY})",
    rf"\w[\w.-]*@(?P<host>{_HOST}):/?(?P<path>{_REPOSITORY})",
    rf"(?P<host>{_HOST})(?::[0-9]+)?/(?P<path>{_REPOSITORY})",
    r"(?P<host>)(?P<path>file:///[^@#\0\n]+)",
)
_REF = r"(?:[@#](?P<ref>\w[\w./+@-]*))?"
FORMS = "pypi:NAME[==VERSION], npm:NAME[@VERSION], git:URL[@REF], or a path"


class Source(NamedTuple):
    kind: Literal["pypi", "npm", "git", "path"]
    location: str
    """A name, a repository, or an absolute path."""
    version: str = ""
    """A version, a range or a git ref, as its installer writes it."""

    def __str__(self) -> str:
        if self.kind == "path":
            return self.location
        separator = "@" if self.version and self.kind != "pypi" else ""
        return f"{self.kind}:{self.location}{separator}{self.version}"

    @property
    def identity(self) -> str:
        """The same for every version and spelling of one package."""
        if self.kind == "git":
            return f"git:{self.repository}"
        return f"{self.kind}:{self.name if self.kind == 'pypi' else self.location}"

    @property
    def name(self) -> str:
        if self.kind == "pypi":
            return normalised(self.location.partition("[")[0])
        if self.kind == "npm":
            return self.location
        return os.path.basename(self.repository if self.kind == "git" else self.location)

    @property
    def repository(self) -> str:
        """`HOST/PATH` of a git source."""
        place = _git_place(self.location)
        assert place
        return f"{place['host'].lower()}/{place['path'].rstrip('/').removesuffix('.git')}"

    @property
    def url(self) -> str:
        return self.location if re.search("://|@", self.location) else f"https://{self.location}"


def normalised(python_name: str) -> str:
    return re.sub(r"[-_.]+", "-", python_name).lower()


def parse_source(text: str, base: str) -> Source:
    """A relative path starts at `base`. Raises `SetupError`."""
    text = text.strip()
    prefix, _, rest = text.partition(":")
    prefix, rest = prefix.lower(), rest.strip()
    if re.match(r"(git:)?https?://[^/]*@", text, re.IGNORECASE):
        raise SetupError(
            "That URL holds credentials, which would be saved in settings.json. "
            "Leave them out, and give them to git's credential helper."
        )
    if prefix == "pypi" and (found := re.fullmatch(_PYPI, rest, re.ASCII)):
        version = f"=={found[2]}" if found[2] else (found[3] or "").replace(" ", "")
        return _unless_archive(Source("pypi", found[1].replace(" ", ""), version), found[1])
    if prefix == "npm" and (found := re.fullmatch(_NPM, rest, re.ASCII)):
        return _unless_archive(Source("npm", found[1], found[2] or ""), found[2] or "")
    if prefix in ("git", "http", "https", "ssh"):
        address = text if rest.startswith("//") else rest
        if address.startswith(("/", "./", "../", "~/")):
            address = f"file://{_absolute(address, base)}"
        if (found := _git_place(address)) and ".." not in found["path"].split("/"):
            return Source("git", address[: found.end("path")], found["ref"] or "")
    elif text and "\0" not in text and not re.match(r"[A-Za-z+]{2,}:", text):
        return Source("path", _absolute(text, base))
    raise SetupError(f"{text!r} is not a package's source. Write {FORMS}.")


def _git_place(address: str) -> re.Match[str] | None:
    matches = (re.fullmatch(place + _REF, address, re.ASCII) for place in _GIT_PLACES)
    return next(filter(None, matches), None)


def _absolute(path: str, base: str) -> str:
    return os.path.normpath(os.path.join(base, os.path.expanduser(path)))


def _unless_archive(source: Source, word: str) -> Source:
    if word.lower().endswith((".whl", ".zip", ".tar", ".tgz", ".gz", ".bz2", ".xz")):
        raise SetupError(f"{source} names a file. Write {FORMS}.")
    return source
