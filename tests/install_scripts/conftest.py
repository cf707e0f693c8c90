"""A project, a loopback registry whose packages leave markers, and the real tools."""

import json
import os
import shlex
import shutil
import subprocess
from contextlib import asynccontextmanager
from functools import cache
from pathlib import Path

import pytest

from tests.network.mocks import find_pip, find_uv, networked, sh, web_server
from tests.network.registry import Registry
from tests.support.backends import options_for

MODULES = Path(__file__).with_name("node_modules").resolve()
# The name on PATH, and the program in MODULES.
PROGRAMS = {
    "npm10": ("npm", "npm10/bin/npm-cli.js"),
    "npm11": ("npm", "npm11/bin/npm-cli.js"),
    "pnpm10": ("pnpm", "pnpm10/bin/pnpm.cjs"),
    "pnpm11": ("pnpm", "pnpm11/bin/pnpm.mjs"),
    "pnpm12": ("pnpm", "@pnpm/exe.*/pnpm"),
    "yarn1": ("yarn", "yarn1/bin/yarn.js"),
    "berry3": ("yarn", "berry3/bin/yarn.js"),
    "berry4": ("yarn", "berry4/bin/yarn.js"),
    "bun": ("bun", "@oven/bun-*/bin/bun"),
}


@cache
def node_folder():
    node = shutil.which("node")
    if not node or int(subprocess.check_output([node, "-v"])[1:].split(b".")[0]) < 22:
        pytest.skip("put Node 22.13 or newer on PATH")
    return os.path.dirname(node)


class Project:
    def __init__(self, workspace, tools, registry, monkeypatch):
        self.folder, self.registry = workspace / "app", registry
        self._workspace, self._tools, self._monkeypatch = workspace, tools, monkeypatch
        self._markers = workspace / "markers"
        self._path = [str(tools), "/usr/local/bin", "/usr/bin", "/bin"]
        self._readable = [str(tools)]
        self._bwrap = options_for("bwrap")
        self._markers.mkdir()

    def marker(self, name):
        return self._markers / name

    def use(self, tool):
        """Put this tool on PATH, and return the name of its command."""
        if tool in ("pip", "uv"):
            name, program = tool, find_pip() if tool == "pip" else find_uv()
            self._readable.append(program)
        else:
            name, pattern = PROGRAMS[tool]
            advice = f"run `npm install` in {Path(__file__).parent}"
            program = str(next(MODULES.glob(pattern), None) or pytest.skip(advice))
            self._path.insert(1, node_folder())
            self._readable.append(str(MODULES))
        runner = "python3" if tool == "pip" else "node" * program.endswith("js")
        (self._tools / name).write_text(f'#!/bin/sh\nexec {runner} {shlex.quote(program)} "$@"\n')
        (self._tools / name).chmod(0o755)
        return name

    async def run(self, script, files, backend=None, **policy):
        """Run a script in a fresh copy of `files`. Gives its code, its output, and what ran."""
        shutil.rmtree(self.folder, ignore_errors=True)
        for name, content in (files | {".home/.keep": ""}).items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            text = content if isinstance(content, str) else json.dumps(content)
            (self.folder / name).write_text(text)
        async with self._sandbox(backend or self._bwrap, policy) as box:
            code, output = await sh(box, f"cd app && {script}", **self._environment())
        ran = set(os.listdir(self._markers))
        for name in ran:
            self.marker(name).unlink()
        return code, output, ran

    @asynccontextmanager
    async def _sandbox(self, backend, policy):
        rule = "*" if backend["backend"] == "host" else self.registry.url.removeprefix("http://")
        policy |= {"pass_env": ["PATH"], "allow_read": self._readable}
        with self._monkeypatch.context() as patch:
            patch.setenv("PATH", ":".join(self._path))
            async with networked(backend, self._workspace, rule, **policy) as box:
                yield box

    def _environment(self):
        """Point each tool at the mock alone, with empty caches."""
        url, home = self.registry.url, self.folder / ".home"
        registries = ("npm_config_registry", "pnpm_config_registry", "YARN_NPM_REGISTRY_SERVER")
        quiet = ("npm_config_audit", "npm_config_update_notifier", "pnpm_config_update_notifier")
        caches = ("npm_config_cache", "XDG_CACHE_HOME", "XDG_DATA_HOME", "UV_CACHE_DIR")
        return {
            **dict.fromkeys((*registries, "YARN_REGISTRY"), url),
            **dict.fromkeys((*quiet, "YARN_ENABLE_TELEMETRY"), "false"),
            **{name: str(home / name) for name in caches},
            **dict.fromkeys(("PIP_INDEX_URL", "UV_DEFAULT_INDEX"), f"{url}/simple"),
            "HOME": str(home),
            "PIP_DISABLE_PIP_VERSION_CHECK": "1",
            "YARN_UNSAFE_HTTP_WHITELIST": "127.0.0.1",
        }


@pytest.fixture
def project(workspace, tmp_path, monkeypatch):
    public, tools = tmp_path / "public", tmp_path.resolve() / "tools"
    public.mkdir()
    tools.mkdir()
    with web_server(public) as site:
        registry = Registry(public, f"http://127.0.0.1:{site.port}")
        project = Project(workspace, tools, registry, monkeypatch)
        for name in ("sly", "trusted"):
            registry.npm(name, scripts={"postinstall": f"touch {project.marker(name)}"})
            registry.sdist(name, project.marker(name))
        registry.npm("aged", "1.0.0", age=30)
        registry.npm("aged", "1.1.0", age=3)
        registry.wheel("aged", "1.0", age=30)
        registry.wheel("aged", "1.1", age=3)
        yield project
