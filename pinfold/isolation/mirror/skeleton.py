"""Makes the places in a new volume that will be mounted, then becomes another program.

It runs out there, as `python -c THIS VOLUME UID GID ENTRIES PROGRAM...`.
"""

import json
import os
import sys


def make(volume: str, uid: int, gid: int, entries: dict[str, tuple[int, str | None]]) -> None:
    """An entry is a mode, and a file's text or None for a folder."""
    if os.getuid() != uid:
        os.chown(volume, uid, gid)
        os.setgroups([])
        os.setgid(gid)
        os.setuid(uid)
    os.chdir(volume)
    for path, (_, text) in entries.items():
        os.makedirs(path if text is None else os.path.dirname(path), exist_ok=True)
        if text is not None:
            with open(path, "w", encoding="utf-8") as file:
                file.write(text)
    for path in sorted(entries, reverse=True):
        os.chmod(path, entries[path][0])


if __name__ == "__main__":
    make(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), json.loads(sys.argv[4]))
    os.execv(sys.argv[5], sys.argv[5:])
