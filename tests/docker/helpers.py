import time

from tests.support.engine import image_from


async def sh(box, script):
    """The output of a script that must succeed."""
    done = await box.exec(["sh", "-ec", script])
    assert done.exit_code == 0, done.stderr.decode()
    return done.stdout.decode().strip()


async def fails(box, script):
    return (await box.exec(["sh", "-c", script])).exit_code != 0


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def busybox_image():
    """No C library, no /etc, no /tmp."""
    return image_from("""
FROM $BASE AS build
RUN apt-get update && apt-get install --yes busybox-static \\
 && mkdir -p /out/bin && cp /bin/busybox /out/bin && /out/bin/busybox --install /out/bin
FROM scratch
COPY --from=build /out /
""")
