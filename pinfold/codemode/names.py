"""What scripts call the tools."""

import re
from collections.abc import Collection


def is_identifier(name: str) -> bool:
    return name.isascii() and name.replace("$", "_").isidentifier()


def script_names(names: Collection[str]) -> list[str]:
    """For each tool, the name that a model is shown: `my-tool` becomes `my_tool`.

    A tool keeps its own name if the identifier would be another tool's too. Its own name always
    works, as in `tools["my-tool"]`.
    """
    identifiers = [
        name if is_identifier(name) else re.sub(r"^\d|[^\w$]|^$", "_", name, flags=re.ASCII)
        for name in names
    ]
    seen: set[str] = set()
    shared: set[str] = set()
    for identifier in identifiers:
        (shared if identifier in seen else seen).add(identifier)
    return [
        name if identifier in shared else identifier
        for name, identifier in zip(names, identifiers, strict=True)
    ]
