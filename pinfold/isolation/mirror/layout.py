"""Which of the host's folders travel, where they lie in the volume, and how they are mounted."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from pinfold.isolation.backends.containers import HOME, PYTHON, Account
from pinfold.isolation.errors import SandboxUnavailable
from pinfold.isolation.mounts import mounts_of, tracked_masks
from pinfold.isolation.paths import deciding, follow
from pinfold.isolation.plan import Plan, named_path

VOLUME = "/mirror"
"""Where the courier has the volume."""


class Part(NamedTuple):
    stored: str
    """Relative to the volume."""
    inside: str
    read_only: bool


def refuse_writes_elsewhere(plan: Plan) -> None:
    for name in plan.policy.allow_write:
        if not follow(named_path(name, plan.cwd)).real.is_relative_to(plan.workspace):
            raise SandboxUnavailable(
                f"--allow-write {name}: a remote sandbox can change only its copy of the "
                "workspace. Use --allow-read to send that path along, or a local sandbox."
            )


class Layout:
    """Make one for each start: an earlier sandbox may have changed the files."""

    def __init__(self, plan: Plan, account: Account, texts: Mapping[str, str]) -> None:
        """`texts` are further files to show, by their path inside."""
        self.roots: dict[str, Path] = {}
        """By name, the paths inside that travel: the copy's folders, and what is only read."""
        self.parts = [Part("home", HOME, False)]
        self._account = account
        self._entries: dict[str, tuple[int, str | None]] = {"home": (0o700, None)}
        for inside, text in texts.items():
            self.parts.append(Part(f"texts{inside}", inside, True))
            self._entries[f"texts{inside}"] = 0o644, text

        mounts = mounts_of(plan)
        sealed = tracked_masks(mounts, plan.workspace)
        for path, mount in mounts.items():
            is_in_copy = deciding(plan.sources, path) is not None
            around = deciding(mounts, path.parent)
            is_covered = is_in_copy or (around is not None and mounts[around] != "hide")
            if path in plan.sources or (mount != "hide" and not is_covered):
                self.roots[str(len(self.roots))] = path
            is_writable = is_in_copy and mount in ("write", "pin")
            self.parts.append(Part(f"files{path}", str(path), not is_writable))
            mode, content = (0o755, None) if plan.source(path).is_dir() else (0o644, "")
            self._entries[f"files{path}"] = 0 if path in sealed else mode, content

        self._names = {path: name for name, path in self.roots.items()}
        hidden = [path for path, access in plan.paths.items() if access == "hide"]
        self.left_out = self._beneath_roots([*hidden, *self.roots.values()])
        """What is hidden, and the place of one root within another."""
        self.mounted = {*self.roots, *self._beneath_roots(list(mounts))}

    def stored(self, root: str) -> str:
        return f"{VOLUME}/files{self.roots[root]}"

    def inside(self, path: str) -> Path:
        root, _, rest = path.partition("/")
        return self.roots[root] / rest

    def preparing(self) -> list[str]:
        """A command that gets a new volume ready, and then runs the arguments added to it."""
        script = Path(__file__).with_name("skeleton.py").read_text(encoding="utf-8")
        details = (VOLUME, *map(str, self._account), json.dumps(self._entries))
        return [PYTHON, "-I", "-S", "-X", "utf8", "-c", script, *details]

    def _beneath_roots(self, paths: list[Path]) -> set[str]:
        roots = ((path, deciding(self._names, path.parent)) for path in paths)
        return {f"{self._names[root]}/{path.relative_to(root)}" for path, root in roots if root}
