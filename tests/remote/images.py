"""The images that the other engines are given. As a program, it writes them out as one archive."""

import subprocess
import sys
from contextlib import redirect_stdout
from functools import cache

from pinfold.isolation.backends.docker.images import RUNTIME
from tests.docker.helpers import busybox_image
from tests.support.engine import image_from

PAUSE = "pinfold-test:pause"


@cache
def small_image():
    # Its command makes it serve as the cluster's pause image too.
    return image_from(f'FROM {busybox_image()}\nENV OF_THE_IMAGE=yes\nCMD ["sleep", "inf"]\n')


def archive():
    subprocess.run(["docker", "tag", small_image(), PAUSE], check=True)
    saving = ["docker", "save", RUNTIME.tag, small_image(), PAUSE]
    return subprocess.run(saving, check=True, stdout=subprocess.PIPE).stdout


if __name__ == "__main__":
    with redirect_stdout(sys.stderr):
        content = archive()
    sys.stdout.buffer.write(content)
