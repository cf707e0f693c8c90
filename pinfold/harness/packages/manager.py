"""Installs, updates and removes the packages of one shelf.

A package is prepared in the cache and moved into the store. Replacing settings.json then makes it
count, in one step, so a failure or a kill before that has changed nothing.
"""

import fcntl
import json
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from pinfold import locations
from pinfold.errors import SetupError, did_you_mean
from pinfold.harness.packages.contents import RECEIPT, BrokenManifest, Package, Receipt
from pinfold.harness.packages.entries import Entry, Raw, short_hash
from pinfold.harness.packages.fetching import FILES, fetch, names_entry_points
from pinfold.harness.packages.listing import Inventory, inventory
from pinfold.harness.packages.loading import locate
from pinfold.harness.packages.programs import InstallError, Programs
from pinfold.harness.packages.settings_files import SettingsFile, UsersFile
from pinfold.harness.packages.sources import FORMS, Source, parse_source
from pinfold.harness.trees import Disk, exposed, holds


@contextmanager
def exclusive(agent_dir: Path, on_wait: Callable[[], None]) -> Iterator[None]:
    """One command at a time changes packages. Locking the folder itself leaves no file behind."""
    agent_dir.mkdir(0o700, parents=True, exist_ok=True)
    descriptor = os.open(agent_dir, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            on_wait()
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


class Manager:
    """Use it inside `exclusive`. Raises `SetupError` for bad input and `InstallError` otherwise."""

    def __init__(self, file: SettingsFile, cwd: Path, workspace: Path) -> None:
        self.shelf, self._file = file.shelf, file
        self._cwd, self._workspace = cwd, workspace
        self._disk = Disk(exposed(workspace))

    @property
    def entries(self) -> list[Entry]:
        return _readable(self._file)

    @property
    def missing(self) -> list[Entry]:
        def is_missing(entry: Entry) -> bool:
            try:
                return self.locate(entry) is None
            except SetupError:
                return True

        return [e for e in self.entries if e.rest.get("autoload") is not False and is_missing(e)]

    def locate(self, entry: Entry) -> Package | None:
        return locate(self.shelf, entry, self._workspace, self._disk)

    def find(self, text: str) -> Entry:
        """The entry for a source, or for a bare name."""
        entries = self.entries
        identity = parse_source(text, str(self._cwd)).identity
        found = [entry for entry in entries if entry.source.identity == identity]
        found = found or [entry for entry in entries if entry.source.name.lower() == text.lower()]
        if len(found) == 1 or len({entry.source.identity for entry in found}) == 1:
            return found[0]
        if found:
            raise SetupError(f"Say which: {', '.join(str(entry.source) for entry in found)}.")
        nearest = did_you_mean(text, (entry.source.name for entry in entries))
        other = "a project's, add -l" if self.shelf.scope == "user" else "your own, leave out -l"
        raise SetupError(f"{self.shelf.settings} has no package {text}.{nearest} For {other}.")

    def install(self, source: Source) -> tuple[Entry, Inventory]:
        """Fetch what `source` means now, in place of any other version of it."""
        old = next((e for e in self.entries if e.source.identity == source.identity), None)
        with self._draft(source) as (draft, programs):
            if (package := self._in_place(source)) is None:
                entry, receipt = self._fetch(source, self._pins(source), draft, programs)
                package = Package(entry, self.shelf.scope, str(draft), self._disk, receipt)
            entry, holding = package.entry, inventory(package)
            if holding.is_empty:
                faults = "".join(f"\n  {fault}" for fault in holding.faults)
                raise InstallError(f"It has no extensions, skills, prompts or themes.{faults}")
            follows = None if entry.source == source else source
            entry = entry._replace(follows=follows, rest=old.rest if old else {})
            try:
                if package.receipt:
                    self._store(entry, package.receipt, draft)
                self._replace(source, self.shelf.written(entry))
            finally:
                self._sweep()
        return entry, holding

    def restore(self, entry: Entry) -> Inventory:
        """Fetch exactly what an entry pins. The settings stay as they are."""
        source = entry.source
        if source.kind == "path" and not (entry.digest and self._may_read(source)):
            raise InstallError(f"To use {source}, review it and name it in this command.")
        with self._draft(source) as (draft, programs):
            pins = [*entry.dependencies, *self._pins(source)]
            fetched, receipt = self._fetch(source, pins, draft, programs)
            if fetched.digest != entry.digest:
                raise InstallError("It has changed. Review it, and name it in this command.")
            holding = inventory(Package(entry, self.shelf.scope, str(draft), self._disk, receipt))
            self._store(entry, receipt, draft)
        return holding

    def remove(self, entry: Entry) -> None:
        self._replace(entry.source, None)
        self._sweep()

    def _fetch(
        self, source: Source, pins: Sequence[str], draft: Path, programs: Programs
    ) -> tuple[Entry, Receipt]:
        if source.kind != "path":
            return fetch(source, pins, draft, programs)
        real = source._replace(location=self._vetted(source))
        entry, receipt = fetch(real, pins, draft, programs)
        return entry._replace(source=source), receipt

    def _in_place(self, source: Source) -> Package | None:
        """A folder with no code needs no copy, and changes to it then count at once."""
        if source.kind != "path" or not os.path.isdir(real := self._vetted(source)):
            return None
        package = Package(Entry(source), self.shelf.scope, real, self._disk)
        has_code = inventory(package).extensions or names_entry_points(Path(real))
        return package if self._may_read(source) and not has_code else None

    def _vetted(self, source: Source) -> str:
        try:
            node = self._disk.node(source.location)
        except OSError as error:
            raise SetupError(f"Cannot use {source}. {error.strerror}. Write {FORMS}.") from None
        if not (node.is_folder or node.real.endswith(".py")):
            raise SetupError(f"{source} is neither a folder nor a .py file.")
        private = (Path.home(), self.shelf.agent_dir, locations.cache_dir())
        if any(holds(node.real, os.path.realpath(folder)) for folder in private):
            raise SetupError(
                f"{source} holds your home or Pinfold's files. Name a package's folder."
            )
        return node.real

    def _may_read(self, source: Source) -> bool:
        """A project's setting alone never makes the host read outside the workspace."""
        real = os.path.realpath(source.location)
        return self.shelf.scope == "user" or holds(str(self._workspace), real)

    def _pins(self, but: Source) -> list[str]:
        """All packages share one interpreter, so they must agree on the version of a wheel."""
        users = _readable(UsersFile(self.shelf.agent_dir)) if self.shelf.scope != "user" else []
        pins: list[str] = []
        for entry in (*self.entries, *users):
            source = entry.source
            if source.identity != but.identity:
                pins += entry.dependencies
                pins += [source.name + source.version] * (source.kind == "pypi")
        return pins

    @contextmanager
    def _draft(self, source: Source) -> Iterator[tuple[Path, Programs]]:
        drafts = locations.cache_dir().resolve() / "installing"
        drafts.mkdir(0o700, parents=True, exist_ok=True)
        prefix = short_hash(os.path.realpath(self.shelf.agent_dir))
        for abandoned in drafts.glob(f"{prefix}*"):
            shutil.rmtree(abandoned, ignore_errors=True)
        with tempfile.TemporaryDirectory(dir=drafts, prefix=prefix) as name:
            (draft := Path(name, "draft")).mkdir()
            try:
                yield draft, Programs(self._workspace, Path(name))
            except (OSError, BrokenManifest) as error:
                cause = str(error).replace(f"{draft}/{FILES}/", "")
                raise InstallError(f"Cannot install {source}. {cause}") from None

    def _store(self, entry: Entry, receipt: Receipt, draft: Path) -> None:
        folder = self.shelf.folder(entry)
        if Receipt.read(folder):
            return
        (draft / RECEIPT).write_text(json.dumps(receipt._asdict()))
        folder.parent.mkdir(0o700, parents=True, exist_ok=True)
        # The cache may be on another disk, and then the move is a copy that can be cut short.
        arriving = folder.with_name(".arriving")
        for leftover in (arriving, folder):
            shutil.rmtree(leftover, ignore_errors=True)
        shutil.move(draft, arriving)
        arriving.rename(folder)

    def _replace(self, source: Source, raw: Raw | None) -> None:
        def change(raws: list[Raw]) -> list[Raw]:
            same = [i for i, each in enumerate(raws) if self._identity(each) == source.identity]
            kept = [each for i, each in enumerate(raws) if i not in same]
            if raw is not None:
                kept.insert(same[0] if same else len(kept), raw)
            return kept

        if change(self._file.packages()) != self._file.packages():
            self._file.change(change)

    def _identity(self, raw: Raw) -> str | None:
        with suppress(SetupError):
            return self.shelf.read(raw).source.identity
        return None

    def _sweep(self) -> None:
        """Delete the copies that the settings no longer name."""
        store, named = self.shelf.store, {self.shelf.folder(entry) for entry in self.entries}
        for folder in set(store.glob("*")) - named:
            # Without its receipt, a folder that is half deleted does not count as installed.
            with suppress(OSError):
                (folder / RECEIPT).unlink()
            shutil.rmtree(folder, ignore_errors=True)
        with suppress(OSError):
            store.rmdir()
            store.parent.rmdir()


def _readable(file: SettingsFile) -> list[Entry]:
    """An entry that makes no sense to us may be Pi's. It is left alone; `list` names it."""
    entries = []
    for raw in file.packages():
        with suppress(SetupError):
            entries.append(file.shelf.read(raw))
    return entries
