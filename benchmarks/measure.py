"""What the benchmarks share: timing, tables, and finding the peers.

Times drift with the machine's load, so a benchmark runs both sides in turn and reports the ratio.
The peers are the packages in package.json, installed in this folder or in `$PINFOLD_PEERS`.
"""

import json
import os
import shutil
import statistics
import sys
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).parent


def peers_dir() -> Path:
    """The folder whose `node_modules` holds the peers."""
    return Path(os.environ.get("PINFOLD_PEERS") or HERE).absolute()


def peer_package(name: str) -> Path:
    """The folder of a peer. Exits with advice unless the pinned version is installed."""
    pinned = json.loads((HERE / "package.json").read_text())["dependencies"][name]
    manifest = peers_dir() / "node_modules" / name / "package.json"
    if not manifest.is_file() or json.loads(manifest.read_text())["version"] != pinned:
        sys.exit(
            f"{name} {pinned} is not in {peers_dir()}. Run `npm install --ignore-scripts` in "
            f"{HERE}, or set PINFOLD_PEERS to a folder where it is installed."
        )
    return manifest.parent


def node() -> str:
    """The path of Node. Exits with advice if there is none."""
    return shutil.which("node") or sys.exit("The peers need Node 22.19 or newer on PATH.")


async def elapsed_ms(work: Callable[[], Awaitable[object]]) -> float:
    began = time.perf_counter()
    await work()
    return (time.perf_counter() - began) * 1000


async def median_ms(work: Callable[[], Awaitable[object]], rounds: int) -> float:
    """The median time of `work`, after one run to warm up."""
    await work()
    return statistics.median([await elapsed_ms(work) for _ in range(rounds)])


@dataclass(frozen=True)
class Comparison:
    """One piece of work on both sides. `target` is how many times faster Pinfold should be."""

    work: str
    ours_ms: float
    peer_ms: float
    target: float

    @property
    def ratio(self) -> float:
        return self.peer_ms / self.ours_ms

    @property
    def met(self) -> bool:
        return self.ratio >= self.target


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table with aligned columns, and a blank line."""
    lines = [list(header), *([_cell(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    for line in lines:
        print("| " + " | ".join(map(str.ljust, line, widths)) + " |")
    print(flush=True)


def print_comparisons(peer: str, comparisons: Sequence[Comparison]) -> bool:
    """Print the table, and say whether every target was met."""
    print_table(
        ["Work", "Pinfold, ms", f"{peer}, ms", "Ratio", "Target", "Met"],
        (
            [row.work, row.ours_ms, row.peer_ms, f"{row.ratio:.1f}x", f"{row.target:g}x", row.met]
            for row in comparisons
        ),
    )
    return all(row.met for row in comparisons)


def _cell(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "NO"
    if isinstance(value, float):
        return f"{value:.2f}" if abs(value) < 10 else f"{value:.1f}"
    return str(value)
