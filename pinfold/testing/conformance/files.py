"""Reading, writing and listing."""

import asyncio
import errno
import os
from pathlib import Path

import pytest

from pinfold.isolation import Sandbox, SandboxError, open_sandbox
from pinfold.isolation.probes.scene import on_host
from pinfold.testing.conformance.base import Contract, Options, editing, give_files, make_files


class FileContract(Contract):
    async def test_bytes_and_names_arrive_unchanged(self, box: Sandbox, workspace: Path) -> None:
        files = {"empty": b"", "-a b/é\n'.bin": bytes(range(256)), "big": os.urandom(5 * 2**20)}
        for name, content in files.items():
            await box.write_file(name, content)
            folder = await on_host(box)
            assert (folder / name).read_bytes() == content
            assert await box.read_file(workspace / name) == content
            assert (folder / name).stat().st_uid == os.getuid()

    async def test_a_part_of_a_file_can_be_read_or_added(self, box: Sandbox) -> None:
        await box.write_file("log", b"01234", append=True)
        await box.write_file("log", b"56789", append=True)
        assert await box.read_file("log", offset=3, size=4) == b"3456"
        assert await box.read_file("log", offset=8, size=100) == b"89"
        assert await box.read_file("log", offset=50) == b""

    async def test_a_write_keeps_mode_and_link(self, box: Sandbox, workspace: Path) -> None:
        async with editing(box) as folder:
            make_files(folder, {"run.sh": b"old"})
            (folder / "run.sh").chmod(0o751)
            (folder / "link").symlink_to("run.sh")
        await box.write_file("link", b"new")
        assert (await on_host(box) / "link").is_symlink()
        assert (folder / "run.sh").read_bytes() == b"new"
        assert await box.stat("link") == ("file", 3, 0o751)
        assert await box.resolve("link") == str(workspace / "run.sh")
        assert sorted(os.listdir(await on_host(box))) == ["link", "run.sh"]

    async def test_a_write_spares_other_hard_links(self, box: Sandbox, workspace: Path) -> None:
        store = workspace.parent / "package-store"
        store.write_bytes(b"shared")
        async with editing(box) as folder:
            os.link(store, folder / "dependency.js")
        await box.write_file("dependency.js", b"patched")
        assert (await on_host(box) / "dependency.js").read_bytes() == b"patched"
        assert store.read_bytes() == b"shared"

    async def test_failures_are_the_standard_kinds(self, box: Sandbox) -> None:
        await give_files(box, {"folder/file": b""})
        with pytest.raises(FileNotFoundError, match="missing"):
            await box.read_file("missing")
        with pytest.raises(IsADirectoryError):
            await box.read_file("folder")
        with pytest.raises(IsADirectoryError):
            await box.write_file("folder", b"x")
        with pytest.raises(NotADirectoryError):
            await box.list_dir("folder/file")
        with pytest.raises(OSError, match="Invalid argument"):
            await box.read_file("a\0b")

    async def test_what_would_hang_or_flood_is_refused(self, box: Sandbox) -> None:
        async with editing(box) as folder:
            os.mkfifo(folder / "pipe")
            with (folder / "huge").open("wb") as file:
                file.truncate(600 * 2**20)
        for attempt in (box.read_file("pipe"), box.write_file("pipe", b"x")):
            with pytest.raises(OSError, match="Not a regular file"):
                await attempt
        with pytest.raises(OSError) as refusal:
            await box.read_file("huge")
        assert refusal.value.errno == errno.EFBIG
        assert await box.read_file("huge", offset=599 * 2**20, size=2) == b"\0\0"

    async def test_a_listing_marks_folders(self, box: Sandbox) -> None:
        async with editing(box) as folder:
            make_files(folder, {"b/c": b"", ".a": b""})
            (folder / "to-b").symlink_to("b")
            (folder / "loop").symlink_to("loop")
        assert await box.list_dir() == [".a", "b/", "loop", "to-b/"]

    async def test_calls_at_once_keep_apart(self, box: Sandbox) -> None:
        await asyncio.gather(*(box.write_file(f"{n}", b"%d" % n) for n in range(300)))
        contents = await asyncio.gather(*(box.read_file(f"{n}") for n in range(300)))
        assert contents == [b"%d" % n for n in range(300)]

    async def test_the_scratch_folder_is_usable(self, box: Sandbox) -> None:
        path = f"{(await box.facts()).scratch}/output"
        await box.write_file(path, b"kept")
        assert await box.read_file(path) == b"kept"
        assert not os.listdir(await on_host(box))

    async def test_paths_start_at_the_working_folder(
        self, backend: Options, workspace: Path
    ) -> None:
        make_files(workspace, {"top": b"1", "sub/here": b"2"})
        async with open_sandbox(**backend, workspace=workspace, cwd=workspace / "sub") as box:
            assert await box.read_file("../top") + await box.read_file("here") == b"12"
        with pytest.raises(SandboxError, match="closed"):
            await box.read_file("here")
