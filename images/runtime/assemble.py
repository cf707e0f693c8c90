"""Copies this system's Python and ripgrep, with their libraries and loader, into one folder.

The programs are patched to look only there. So they need no `LD_LIBRARY_PATH`, which commands
would inherit, and the image's own libraries cannot stand in for theirs.
"""

import compileall
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

UNUSED = [
    *("__pycache__", "config-*", "distutils", "ensurepip", "idlelib", "lib2to3", "pydoc_data"),
    *("sitecustomize.py", "sqlite3", "test", "tkinter", "turtle*", "unittest", "venv"),
    *("_curses*", "_dbm*", "_hashlib*", "_sqlite3*", "_ssl*", "_test*", "nis.*", "readline.*"),
]


def output_of(*argv):
    return subprocess.run(argv, check=True, capture_output=True, text=True).stdout


def assemble(root):
    programs, libraries = root / "bin", root / "lib"
    stdlib = Path(sysconfig.get_path("stdlib"))
    shutil.copytree(stdlib, libraries / stdlib.name, ignore=shutil.ignore_patterns(*UNUSED))
    programs.mkdir()
    shutil.copy(sys.executable, programs / "python3")
    shutil.copy("/usr/bin/rg", programs / "rg")
    shutil.copyfile("/init.py", root / "init.py")

    for binary in [*programs.iterdir(), *libraries.rglob("*.so")]:
        for needed in re.findall(r"(/\S+) \(0x", output_of("ldd", binary)):
            shutil.copy(needed, libraries)
    for program in programs.iterdir():
        loader = libraries / Path(output_of("patchelf", "--print-interpreter", program)[:-1]).name
        output_of("patchelf", "--set-interpreter", loader, program)
        # Unlike a RUNPATH, an RPATH also holds for extension modules, and beats the environment.
        output_of("patchelf", "--force-rpath", "--set-rpath", libraries, program)

    # The folder is mounted read-only, and copying it changes the times of its files.
    unchecked = compileall.py_compile.PycInvalidationMode.UNCHECKED_HASH
    compileall.compile_dir(libraries / stdlib.name, quiet=1, invalidation_mode=unchecked)
    output_of(programs / "python3", "-I", "-S", "-c", "import ctypes, json, socket")
    output_of(programs / "rg", "--version")


if __name__ == "__main__":
    if sys.version_info < (3, 11):  # noqa: UP036 - this is the base image's Python.
        sys.exit(
            "The base image's Python is older than 3.11. Use Debian 12, Ubuntu 24.04 or later."
        )
    assemble(Path(sys.argv[1]))
