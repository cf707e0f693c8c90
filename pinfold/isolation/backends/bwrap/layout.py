"""The sandbox's file system and environment, as options for bubblewrap."""

import fcntl
import os
import stat
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from pinfold.isolation.backends.bwrap import system, toolchains
from pinfold.isolation.backends.bwrap.caches import host_caches
from pinfold.isolation.backends.local import find_ripgrep
from pinfold.isolation.home import private_home, remove_tree
from pinfold.isolation.mounts import Mount, mounts_of, tracked_masks
from pinfold.isolation.paths import access_to, deciding, follow, is_within
from pinfold.isolation.plan import Plan, named_path

_OURS = Path("/run/pinfold")
RIPGREP = str(_OURS / "bin/rg")
_KEPT = ("LANG", "LANGUAGE", "LC_ALL", "LC_CTYPE", "TERM", "TZ", "SHELL", *toolchains.VARIABLES)


class Layout(ExitStack):
    """Keep it open for as long as the sandbox lives: it holds the lock on the caches' overlays.

    The private home lies at the path of the real one, so that `~/.pyenv` and the like are
    where programs look for them.
    """

    def __init__(self, plan: Plan, send: Callable[[bytes], str], *, overlays: bool) -> None:
        super().__init__()
        self._plan, self._send, self._overlays = plan, send, overlays
        self._kept_home = private_home(plan, "bwrap")
        self._home, self._temp = Path.home().resolve(), Path("/tmp")
        # The plan may show the real ones.
        if access_to(plan.paths, self._home) or self._home == Path("/"):
            self._home = _OURS / "home"
        if self._temp in plan.paths:
            self._temp = _OURS / "tmp"
        self._options: dict[Path, list[str]] = {}
        self._sealed: list[Path] = []
        self._switches: dict[str, str] = {}
        self.private = (str(self._home), str(self._temp), "/var/tmp", "/dev/shm")

    @property
    def environment(self) -> dict[str, str]:
        variables = {name: os.environ[name] for name in _KEPT if name in os.environ}
        variables["PATH"] = os.pathsep.join([*os.get_exec_path(), os.path.dirname(RIPGREP)])
        return (
            variables
            | self._switches
            | {
                "HOME": str(self._home),
                "TMPDIR": str(self._temp),
                "USER": system.user_name(),
                "LOGNAME": system.user_name(),
                # The caches are on other mounts than the workspace, so no hard link can join them.
                # uv would warn of that, and pnpm would make a new store in the workspace.
                "UV_LINK_MODE": "copy",
                "pnpm_config_store_dir": str(self._home / ".local/share/pnpm/store"),
            }
        )

    def options(self) -> list[str]:
        """Also makes the mount points in the private home."""
        found = toolchains.Toolchains(self._plan)
        mounts = mounts_of(self._plan, found.rules)
        self._add_own_folders()
        self._add_mounts(mounts)
        self._add_caches()
        allowed = (*self._plan.policy.allow_read, *self._plan.policy.allow_write)
        names = [Path.home(), *(named_path(name, self._plan.cwd) for name in allowed)]
        for link in found.links.union(*(follow(name).links for name in names)):
            self._add_link(link)
        for path, text in system.own_files(self._home).items():
            if not self._is_from_host(path):
                self._options[path] = ["--perms", "0644", "--file", self._send(text.encode())]
        options = []
        for path, start in sorted(self._options.items()):
            if is_within(path, self._home) and deciding(self._options, path.parent) == self._home:
                self._make_way(path, start)
            options += [*self._pins(path, mounts), *start, str(path)]
        for path in (*self._sealed, Path("/")):
            options += ["--remount-ro", str(path)]
        if libraries := os.environ.get("LD_LIBRARY_PATH"):
            options += ["--setenv", "LD_LIBRARY_PATH", libraries]
        return options

    def _add_own_folders(self) -> None:
        self._options |= {Path("/proc"): ["--proc"], Path("/dev"): ["--dev"]}
        if os.getuid() == 0:
            # Writing the kernel's settings takes no capability, only root's user id.
            self._options[Path("/proc/sys")] = ["--ro-bind", "/proc/sys"]
        for folder in (Path("/run"), Path("/var/tmp"), self._temp):
            self._options[folder] = ["--perms", "1777", "--tmpfs"]
        self._options[self._home] = ["--bind", str(self._kept_home)]
        self._options[Path(RIPGREP)] = ["--ro-bind", find_ripgrep(self._plan)]

    def _add_mounts(self, mounts: dict[Path, Mount]) -> None:
        tracked = tracked_masks(mounts, self._plan.workspace)
        for path, mount in mounts.items():
            source = str(self._plan.source(path))
            if mount == "hide" and os.path.isdir(source):
                self._options[path] = ["--perms", "0000" if path in tracked else "0755", "--tmpfs"]
                self._sealed.append(path)
            elif mount == "hide":
                # On a mount without devices, this cannot even be opened.
                self._options[path] = ["--ro-bind", os.devnull]
            elif mount == "write" and is_within(path, Path("/dev")) and path.parts[2:3] != ("shm",):
                self._options[path] = ["--dev-bind", str(path)]
            elif mount != "pin":
                self._options[path] = ["--bind" if mount == "write" else "--ro-bind", source]

    def _pins(self, folder: Path, mounts: dict[Path, Mount]) -> list[str]:
        """Mounts that the folder's own mount then covers.

        A covered mount still keeps its folder from being renamed, and unlike a visible one it
        does not stop files from being renamed into and out of that folder.
        """
        if mounts.get(folder) != "write":
            return []
        pinned = [p for p, mount in mounts.items() if mount == "pin" and is_within(p, folder)]
        covers = [option for path in reversed(pinned) for option in ("--tmpfs", str(path))]
        return ["--bind", str(self._plan.source(folder)), str(folder), *covers] if covers else []

    def _add_caches(self) -> None:
        caches = host_caches(self._plan)
        layers = self._locked_layers() if caches and self._overlays else None
        for cache, source in caches.items():
            place = self._home / cache.place_in_home
            # pnpm's store lies in a folder that is on `PATH`, and so is shown already.
            is_shown = deciding(self._options, place) != self._home
            if is_shown and place != source:
                continue
            if layers:
                upper, work = (layers / kind / cache.place_in_home for kind in ("upper", "work"))
                upper.mkdir(parents=True, exist_ok=True)
                work.mkdir(parents=True, exist_ok=True)
                overlay = ["--overlay", str(upper), str(work)]
                self._options[place] = ["--overlay-src", str(source), *overlay]
            elif self._overlays:
                self._options[place] = ["--overlay-src", str(source), "--tmp-overlay"]
            elif cache.works_read_only and self._plan.is_offline:
                # With a network, an empty cache that can be filled is the better one.
                self._options[place] = ["--ro-bind", str(source)]
            else:
                if is_shown:
                    self._options[place] = ["--tmpfs"]
                continue
            if cache.offline_switch and self._plan.is_offline:
                self._switches[cache.offline_switch] = "true"

    def _locked_layers(self) -> Path | None:
        """Where writes to the caches are kept; None while another sandbox writes there."""
        layers = self._kept_home.with_name("bwrap-caches")
        layers.mkdir(exist_ok=True)
        lock = os.open(layers, os.O_RDONLY)
        self.callback(os.close, lock)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            return None
        return layers

    def _add_link(self, link: Path) -> None:
        holds_a_mount = any(is_within(path, link) for path in self._options)
        if not holds_a_mount and not self._is_from_host(link):
            self._options[link] = ["--symlink", os.readlink(link)]

    def _is_from_host(self, path: Path) -> bool:
        """Whether the path lies on a mount in which we can make nothing of our own."""
        around = deciding(self._options, path)
        is_ours = around is None or around == self._home or "--tmpfs" in self._options[around]
        return not is_ours or around in self._sealed

    def _make_way(self, path: Path, start: list[str]) -> None:
        """Clear what an earlier sandbox left at a mount point: bubblewrap would follow a link."""
        is_file = start[0] in ("--bind", "--ro-bind") and not os.path.isdir(start[1])
        last = None if start[0] == "--symlink" else stat.S_IFREG if is_file else stat.S_IFDIR
        place, names = self._kept_home, path.relative_to(self._home).parts
        for depth, name in enumerate(names, 1):
            place /= name
            if not os.path.lexists(place):
                return
            kind = stat.S_IFMT(place.lstat().st_mode)
            if kind != (last if depth == len(names) else stat.S_IFDIR):
                (remove_tree if kind == stat.S_IFDIR else os.unlink)(place)
                return
            if kind == stat.S_IFDIR and not os.access(place, os.R_OK | os.W_OK | os.X_OK):
                place.chmod(0o700)
