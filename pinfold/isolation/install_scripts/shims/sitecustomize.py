"""Stops pip and uv from building what they have downloaded. Every Python in the sandbox loads it.

Their own switches give way to a project's `no-binary` setting, and pip's does not cover URLs,
archives or git. So this looks at where a build runs: the project's own folders are built in
place, and all else in a folder of the tool's. It has to work on any Python 3.8 or newer.
"""

import os
import sys


def _refuse_unless_allowed(package: str) -> None:
    name = package.lower().replace("_", "-").replace(".", "-")
    if name not in os.environ.get("PINFOLD_PYTHON_BUILDS", "").split():
        print(
            f"Pinfold's --ignore-scripts forbids building {package or 'this package'} from source. "
            "Use a wheel. The user can allow a package from an index with --allow-builds NAME.",
            file=sys.stderr,
            flush=True,
        )
        os._exit(1)  # From either caller, an exception would bury this in a traceback.


def _watch_pip(event: str, details: "tuple[object, ...]") -> None:
    """pip gives a build a Python path of its own, so it is stopped before it starts one."""
    if event != "subprocess.Popen" or details[0] != sys.executable:
        return
    folders = str(details[2]).split("/")
    for folder, inner in zip(folders, [*folders[1:], ""]):  # noqa: B905 (Python 3.8)
        # Python ends a temporary folder's name with eight random characters.
        if folder[:-8] in ("pip-install-", "pip-wheel-", "pip-download-", "pip-req-build-"):
            _refuse_unless_allowed(inner.rpartition("_")[0])  # NAME_HASH


def _check_uv_build() -> None:
    try:
        folders = os.getcwd().split("/")
    except FileNotFoundError:  # The working folder is gone, so it is no build's.
        return
    # `uv build` unpacks the project's own archive in a temporary folder at the top of that cache.
    is_own = len(folders) > 3 and folders[-3].startswith("sdists-v") and folders[-2][:4] == ".tmp"
    if not is_own and any(folder.startswith("sdists-v") for folder in folders):
        _refuse_unless_allowed(folders[-4])  # NAME/VERSION/REVISION/src
    if "checkouts" in folders and folders[folders.index("checkouts") - 1].startswith("git-v"):
        _refuse_unless_allowed("")


def _load_shadowed_module() -> None:
    """This Python may have a `sitecustomize` of its own."""
    sys.path[:] = [folder for folder in sys.path if folder != os.path.dirname(__file__)]
    ours = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ModuleNotFoundError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, ours)


if __name__ == "sitecustomize":
    if any("pip" in os.path.basename(word) for word in getattr(sys, "orig_argv", sys.argv)[:3]):
        sys.addaudithook(_watch_pip)
    if sys.argv == ["-c"]:
        _check_uv_build()
    _load_shadowed_module()
