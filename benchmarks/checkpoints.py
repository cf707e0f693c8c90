"""Checkpoints of a 50,000-file repository, against `cp -a` and `git status`.

python benchmarks/checkpoints.py [FILES]
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from measure import Comparison, print_comparisons, print_table

from pinfold.isolation.checkpoints.history import History

PER_FOLDER = 50


def ms(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return (time.perf_counter() - began) * 1000


def git(folder: Path, *arguments: str) -> None:
    identity = ["-c", "user.name=Benchmark", "-c", "user.email=b@example.com", "-c", "gc.auto=0"]
    subprocess.run(["git", *identity, *arguments], cwd=folder, check=True, capture_output=True)


def make_repository(folder: Path, files: int) -> None:
    """Files of 1 to 4 KB, all different, and packed objects as in a clone."""
    for number in range(files):
        inner = folder / f"p{number // PER_FOLDER**2}" / f"m{number // PER_FOLDER}"
        if number % PER_FOLDER == 0:
            inner.mkdir(parents=True)
        (inner / f"f{number}.txt").write_text(f"line of file {number}\n" * (50 + number % 150))
    git(folder, "init")
    git(folder, "-c", "core.bigFileThreshold=1", "add", "--all")  # Straight into a pack.
    git(folder, "commit", "--quiet", "--message=all")
    os.sync()


def checkpoint_ms(history: History) -> float:
    """What a run waits for before its first change."""
    runs = []
    elapsed = ms(lambda: runs.append(history.begin("benchmark")[0]))
    history.forget(runs[0])
    return elapsed


def main() -> None:
    files = int(sys.argv[1]) if sys.argv[1:] else 50_000
    with tempfile.TemporaryDirectory() as name:
        root = Path(name).resolve()
        work, small = root / "work", root / "small"
        make_repository(work, files)
        make_repository(small, 20)
        firsts, copies = [], []
        for number in range(3):
            history = History(work, root / f"agent{number}")
            firsts.append(checkpoint_ms(history))
            copies.append(
                ms(lambda n=number: subprocess.check_call(["cp", "-a", work, root / str(n)]))
            )
            os.sync()
        git(work, "status")
        pairs = [(checkpoint_ms(history), ms(lambda: git(work, "status"))) for _ in range(7)]
        ours, status = map(statistics.median, zip(*pairs, strict=True))
        tiny = History(small, root / "agent")
        whole_runs = [ms(lambda: tiny.finish(tiny.begin("benchmark")[0])) for _ in range(10)]

    first = Comparison("first checkpoint", *map(statistics.median, (firsts, copies)), 1 / 1.5)
    met = print_comparisons("cp -a", [first])
    met &= print_comparisons("git status", [Comparison("unchanged tree", ours, status, 1 / 5)])
    rows = [("the first", whole_runs[0]), ("a later one", statistics.median(whole_runs[1:]))]
    print_table(["Both checkpoints of a run on 20 files", "ms"], rows)
    sys.exit(not met)


if __name__ == "__main__":
    main()
