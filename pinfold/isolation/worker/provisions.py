"""Files that the host puts in the scratch folder for commands to use, such as shims."""

from __future__ import annotations

import os


class Provisions:
    def __init__(self) -> None:
        self._files: dict[str, str] = {}

    def add(self, files: dict[str, str]) -> None:
        self._files |= files
        self.restore()

    def restore(self) -> None:
        """Write those that are missing: variables point at them, and commands clear out /tmp."""
        for path, text in self._files.items():
            if not os.path.exists(path):
                os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
                with open(path, "w", encoding="utf-8") as file:
                    file.write(text)
                os.chmod(path, 0o700)
