"""Fills a new folder from an archive or another folder. Nothing lands or points outside it."""

import hashlib
import os
import stat
import tarfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from pinfold.harness.packages.programs import InstallError
from pinfold.harness.trees import holds
from pinfold.isolation.hostfiles import read_inside
from pinfold.isolation.paths import BULK, scan

MAX_FILES = 50_000
MAX_BYTES = 512 << 20


class _Filling:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True)
        self.room = MAX_BYTES
        self._folder, self._count = folder.resolve(), 0
        self._links: dict[Path, str] = {}

    def count(self, size: int) -> None:
        self._count, self.room = self._count + 1, self.room - size
        if self._count > MAX_FILES or self.room < 0:
            raise InstallError(f"It is over {MAX_FILES:,} files or {MAX_BYTES >> 20} MiB.")

    def file(self, name: str, content: bytes, mode: int) -> None:
        place = self._place(name)
        place.write_bytes(content)
        place.chmod(0o755 if mode & stat.S_IXUSR else 0o644)

    def link(self, name: str, target: str) -> None:
        self._links[self._place(name)] = target

    def finish(self) -> None:
        """Links are made last, so nothing is written through one. Those that lead out go."""
        made = [place for place in self._links if not place.exists()]
        for place in made:
            place.symlink_to(self._links[place])
        for place in [p for p in made if not holds(str(self._folder), os.path.realpath(p))]:
            place.unlink()

    def _place(self, name: str) -> Path:
        path = PurePosixPath(name)
        if path.is_absolute() or ".." in path.parts or not path.parts:
            raise InstallError(f"It has a file that would land outside its folder: {name!r}.")
        (self._folder / path).parent.mkdir(parents=True, exist_ok=True)
        return self._folder / path


def unpack(archive: Path, folder: Path) -> None:
    """The files and links beneath the archive's top folder."""
    filling = _Filling(folder)
    try:
        with tarfile.open(archive) as members:
            for member in members:
                filling.count(member.size)
                name = member.name.removeprefix("./")
                name = name if name.startswith(("/", "../")) else name.partition("/")[2]
                if member.issym():
                    filling.link(name, member.linkname)
                elif name and member.isfile() and (content := members.extractfile(member)):
                    filling.file(name, content.read(), member.mode)
    except (tarfile.TarError, EOFError, zlib.error) as error:
        raise InstallError(f"Its archive is damaged: {error}.") from None
    filling.finish()


def copy(source: Path, folder: Path) -> str:
    """Copy a real folder but for its dot-files and bulk, or one file. Gives their digest."""
    filling, digest = _Filling(folder), hashlib.sha256()
    root = source if source.is_dir() else source.parent
    for path in _kept(source) if source == root else [source]:
        name, mode = str(path.relative_to(root)), path.lstat().st_mode
        if stat.S_ISLNK(mode):
            content = os.fsencode(target := os.readlink(path))
            filling.link(name, target)
        elif stat.S_ISREG(mode):
            filling.file(name, content := read_inside(root, path, filling.room), mode)
        else:
            continue
        filling.count(len(content))
        digest.update(b"%s\0%d\0%d\0" % (os.fsencode(name), stat.S_IFMT(mode), len(content)))
        digest.update(content)
    filling.finish()
    return f"sha256-{digest.hexdigest()}"


def _kept(folder: Path) -> Iterator[Path]:
    for entry in sorted(scan(folder), key=lambda entry: entry.name):
        if not entry.name.startswith(".") and entry.name not in BULK:
            is_folder = entry.is_dir(follow_symlinks=False)
            yield from _kept(Path(entry)) if is_folder else [Path(entry)]
