"""Finds the user's toolchains, and leaves out the credentials that lie beside them.

Nothing is learned from the workspace: a sandbox could point its `.venv` at any file. So the
version managers that such an environment can lead to are shown whether or not they are on `PATH`.
"""

import os
import sys
from pathlib import Path

from pinfold.isolation.backends.bwrap import system
from pinfold.isolation.globs import parents_of
from pinfold.isolation.paths import Access, access_to, follow, is_within, scan
from pinfold.isolation.plan import Plan

# The variable that moves each, its usual place, and the parts of it that are shown.
_MANAGERS = (
    ("PYENV_ROOT", "~/.pyenv", ""),
    ("UV_PYTHON_INSTALL_DIR", "$DATA/uv/python", ""),
    ("RUSTUP_HOME", "~/.rustup", ""),
    ("NVM_DIR", "~/.nvm", "versions alias nvm.sh nvm-exec"),
    ("VOLTA_HOME", "~/.volta", "bin tools"),
    ("RBENV_ROOT", "~/.rbenv", ""),
    ("ASDF_DATA_DIR", "~/.asdf", ""),
    ("MISE_DATA_DIR", "$DATA/mise", "installs shims plugins"),
    ("SDKMAN_DIR", "~/.sdkman", "candidates"),
    ("MAMBA_ROOT_PREFIX", "$DATA/mamba", "envs"),
    ("", "~/.conda", "envs"),
    ("", "~/.tool-versions", ""),
)
_PREFIX_VARIABLES = ("VIRTUAL_ENV", "CONDA_PREFIX", "JAVA_HOME", "GOROOT", "DOTNET_ROOT")
_CERTIFICATE_VARIABLES = (
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "PIP_CERT"),
    *("NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO", "CARGO_HTTP_CAINFO", "NIX_SSL_CERT_FILE"),
)
VARIABLES = (
    *(variable for variable, _, _ in _MANAGERS if variable),
    *_PREFIX_VARIABLES,
    *_CERTIFICATE_VARIABLES,
    *("PATH", "LD_LIBRARY_PATH", "PYENV_VERSION", "RBENV_VERSION", "RUSTUP_TOOLCHAIN"),
    *("CONDA_DEFAULT_ENV", "CONDA_EXE"),
)

# With one of these, a folder is an installation and nothing else: conda's, a JDK, Go, Maven.
_MARKS_OF_INSTALLATION = ("conda-meta", "lib/jvm.cfg", "pkg/tool", "bin/m2.conf", "host/fxr")
# Any other folder with a `bin` may be a project or a dotfile folder, so only these parts show.
_PARTS = ("bin", "lib", "lib64", "libexec", "include", "share", "pyvenv.cfg")
_CREDENTIALS = (
    *(".env", ".netrc", ".npmrc", ".condarc", ".mambarc", ".pypirc", "condarc", "condarc.d"),
    *("credentials", "credentials.toml", "pip.conf", "etc/npmrc", "conf/settings.xml"),
    *("conda-meta/state", "pkgs/urls", "pkgs/urls.txt", ".git/config"),
)


def user_folder(usual: str) -> str:
    """Expands `~`, and `$DATA` and `$CACHE` for the user's XDG folders."""
    data = os.environ.get("XDG_DATA_HOME") or "~/.local/share"
    cache = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    return os.path.expanduser(usual.replace("$DATA", data).replace("$CACHE", cache))


class Toolchains:
    """The system's folders and the user's programs, as rules to put beneath the plan's."""

    def __init__(self, plan: Plan) -> None:
        self.rules: dict[Path, Access] = {}
        self.links: set[Path] = set()
        """The links on the way to what is shown."""
        self._plan = plan
        self._searched: set[Path] = set()
        self._shown: tuple[str, ...] = ()
        shared = (
            *("~", "~/.local/share", "~/.local/state", "~/.config", "~/.cache", "$DATA", "$CACHE"),
            *("~/.cargo", "~/.m2", "~/.gradle", "~/.docker", "~/.ssh", "~/.aws", "$DATA/uv"),
            *("/etc", "/opt", "/run", "/srv", "/tmp", "/var/tmp", "/var/lib", "/mnt", "/media"),
        )
        # These and the folders around them hold other things too, so none is shown whole.
        self._too_wide = {"/"}
        for place in (os.path.realpath(user_folder(name)) for name in shared):
            self._too_wide.update((place, *parents_of(place)))
        self._find_all()

    def _find_all(self) -> None:
        for folder in system.FOLDERS:
            self._show(folder)
        for variable, usual, parts in _MANAGERS:
            place = os.environ.get(variable) or user_folder(usual)
            for part in parts.split() or [""]:
                self._show(os.path.join(place, part))
        for variable in _PREFIX_VARIABLES:
            self._show_prefix(Path(os.environ.get(variable, "")))
        self._show_prefix(Path(os.environ.get("CONDA_EXE", "")).parent.parent)
        for folder in dict.fromkeys(os.get_exec_path()):
            self._show_programs(Path(folder))
        for folder in os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep):
            self._show(folder)
        # The worker's own Python.
        self._show(Path(sys.base_prefix, "lib"))
        self._show(Path(sys.base_prefix, sys.platlibdir))
        self._show(os.path.realpath(sys.executable))
        certificates = {os.environ.get(variable, "") for variable in _CERTIFICATE_VARIABLES}
        for path in (*system.settings(), *sorted(certificates)):
            self._show(path)
        for path in system.SECRETS:
            self._hide(Path(path))
        # After each `pip install`, this hook would fail to rewrite pyenv's read-only shims.
        pyenv = Path(os.environ.get("PYENV_ROOT") or user_folder("~/.pyenv"))
        self._hide(pyenv.resolve() / "pyenv.d/exec")

    def _locate(self, path: Path | str) -> Path | None:
        """The real path, unless it is missing, or the plan or a sandbox decides what it is."""
        if not os.path.isabs(path) or not os.path.exists(path):
            return None
        real, links = follow(path)
        if any(is_within(link, self._plan.workspace) for link in links):
            return None
        if any(access_to(self._plan.paths, link) == "write" for link in links):
            return None
        self.links.update(links)
        return None if access_to(self._plan.paths, real) in ("write", "hide") else real

    def _show(self, path: Path | str) -> None:
        real = self._locate(path)
        if real is None or str(real) in self._too_wide or f"{real}/".startswith(self._shown):
            return
        if access_to(self._plan.paths, real) is None and system.is_reachable(real):
            self.rules[real] = "read"
            self._shown += (f"{real}/",)
            if real.parts[1] == "etc":
                self.rules |= dict.fromkeys(system.private_files(real), "hide")
            else:
                self._hide_credentials(real)

    def _hide(self, path: Path) -> None:
        is_there = os.path.exists(path) and os.path.realpath(path) == str(path)
        if is_there and access_to(self._plan.paths, path) is None:
            self.rules[path] = "hide"

    def _hide_credentials(self, folder: Path) -> None:
        """In a toolchain, and in each version or environment that it manages."""
        folders = [str(folder)]
        for nest in ("versions", "envs", "node", "."):
            if nest != "." or folder.name in ("versions", "envs"):
                folders += [entry.path for entry in scan(folder / nest)]
        for place in folders:
            names = {entry.name for entry in scan(place)}
            for name in _CREDENTIALS:
                if name.partition("/")[0] in names and os.path.exists(f"{place}/{name}"):
                    self._hide(Path(place, name))

    def _show_prefix(self, prefix: Path) -> None:
        real = self._locate(prefix)
        if real is None or is_within(real, self._plan.workspace) or str(real) == "/usr":
            return
        if str(real) in self._too_wide:
            # `pip install --user` keeps its modules here.
            if real.name == ".local":
                self._show(real / "lib")
            return
        if any(os.path.exists(f"{real}/{mark}") for mark in _MARKS_OF_INSTALLATION):
            self._show(real)
        for part in _PARTS:
            self._show(f"{real}/{part}")
        self._hide_credentials(real)

    def _show_programs(self, folder: Path) -> None:
        """A folder of programs, what they need beside it, and what its links lead to."""
        real = self._locate(folder)
        if real is None or real in self._searched or is_within(real, self._plan.workspace):
            return
        self._searched.add(real)
        if str(real) in self._too_wide or str(real) in ("/usr/bin", "/usr/sbin", "/bin", "/sbin"):
            return
        if real.name in ("bin", "sbin", "condabin"):
            self._show_prefix(real.parent)
        self._show(real)
        for entry in scan(real):
            if entry.is_symlink():
                target = os.path.normpath(os.path.join(real, os.readlink(entry)))
                if not target.startswith(self._shown):
                    self._show_program(entry.path)

    def _show_program(self, link: str) -> None:
        program = self._locate(link)
        if program is None or not (program.is_file() and os.access(program, os.X_OK)):
            return
        modules = [folder for folder in program.parents if folder.name == "node_modules"]
        if modules:
            self._show(modules[-1])
        elif program.parent.name == "bin":
            self._show_programs(program.parent)
        self._show(program)
