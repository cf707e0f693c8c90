"""What a server is given: its command, folder and variables, or its headers.

A server on the host must take nothing from the workspace by accident, since the sandbox can
write there. A project's server must get nothing of the host's.
"""

import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from pinfold.core.model import ProviderError
from pinfold.errors import SetupError
from pinfold.harness.mcp.config import Configured
from pinfold.harness.models import values
from pinfold.isolation import Sandbox

NESTED = "PINFOLD_MCP_UPSTREAM"
"""Set for a server that Pinfold has started, in case that is Pinfold again."""
WORKSPACE = "${workspaceFolder}"
_INHERITED = (
    r"HOME|USER|LOGNAME|SHELL|TERM|TMPDIR|TZ|LANG|LC_\w+|XDG_\w+|DISPLAY|WAYLAND_DISPLAY"
    r"|DOCKER_HOST|SSL_CERT_(FILE|DIR)|NODE_EXTRA_CA_CERTS|(?i:(https?|all|no)_proxy)"
)


class Launch(NamedTuple):
    argv: list[str]
    cwd: str
    env: dict[str, str]


class Site:
    """The methods raise `SetupError`, which quotes no value."""

    def __init__(self, server: Configured, agent_dir: Path, sandbox: Sandbox) -> None:
        self.server, self.entry = server, server.entry
        self.agent_dir, self.workspace, self.sandbox = agent_dir, sandbox.workspace, sandbox
        self.is_confined = server.belongs_inside and sandbox.backend.confines

    async def launch(self) -> Launch:
        entry = self.entry
        argv = [self._path(word) for word in (entry.command or "", *entry.args)]
        env = {name: await self.value(text, f"env.{name}") for name, text in entry.env.items()}
        folder = self.sandbox.cwd
        cwd = str(folder / self._path(entry.cwd or ""))
        if self.server.belongs_inside:
            return Launch(argv, cwd, env)
        if entry.cwd is None:
            argv, cwd = _without_relative_paths(argv, folder), self._own_folder()
        inherited = {k: v for k, v in os.environ.items() if re.fullmatch(_INHERITED, k)}
        inherited["PATH"] = values.path_outside(self.workspace, os.environ)
        env = inherited | env | {NESTED: "1"}
        if "/" not in argv[0] and not shutil.which(argv[0], path=env["PATH"]):
            hint = " Put its arguments in args." if " " in argv[0] else ""
            raise SetupError(
                f"There is no program {argv[0]!r} on PATH outside the workspace.{hint}"
            )
        return Launch(argv, cwd, env)

    async def headers(self) -> dict[str, str]:
        headers = {}
        for name, text in self.entry.headers.items():
            headers[name] = (await self.value(text, f"the header {name}")).strip()
            if not values.fits_a_header(headers[name]):
                raise SetupError(f"The header {name} has a line break, or is not ASCII.")
        return headers

    async def value(self, text: str, what: str) -> str:
        """With its variables, or its `!command`, resolved."""
        text = text.replace(WORKSPACE, values.literal(str(self.workspace)))
        environ: Mapping[str, str] = os.environ
        if self.server.scope == "project":
            environ = self.sandbox.plan.environment
            if text.startswith("!"):
                raise SetupError(f"A project's server cannot run a command for {what}.")
            for name in values.unset_variables(text, environ):
                raise SetupError(
                    f"A project's server gets no host variable, and {what} asks for {name}. "
                    f"To give it to the whole sandbox: --pass-env {name}"
                )
        try:
            return await values.expand(text, what, environ, self.workspace)
        except ProviderError as error:
            raise SetupError(str(error)) from None

    def _path(self, word: str) -> str:
        word = word.replace(WORKSPACE, str(self.workspace))
        is_in_home = word.startswith("~/") and self.server.scope == "user"
        return os.path.expanduser(word) if is_in_home else word

    def _own_folder(self) -> str:
        """npx, uv and `python -m` look in the working folder, and some in those above it."""
        folder = self.agent_dir.resolve() / "mcp" / self.server.name
        if folder.is_relative_to(self.workspace) and not Path.home().is_relative_to(self.workspace):
            raise SetupError("The agent folder lies in the workspace. Give the server a cwd.")
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return str(folder)


def _without_relative_paths(argv: list[str], project_folder: Path) -> list[str]:
    """A final `.` is the folder to serve, as in `npx -y a-file-server .`; any other may be code."""
    if len(argv) > 2 and argv[-1] == "." and not re.fullmatch(r"-.*|run|exec", argv[-2]):
        argv = [*argv[:-1], str(project_folder)]
    for place, word in enumerate(argv):
        if re.match(r"\.\.?(/|$)", word) or (place == 0 and "/" in word[1:] and word[0] != "/"):
            raise SetupError(
                f"A server on the host does not start in the workspace, so {word!r} leads nowhere. "
                f'Set "sandbox": true to run it inside, or write the path with {WORKSPACE}.'
            )
    return argv
