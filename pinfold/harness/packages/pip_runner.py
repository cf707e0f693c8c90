"""A script that runs the pip in the folder or wheel `argv[1]`, and lets it build nothing.

`--only-binary` is not enough: pip still builds a dependency that a wheel names by its URL.
"""

import os
import runpy
import sys
from importlib.machinery import FileFinder, PathFinder
from importlib.util import module_from_spec
from typing import Any


def refuse_programs(event: str, arguments: tuple[Any, ...]) -> None:
    """Every build and checkout is another process. Only the keyring may be one."""
    if event == "subprocess.Popen" and os.path.basename(arguments[0]) != "keyring":
        raise PermissionError("Pinfold installs wheels only, and builds nothing")


def main() -> None:
    # Putting its folder on the path would show pip everything else in there as installed.
    spec = PathFinder.find_spec("pip", [sys.argv.pop(1)])
    assert spec and spec.loader
    sys.modules["pip"] = module_from_spec(spec)
    spec.loader.exec_module(sys.modules["pip"])
    # Or a module that pip imports late could come from a wheel that it has just unpacked.
    for folder in (each for each in sys.path if each.startswith(sys.prefix)):
        sys.path_importer_cache[folder] = FileFinder(folder)
    sys.addaudithook(refuse_programs)
    runpy.run_module("pip", run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    main()
