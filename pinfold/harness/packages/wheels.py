"""Installs wheels for one package, beside Pinfold's environment and never into it.

The installer works on a scratch environment that holds only the metadata of what Pinfold's own
has. So it fetches just what is missing, and must resolve against the versions that will be used.
"""

import os
import re
import shutil
import sys
import sysconfig
import venv
from collections.abc import Sequence
from importlib.metadata import Distribution, distributions
from importlib.util import find_spec
from pathlib import Path

from pinfold.errors import SetupError
from pinfold.harness.packages.programs import InstallError, Programs
from pinfold.harness.packages.sources import PYTHON_NAME, normalised

LIBRARY = "library"
# A name with versions and markers: no option, path or URL.
_REQUIREMENT = rf"{PYTHON_NAME}(?:[ \[(=<>~!;][\w \[\](),.=<>~!*+;'\"-]*)?"


def install_wheels(
    requirements: Sequence[str], pins: Sequence[str], folder: Path, programs: Programs
) -> dict[str, Distribution]:
    """Fill the package's library in `folder`, agreeing with `pins`. Gives what was installed."""
    for requirement in requirements:
        if not re.fullmatch(_REQUIREMENT, requirement, re.ASCII):
            raise InstallError(f"It requires {requirement!r}, which is no wheel from an index.")
    environment = programs.scratch / "environment"
    venv.create(environment, symlinks=True)
    site = next(environment.glob("lib/*/site-packages"))
    present = _by_name([entry for entry in sys.path if entry.endswith("-packages")])
    stand_ins = [_stand_in(name, each, site) for name, each in present.items()]
    constraints = programs.scratch / "constraints.txt"
    others = [pin for pin in pins if normalised(pin.partition("==")[0]) not in present]
    ours = [f"{name}=={each.version}" for name, each in present.items()]
    constraints.write_text("\n".join([*ours, *others]))

    installer = _installer(environment / "bin/python", programs)
    try:
        # As a URL, since both installers would split a path at its spaces.
        programs.run(*installer, "--constraint", constraints.as_uri(), "--", *requirements)
    except InstallError as error:
        raise InstallError(
            "It and its dependencies must be wheels on your index, and must not conflict with "
            f"the versions that Pinfold and your other packages use. {error}"
        ) from None
    for stand_in in stand_ins:
        shutil.rmtree(stand_in, ignore_errors=True)
    library = site.rename(folder / LIBRARY)
    return {name: each for name, each in _by_name([str(library)]).items() if name not in present}


def _by_name(folders: list[str]) -> dict[str, Distribution]:
    """Of two with one name, the one that would be imported."""
    found = [each for each in distributions(path=folders) if each.metadata.get_all("Name")]
    return {normalised(each.name): each for each in reversed(found)}


def _stand_in(name: str, distribution: Distribution, site: Path) -> Path:
    info = site / f"{name.replace('-', '_')}-{distribution.version}.dist-info"
    info.mkdir()
    fields = {
        "Metadata-Version": ["2.1"],
        "Name": [name],
        "Version": [distribution.version],
        "Provides-Extra": distribution.metadata.get_all("Provides-Extra") or [],
        "Requires-Dist": distribution.requires or [],
    }
    lines = (f"{key}: {value}\n" for key, values in fields.items() for value in values)
    (info / "METADATA").write_text("".join(lines), encoding="utf-8")
    (info / "RECORD").touch()
    return info


def _installer(python: Path, programs: Programs) -> list[str | Path]:
    """Neither reads the other's configuration, so the one that was given an index is used."""
    pip, uv = _find_pip(), programs.find("uv")
    if uv and (pip is None or _has_index_for_uv()):
        # Compiling would start the environment's Python, and with it a wheel's .pth files.
        options = ["--no-build", "--no-compile-bytecode", "--link-mode=copy"]
        return [uv, "pip", "install", "--python", python, *options]
    if pip is None:
        raise SetupError("Python packages need pip or uv, and neither is here. Install uv.")
    options = ["--only-binary=:all:", "--no-user", "--no-input", "--disable-pip-version-check"]
    return [python, "-I", Path(__file__).with_name("pip_runner.py"), pip, "install", *options]


def _find_pip() -> Path | None:
    """The folder of the pip beside Pinfold, else the wheel that Python keeps for environments."""
    if (spec := find_spec("pip")) and spec.origin:
        return Path(spec.origin).parents[1]
    bundled = Path(sysconfig.get_path("stdlib"), "ensurepip/_bundled")
    folder = Path(sysconfig.get_config_var("WHEEL_PKG_DIR") or bundled)
    return max(folder.glob("pip-*.whl"), default=None)


def _has_index_for_uv() -> bool:
    if any(name.startswith("PIP_") and "INDEX" in name for name in os.environ):
        return False
    config = os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config"
    files = [Path(config, "uv/uv.toml"), Path("/etc/uv/uv.toml")]
    files = [Path(named)] if (named := os.environ.get("UV_CONFIG_FILE")) else files
    settings = [name for name in os.environ if name.startswith("UV_")]
    settings += [file.read_text(errors="replace") for file in files if file.is_file()]
    return any(re.search("index|find.links", each, re.IGNORECASE) for each in settings)
