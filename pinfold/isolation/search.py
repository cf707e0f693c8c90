"""Walking and searching: what to ask ripgrep, and how to read what it prints."""

import errno
import os
import re
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing, suppress
from pathlib import Path
from typing import NamedTuple

from pinfold.isolation.globs import glob_matcher, parents_of
from pinfold.isolation.link import Link
from pinfold.isolation.plan import Plan
from pinfold.isolation.process import Process, drain
from pinfold.isolation.worker.guard import HIDE, Guard

# A line of a file, or the remark that ripgrep makes in its place on meeting a binary one.
_RECORD = re.compile(
    rb"\./(?:[^\0\n]*: (?:binary file matches|WARNING: stopped searching)[^\0\n]*\n"
    rb"|([^\0]+)\0(\d+)([:-])([^\n]*)\n)"
)
# As a file type, a glob of this kind lets ripgrep skip files without overruling `.gitignore`.
_PLAIN_NAME_GLOB = re.compile(r"[\w.*?-]+(\{[\w.,-]+\})?")
_FOLDERS_AT_ONCE = 1000
_GITIGNORE_BYTES = 1 << 20


class Match(NamedTuple):
    path: str
    """Relative to the searched folder; for a searched file, its name."""
    line: int
    text: str
    """Without the line ending. Bytes that are not UTF-8 appear as surrogate escapes."""
    is_context: bool


async def walk(link: Link, plan: Plan, path: str, glob: str | None, limit: int | None) -> list[str]:
    wanted = glob_matcher(glob or "*")
    found: list[str] = []
    folders = {""}
    flags = ["--files", *_order(limit)]
    async with aclosing(_ripgrep(link, plan, path, flags, b"\0")) as batches:
        async for batch, visible in batches:
            for file in filter(visible, (name[2:] for name in os.fsdecode(batch).split("\0")[:-1])):
                if file.rpartition("/")[0] not in folders:
                    new = [folder for folder in parents_of(file) if folder not in folders]
                    folders.update(new)
                    found += [f"{folder}/" for folder in new if wanted(folder)]
                if wanted(file):
                    found.append(file)
            if limit is not None and len(found) >= limit:
                break
    empty = [name for name in await _empty_folders(link, path, list(folders)) if wanted(name)]
    if empty:
        found += [f"{name}/" for name in await _not_left_out(link, plan, path, empty)]
    return sorted(found, key=lambda name: name.split("/"))[:limit]


async def _empty_folders(link: Link, path: str, parents: list[str]) -> list[str]:
    """ripgrep lists only files, so these are looked for in the folders that it has shown."""
    names = []
    for start in range(0, len(parents), _FOLDERS_AT_ONCE):
        some = parents[start : start + _FOLDERS_AT_ONCE]
        names += await link.ask("empty_folders", list, path=path, parents=some)
    return [link.checked(name, str) for name in names]


async def _not_left_out(link: Link, plan: Plan, path: str, folders: list[str]) -> list[str]:
    """Those of the `folders` beneath `path` that ripgrep would have entered."""
    from pinfold.isolation.git.ignored import parse_patterns, verdict

    root = Path(await link.ask("resolve", str, path=path))
    visible = _visibility(plan, str(root))
    lineages = {name: [*parents_of(name), name] for name in folders if visible(name)}
    above = [base for base in root.parents if base.is_relative_to(plan.workspace)]
    beneath = {root / parent for lineage in lineages.values() for parent in lineage[:-1]}
    own = {}
    for base in [*above, root, *beneath]:
        with suppress(OSError):
            content = await link.ask(
                "read", bytes, path=str(base / ".gitignore"), offset=0, size=_GITIGNORE_BYTES
            )
            own[base] = parse_patterns(content, base)

    def is_skipped(folder: Path) -> bool:
        patterns = [pattern for base in reversed(folder.parents) for pattern in own.get(base, ())]
        return folder.name == ".git" or bool(verdict(patterns, folder, True))

    return [name for name, up in lineages.items() if not any(is_skipped(root / n) for n in up)]


async def search(
    link: Link,
    plan: Plan,
    path: str,
    flags: list[str],
    glob: str | None,
    context: int,
    limit: int | None,
) -> list[Match]:
    wanted = glob_matcher(glob or "*")
    flags = [*flags, *_order(limit), "--line-number", "--with-filename", "--no-heading"]
    flags += [f"--context={context}", "--no-context-separator", "--crlf"]
    if glob and _PLAIN_NAME_GLOB.fullmatch(glob):
        flags += [f"--type-add=wanted:{glob}", "--type=wanted"]
    by_file: dict[str, list[Match]] = {}
    count = 0
    current, rows, unparsed = b"", None, b""
    async with aclosing(_ripgrep(link, plan, path, flags, b"\n")) as batches:
        async for batch, visible in batches:
            # A name with a newline in it can be cut in two by a batch's end.
            batch, position = unparsed + batch, 0
            while record := _RECORD.match(batch, position):
                position = record.end()
                raw_name, line, separator, text = record.groups()
                if raw_name is None:
                    continue
                if raw_name != current:
                    current, name = raw_name, os.fsdecode(raw_name)
                    rows = by_file.setdefault(name, []) if visible(name) and wanted(name) else None
                if rows is None:
                    continue
                count += separator == b":"
                if limit is not None and count > limit:
                    _drop_lead_up(rows, context)
                    return _in_order(by_file)
                decoded = text.removesuffix(b"\r").decode(errors="surrogateescape")
                rows.append(Match(name, int(line), decoded, separator == b"-"))
            unparsed = batch[position:]
    return _in_order(by_file)


def _drop_lead_up(rows: list[Match], context: int) -> None:
    """Remove the context of a match that is itself left out."""
    reach = max((row.line + context for row in rows if not row.is_context), default=0)
    rows[:] = [row for row in rows if row.line <= reach]


def _order(limit: int | None) -> list[str]:
    """Sorting costs ripgrep its threads, so it sorts only where we stop it early."""
    return [] if limit is None else ["--sort=path"]


def _in_order(by_file: dict[str, list[Match]]) -> list[Match]:
    return [row for name in sorted(by_file, key=lambda n: n.split("/")) for row in by_file[name]]


async def _ripgrep(
    link: Link, plan: Plan, path: str, flags: list[str], terminator: bytes
) -> AsyncGenerator[tuple[bytes, Callable[[str], bool]], None]:
    """Yield whole records, many at a time, and the policy's test for the paths in them."""
    process = Process(link, stdin=False, merge_stderr=False)
    async with process.running("ripgrep", path=path, flags=flags) as folder:
        visible = _visibility(plan, link.checked(folder, str))
        pending, total = bytearray(), 0
        async for data in process.stdout:
            total += len(data)
            if total > plan.policy.output:
                limit = plan.policy.output.human_readable()
                raise OSError(errno.EFBIG, f"The search found over {limit}. Narrow it")
            pending += data
            if terminator in data:
                end = pending.rindex(terminator) + 1
                yield bytes(pending[:end]), visible
                del pending[:end]
        complaint = (await drain(process.stderr, plan.policy.output)).decode(errors="replace")
        # 1 is for no match, and a silent 2 for a file that could not be opened.
        if complaint or await process.wait() > 2:
            # ripgrep goes on to advise flags, which no caller can pass.
            cause = complaint.partition("Consider enabling")[0]
            reason = cause.strip().removeprefix("rg: ")[:2000] or "ripgrep was killed"
            raise OSError(errno.EINVAL, f"The search failed: {reason}")


def _visibility(plan: Plan, folder: str) -> Callable[[str], bool]:
    if not any(a == HIDE and path.is_relative_to(folder) for path, a in plan.paths.items()):
        return lambda name: True
    guard = Guard({str(path): access for path, access in plan.paths.items()}, "read")
    return lambda name: guard.access(os.path.join(folder, name)) != HIDE
