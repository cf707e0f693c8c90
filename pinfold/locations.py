"""Where Pinfold keeps things on the host. Every layer may ask."""

import os
from pathlib import Path

PACKAGE = Path(__file__).parent


def default_agent_dir() -> Path:
    """The folder of settings, keys and sessions, unless `--agent-dir` names another."""
    return Path(os.environ.get("PINFOLD_DIR") or "~/.pinfold").expanduser().absolute()


def cache_dir() -> Path:
    """The folder for what can be rebuilt. It holds native code: no sandbox may write to it."""
    import platformdirs

    return platformdirs.user_cache_path("pinfold")


def bundled(folder: str) -> Path:
    """`docs` or `images`, which lie inside an installed package and beside a checked-out one."""
    installed = PACKAGE / folder
    return installed if installed.is_dir() else PACKAGE.parent / folder
