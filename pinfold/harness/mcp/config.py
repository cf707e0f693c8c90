"""The servers in mcp.json. Other clients' files have the same form, and work as they are."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, Self
from urllib.parse import urlsplit

from pydantic import Field, model_validator

from pinfold import jsonfile
from pinfold.core.messages import Json, Record
from pinfold.errors import SetupError
from pinfold.harness.mcp import FILE
from pinfold.harness.models.config import HeaderName
from pinfold.harness.project import Project
from pinfold.tools.mcp import folded

SERVERS = "mcpServers"

Exposure = Literal["codemode", "codemode-deferred", "deferred", "direct", "hidden"]
Mode = Literal["yolo", "ci", "read-only"]
Port = Annotated[int, Field(ge=0, le=65535)]


class OAuthEntry(Record):
    client_id: str | None = None
    client_secret: str | None = Field(default=None, repr=False)
    client_name: str = "Pinfold"
    callback_port: Port | None = None
    callback_url: str | None = None
    scope: str | None = None
    auth_server_metadata_url: str | None = None


class Entry(Record):
    type: str | None = None
    command: str | None = None
    args: list[str] = []  # noqa: RUF012
    env: dict[str, str] = Field(default={}, repr=False)
    cwd: str | None = None
    url: str | None = None
    headers: dict[HeaderName, str] = Field(default={}, repr=False)
    oauth: OAuthEntry | None = None
    timeout: float = Field(default=60, gt=0, allow_inf_nan=False)
    protocol: Literal["auto", "2026-07-28"] = "auto"
    enabled: bool = True
    disabled: bool = False
    description: str = ""
    exposure: Exposure = "codemode"
    tool_exposure: dict[str, Exposure] = {}  # noqa: RUF012
    sandbox: bool = False
    allow_under: list[Mode] = []  # noqa: RUF012

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.type == "sse":
            raise ValueError("SSE is not supported. Use the server's HTTP address, often /mcp")
        if bool(self.command) == bool(self.url):
            raise ValueError("give either a command or a url")
        kinds = ("stdio",) if self.command else ("http", "streamable-http")
        if self.type not in (None, *kinds):
            raise ValueError(f"its type must be {' or '.join(kinds)}")
        if self.url and not (
            (url := urlsplit(self.url)).scheme in ("http", "https") and url.hostname
        ):
            raise ValueError("the url must start with http:// or https:// and a host")
        for key in self.model_extra or ():
            _check_unknown(key)
        return self

    def exposure_of(self, tool: str) -> Exposure:
        """An exact name wins, then the first pattern."""
        patterns = (kind for key, kind in self.tool_exposure.items() if fnmatchcase(tool, key))
        return self.tool_exposure.get(tool) or next(patterns, self.exposure)


def _check_unknown(key: str) -> None:
    """Other clients have keys of their own. But to pass over a misspelt `sandbox` is not safe."""
    from difflib import get_close_matches

    if key == "auth":
        raise ValueError("Pinfold sends no model key to a server. Use headers in place of auth")
    known = {folded(name): field.alias for name, field in Entry.model_fields.items()}
    for near in get_close_matches(folded(key), known, 1, 0.8):
        raise ValueError(f"unknown key {key}. Did you mean {known[near]}?")


class Configured(NamedTuple):
    name: str
    entry: Entry
    scope: Literal["user", "project"]

    @property
    def belongs_inside(self) -> bool:
        """It runs in the sandbox or, if it is remote, obeys the network policy."""
        return self.scope == "project" or self.entry.sandbox


def checked(name: str, fields: object, source: Path | str) -> Entry:
    # With `__` in a server's name, or `_` at its end, its tools could be taken for another's.
    if not re.fullmatch(r"[A-Za-z0-9]+([_-][A-Za-z0-9]+)*", name) or len(name) > 40:
        raise SetupError(
            f"{source}: the server's name {name!r} must be at most 40 letters and digits, "
            "with single - or _ between them."
        )
    return jsonfile.validate(Entry, fields, source, f"{SERVERS}.{name}")


def entries_in(data: Json, source: Path) -> Json:
    entries = data.get(SERVERS, {})
    if not isinstance(entries, dict) or (SERVERS not in data and "servers" in data):
        raise SetupError(f'{source} must have the form {{"{SERVERS}": {{"NAME": {{...}}}}}}.')
    return entries


def read_servers(project: Project) -> tuple[list[Configured], list[str]]:
    """The user's servers, then a trusted project's; and what is wrong with those left out."""
    servers: dict[str, Configured] = {}
    taken: set[str] = set()
    faults: list[str] = []
    for scope, source, name, fields in _entries(project, faults):
        key = folded(name)
        try:
            if key not in taken:
                taken.add(key)
                servers[key] = Configured(name, checked(name, fields, source), scope)
            elif scope == "user" or fields != {"enabled": False}:
                raise SetupError(
                    f"{source}: there is a server {name} already. Rename this one. "
                    'To one of the user\'s, a project can only say {"enabled": false}.'
                )
            elif key in servers:
                servers[key].entry.enabled = False
        except SetupError as error:
            if fields != {"enabled": False}:  # That may be meant for another user's server.
                faults.append(str(error))
    return list(servers.values()), faults


def _entries(
    project: Project, faults: list[str]
) -> Iterator[tuple[Literal["user", "project"], Path, str, object]]:
    source = project.agent_dir / FILE
    try:
        for name, fields in entries_in(jsonfile.read(source), source).items():
            yield "user", source, name, fields
        # Not if the user's file is damaged: the project's servers could then take its names.
        source = project.resources.config / FILE
        data = jsonfile.parse(project.trusted_file(FILE) or b"", source)
        for name, fields in entries_in(data, source).items():
            yield "project", source, name, fields
    except SetupError as error:
        faults.append(str(error))
