"""The user's image needs nothing of ours, and cannot change how the sandbox starts."""

import pytest

from pinfold.isolation import SandboxUnavailable
from tests.docker.helpers import busybox_image, sh
from tests.support.engine import image_from


async def use_every_file_tool(box):
    await box.write_file("folder/caf\xe9.txt", b"needle\n")
    assert await box.read_file("folder/caf\xe9.txt") == b"needle\n"
    assert await box.walk(glob="*.txt") == ["folder/caf\xe9.txt"]


async def test_busybox(container):
    async with container(busybox_image()) as box:
        await use_every_file_tool(box)
        assert (await box.facts()).shell == "/bin/sh"
        assert await sh(box, "cp /bin/busybox /tmp/echo; /tmp/echo hello") == "hello"


async def test_an_image_with_no_shell(container):
    async with container(image_from("FROM scratch\nCOPY Dockerfile /\n")) as box:
        await use_every_file_tool(box)
        assert not await box.has_shell()


async def test_the_images_own_start_up_is_ignored(container, containers, api, workspace):
    (workspace / "data").mkdir()
    (workspace / "data" / "file").write_text("the host's")
    image = image_from(f"""
FROM {busybox_image()}
RUN mkdir /store /lib && echo kept > /store/file && echo junk > /lib/libc.so.6
ENV GREETING=hello LD_LIBRARY_PATH=/lib LD_PRELOAD=/lib/libc.so.6 PYTHONHOME=/nowhere
VOLUME /store {workspace}/data
USER 77
WORKDIR {workspace}/made-by-the-image
HEALTHCHECK --interval=1s CMD touch {workspace}/checked
ENTRYPOINT ["/bin/false"]
CMD ["ignored"]
""")
    try:
        async with container(image) as box:
            await use_every_file_tool(box)
            assert await sh(box, "echo $GREETING; cat /store/file data/file") == (
                "hello\nkept\nthe host's"
            )
            described = api.inspect_container(containers()[0])
        assert described["Config"]["Healthcheck"]["Test"] == ["NONE"]
        assert sorted(path.name for path in workspace.iterdir()) == ["data", "folder"]
        (store,) = (m["Name"] for m in described["Mounts"] if m["Destination"] == "/store")
        assert store not in {volume["Name"] for volume in api.volumes()["Volumes"]}

        (workspace / "data" / "file").unlink()
        (workspace / "data").rmdir()
        with pytest.raises(SandboxUnavailable, match="declares a VOLUME"):
            async with container(image):
                pass
        assert not (workspace / "data").exists()
    finally:
        api.remove_image(image)
