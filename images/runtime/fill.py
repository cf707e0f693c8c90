"""Copies the runtime into the volume at /volume, where it appears whole or not at all."""

import fcntl
import os
import shutil

if __name__ == "__main__":
    fcntl.flock(os.open("/volume", os.O_RDONLY), fcntl.LOCK_EX)
    if not os.path.exists("/volume/runtime"):
        shutil.rmtree("/volume/draft", ignore_errors=True)
        shutil.copytree("/.pinfold/runtime", "/volume/draft")
        os.rename("/volume/draft", "/volume/runtime")
