"""The user's package caches, which a sandbox reads and never writes to."""

import os
from pathlib import Path
from typing import NamedTuple

from pinfold.isolation.backends.bwrap.system import is_reachable
from pinfold.isolation.backends.bwrap.toolchains import user_folder
from pinfold.isolation.paths import access_to, follow, is_within
from pinfold.isolation.plan import Plan


class Cache(NamedTuple):
    folder: str
    """The tool's usual folder."""
    part: str = ""
    """The part of it that holds packages, and no credentials."""
    variable: str = ""
    """What moves that folder on the host."""
    works_read_only: bool = False
    offline_switch: str = ""
    """The variable that stops the tool from asking its registry about what it has cached."""

    @property
    def place_in_home(self) -> Path:
        """Where the tool looks for it in a sandbox, which has none of those variables."""
        usual = self.folder.replace("$DATA", "~/.local/share").replace("$CACHE", "~/.cache")
        return Path(usual.removeprefix("~/"), self.part)


_CACHES = (
    Cache(
        "~/.cargo",
        "registry",
        "CARGO_HOME",
        works_read_only=True,
        offline_switch="CARGO_NET_OFFLINE",
    ),
    Cache("~/.cargo", "git", "CARGO_HOME", works_read_only=True),
    Cache("~/go", "pkg/mod", "GOPATH", works_read_only=True),
    Cache("~/.npm", "_cacache", "npm_config_cache", offline_switch="npm_config_prefer_offline"),
    Cache("~/.yarn", "berry/cache"),
    Cache("~/.bun", "install/cache", "BUN_INSTALL"),
    Cache("~/.m2", "repository"),
    Cache("~/.gradle", "caches/modules-2", "GRADLE_USER_HOME"),
    Cache("~/.gradle", "wrapper/dists", "GRADLE_USER_HOME"),
    Cache("~/.nuget/packages", variable="NUGET_PACKAGES"),
    Cache("$DATA/pnpm", "store", "PNPM_HOME"),
    Cache("$CACHE/uv", variable="UV_CACHE_DIR", offline_switch="UV_OFFLINE"),
    Cache("$CACHE/pip", variable="PIP_CACHE_DIR"),
    Cache("$CACHE/yarn", variable="YARN_CACHE_FOLDER"),
    Cache("$CACHE/node/corepack", variable="COREPACK_HOME"),
    Cache("$CACHE/ms-playwright", works_read_only=True),
)


def host_caches(plan: Plan) -> dict[Cache, Path]:
    """The real folder of each cache that the user has, and that the plan says nothing about."""
    found = {}
    for cache in _CACHES:
        folder = os.path.join(
            os.environ.get(cache.variable) or user_folder(cache.folder), cache.part
        )
        if os.path.isabs(folder) and os.path.isdir(folder):
            real, links = follow(folder)
            ruled = any(access_to(plan.paths, place) for place in (real, *links))
            ruled = ruled or any(is_within(path, real) for path in plan.paths)
            if not ruled and is_reachable(real):
                found[cache] = real
    return found
