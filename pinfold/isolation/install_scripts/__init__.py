"""Keeps package managers from running install scripts, and from taking very new releases.

Variables do the work wherever a tool has them, since they hold however the tool is started. The
files in `shims/` cover the rest. A command can undo both: this is against accidents.
"""

import re
import shlex
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.parse import quote

from pinfold.isolation.companion import Companion
from pinfold.isolation.errors import SandboxUnavailable
from pinfold.isolation.plan import Plan
from pinfold.isolation.supervisor import Worker

_SHIMS = Path(__file__).with_name("shims")
_PACKAGE = r"(@[\w.-]+/)?\w[\w.-]*"
_PYTHON_PACKAGE = r"[a-zA-Z0-9]([\w.-]*[a-zA-Z0-9])?"
_LISTS_OF_BUILDS = ("UV_NO_BINARY_PACKAGE", "PINFOLD_PYTHON_BUILDS")
_AGAINST_SCRIPTS = {
    "npm_config_ignore_scripts": "true",
    "npm_config_allow_git": "none",
    "pnpm_config_ignore_scripts": "true",
    "pnpm_config_ignore_pnpmfile": "true",
    "YARN_IGNORE_SCRIPTS": "true",
    "YARN_ENABLE_SCRIPTS": "false",
    "PIP_ONLY_BINARY": ":all:",
    "UV_NO_BUILD": "1",
}


class InstallRules(Companion):
    def __init__(self, plan: Plan) -> None:
        self._plan, self._policy = plan, plan.policy
        for name in plan.policy.allow_builds:
            if not re.fullmatch(_PACKAGE, name, re.ASCII):
                raise SandboxUnavailable(
                    f"The policy's allowBuilds has {name!r}. Give a package's bare name, with no "
                    "version or wildcard, as in esbuild or @scope/name."
                )
        self._python_builds = [
            re.sub(r"[-_.]+", "-", name).lower()
            for name in plan.policy.allow_builds
            if re.fullmatch(_PYTHON_PACKAGE, name)
        ]

    @asynccontextmanager
    async def accompany(self, worker: Worker) -> AsyncIterator[None]:
        folder = f"{worker.facts.scratch}/install"
        files = {f"{folder}/bin/{name}": text for name, text in self._shims().items()}
        variables = {"PATH": f"{folder}/bin:{worker.facts.path}"}
        if self._policy.ignore_scripts:
            files[f"{folder}/python/sitecustomize.py"] = (_SHIMS / "sitecustomize.py").read_text()
            python_path = [f"{folder}/python", self._plan.environment.get("PYTHONPATH")]
            variables["PYTHONPATH"] = ":".join(filter(None, python_path))
            variables |= _AGAINST_SCRIPTS
        if self._policy.ignore_scripts and (builds := self._python_builds):
            # pip and uv can allow a build only by insisting on it. pip takes its variables in no
            # set order, and a constraints file after them.
            files[f"{folder}/builds.txt"] = f"--no-binary {','.join(builds)}\n"
            variables["PIP_CONSTRAINT"] = f"file://{quote(folder)}/builds.txt"
            variables |= dict.fromkeys(_LISTS_OF_BUILDS, " ".join(builds))
        if days := self._policy.min_release_age:
            variables |= _against_new_releases(days)
        await worker.link.ask("provide", object, files=files)
        await worker.link.ask("set_environment", object, variables=variables)
        yield

    def _shims(self) -> dict[str, str]:
        settings = {
            "ignore_scripts": "yes" if self._policy.ignore_scripts else "",
            "builds": " ".join(self._policy.allow_builds) if self._policy.ignore_scripts else "",
            "days": str(self._policy.min_release_age or ""),
        }
        head = "".join(f"{name}={shlex.quote(value)}\n" for name, value in settings.items())
        common = (_SHIMS / "common.sh").read_text()
        tools = {"npm": "npm", "pnpm": "pnpm", "yarn": "yarn", "yarnpkg": "yarn", "bun": "bun"}
        if self._policy.min_release_age:
            tools["uv"] = "uv"
        return {
            name: f"#!/bin/sh\n{head}{common}\n{(_SHIMS / f'{tool}.sh').read_text()}"
            for name, tool in tools.items()
        }


def _against_new_releases(days: int) -> dict[str, str]:
    cutoff = f"{datetime.now(UTC) - timedelta(days=days):%Y-%m-%dT%H:%M:%SZ}"
    return {
        "npm_config_before": cutoff,
        "pnpm_config_minimum_release_age": str(days * 24 * 60),
        "PIP_UPLOADED_PRIOR_TO": cutoff,
        "UV_EXCLUDE_NEWER": f"P{days}D",
    }
