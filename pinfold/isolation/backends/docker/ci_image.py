"""Builds an image that holds this very Pinfold, whether it is a checkout or installed."""

import shutil
import tempfile
import tomllib
from importlib.metadata import requires
from pathlib import Path

from pinfold.isolation.backends.docker.images import CI, SANDBOX, Builder
from pinfold.locations import PACKAGE, bundled


def build_ci_image(builder: Builder, tag: str) -> None:
    """It is the default image, which must have been built, with Pinfold added."""
    with tempfile.TemporaryDirectory() as temporary:
        context = Path(temporary)
        _copy(CI.folder, context)
        _copy(PACKAGE, context / "package" / "pinfold")
        for name in ("docs", "images"):
            _copy(bundled(name), context / "package" / "pinfold" / name)
        (context / "requirements.txt").write_text("\n".join(_dependencies()))
        builder.build_folder(context, tag, SANDBOX.tag)


def _dependencies() -> list[str]:
    """A checkout's metadata dates from its installation, so its own list comes first."""
    project = PACKAGE.parent / "pyproject.toml"
    if bundled("images").parent == project.parent:
        return list(tomllib.loads(project.read_text())["project"]["dependencies"])
    return requires("pinfold") or []


def _copy(source: Path, target: Path) -> None:
    ignore = shutil.ignore_patterns("__pycache__")
    shutil.copytree(source, target, ignore=ignore, dirs_exist_ok=True)
