"""The executor beside Pi's default sandbox; then its limits, and its upkeep over many scripts.

Usage: python benchmarks/codemode.py [speed] [limits] [upkeep]. Exits 1 if a target is missed.
"""

import asyncio
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from measure import HERE, Comparison, node, peer_package, print_comparisons, print_table

from pinfold.codemode import Codemode, Limits

ROUNDS = 11
READ_100_TIMES = """
    let total = 0;
    for (let i = 0; i < 100; i++) {
      const text = await tools.read({name: "%s"});
      total += text.length + text.charCodeAt(i * 500);
    }
    return total;"""
# Work, target ratio, script.
JOBS = [
    ("fresh VM, `return 1`", 50, "return 1"),
    (
        "1,000 calls in turn",
        3,
        """let sum = 0;
        for (let n = 0; n < 1000; n++) sum += (await tools.double({n})).n;
        return sum;""",
    ),
    (
        "1,000 calls at once",
        4,
        """const all = await Promise.all(Array.from({length: 1000}, (_, n) => tools.double({n})));
        return all.reduce((sum, {n}) => sum + n, 0);""",
    ),
    ("100 results of 100 KB, ASCII", 4, READ_100_TIMES % "ascii"),
    ("100 results of 100 KB, not ASCII", 4, READ_100_TIMES % "unicode"),
    (
        "filter a 5 MB log",
        1,
        """const lines = (await tools.read({name: "log"})).split("\\n");
        const errors = lines.filter((line) => line.includes(" ERROR "));
        return [lines.length, errors.length, errors.at(-1)];""",
    ),
    (
        "the same, by regex, with counts",
        1,
        """const counts = {};
        for (const line of (await tools.read({name: "log"})).split("\\n")) {
          const found = /ERROR (\\w+) .* took=(\\d+)ms/.exec(line);
          if (found && Number(found[2]) > 500) counts[found[1]] = (counts[found[1]] ?? 0) + 1;
        }
        return counts;""",
    ),
]

LIMIT_SECONDS = 0.3
ALLOWED_MS = 50
TIMEOUT = f'// @options: {{"timeout_ms": {LIMIT_SECONDS * 1000:.0f}}}\n'
RUNAWAYS = {
    "endless loop": "while (true) {}",
    "endless promise chain": "while (true) await null",
    "runaway regex": '/(a+)+$/.test("a".repeat(64) + "!")',
    "long built-ins": "const a = Array.from({length: 1e5}, Math.random); for (;;) a.toSorted()",
    "large copies": "const a = new Uint8Array(1e8); for (;;) a.fill(1).slice()",
    "timeout_ms, computing": TIMEOUT + "while (true) {}",
    "timeout_ms, waiting": TIMEOUT + "await tools.hang()",
    "timeout_ms, calling": TIMEOUT + "while (true) await tools.double({n: 1})",
}
# These have no set moment. Each prints the time just before it goes wrong.
FAULTS = {
    "memory exhausted": "const a = []; for (;;) { text(Date.now()); a.push(new Uint8Array(1e6)) }",
    "deep recursion": "text(Date.now()); (function f() { f() })()",
    "promise that cannot settle": "text(Date.now()); await new Promise(() => {})",
}


def make_texts() -> dict[str, str]:
    pick = random.Random(0)
    log = "".join(
        f"2026-03-01T12:{n // 60 % 60:02}:{n % 60:02}Z {pick.choice(['INFO'] * 19 + ['ERROR'])} "
        f"{pick.choice(['auth', 'billing', 'search'])} GET /v1/items/{pick.randrange(10**6)} "
        f"took={pick.randrange(1000)}ms\n"
        for n in range(80_000)
    )
    unicode = 'größe = "日本語のテキスト 🙂"; // naïve\n' * 2000
    return {
        "ascii": log[:100_000],
        "unicode": unicode.encode()[:100_000].decode(errors="ignore"),
        "log": log[:5_000_000],
    }


async def double(args: Any) -> Any:
    return {"n": args["n"] * 2}


async def hang(args: Any) -> None:
    await asyncio.Event().wait()


async def speed() -> bool:
    texts = make_texts()

    async def read(args: Any) -> str:
        return texts[args["name"]]

    codemode = Codemode({"double": double, "read": read})
    package = peer_package("@earendil-works/pi-codemode")
    comparisons = []
    with tempfile.NamedTemporaryFile("w") as texts_file:
        Path(texts_file.name).write_text(json.dumps(texts))
        command = [node(), str(HERE / "codemode_peer.mjs"), str(package), texts_file.name]
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        ) as peer:
            assert peer.stdin and peer.stdout
            for work, target, script in JOBS:
                ours, theirs = [], []
                for _ in range(1 + ROUNDS):
                    print(json.dumps(script), file=peer.stdin, flush=True)
                    answer = json.loads(peer.stdout.readline())
                    await asyncio.sleep(0.05)  # Pi ends its worker after it has answered
                    began = time.perf_counter()
                    result = await codemode.run(script)
                    ours.append((time.perf_counter() - began) * 1000)
                    theirs.append(answer["ms"])
                    if not result.ok or result.value != answer.get("value"):
                        sys.exit(
                            f"{work}: Pinfold gave {result.error or result.value}, Pi {answer}"
                        )
                medians = statistics.median(ours[1:]), statistics.median(theirs[1:])
                comparisons.append(Comparison(work, *medians, target))
    return print_comparisons("Pi", comparisons)


async def watch_lag(lags_ms: list[float]) -> None:
    while True:
        began = time.perf_counter()
        await asyncio.sleep(0.001)
        lags_ms.append((time.perf_counter() - began) * 1000 - 1)


async def limits() -> bool:
    tools = {"double": double, "hang": hang}
    await Codemode().run("return 1")
    rows = []
    for work, script in (RUNAWAYS | FAULTS).items():
        by_compute = work in RUNAWAYS and not script.startswith(TIMEOUT)
        codemode = Codemode(
            tools, limits=Limits(compute_seconds=LIMIT_SECONDS if by_compute else 30)
        )
        late_ms, worst_lags_ms = [], []
        for _ in range(7):
            lags_ms: list[float] = []
            watcher = asyncio.create_task(watch_lag(lags_ms))
            await asyncio.sleep(0.005)
            began = time.time()
            result = await codemode.run(script)
            ended = time.time()
            await asyncio.sleep(0.05)  # a large VM is freed after its result
            watcher.cancel()
            if not result.error or result.error.kind != ("script" if work in FAULTS else "timeout"):
                sys.exit(f"{work}: ended with {result.error}")
            printed = [getattr(item, "text", "") for item in result.output]
            due = int(printed[-1]) / 1000 if work in FAULTS else began + LIMIT_SECONDS
            late_ms.append((ended - due) * 1000)
            worst_lags_ms.append(max(lags_ms))
        # A busy machine stalls any process now and then, so the verdict goes by the median run.
        late, lag = statistics.median(late_ms), statistics.median(worst_lags_ms)
        rows.append(
            [work, late, max(late_ms), lag, max(worst_lags_ms), max(late, lag) < ALLOWED_MS]
        )
    columns = ["Overshoot, ms", "Worst run", "Longest loop lag, ms", "Worst run"]
    print_table(["Script", *columns, f"Under {ALLOWED_MS}"], rows)
    return all(row[-1] for row in rows)


def footprint() -> tuple[float, int]:
    """Resident MiB and open descriptors."""
    kib = subprocess.check_output(["ps", "-o", "rss=", "-p", str(os.getpid())])
    return int(kib) / 1024, len(os.listdir("/dev/fd"))


async def upkeep() -> bool:
    codemode = Codemode({"double": double, "hang": hang})
    scripts = [
        ("return (await tools.double({n: 2})).n", True),
        ("text('x'.repeat(10000)); tools.hang(); exit()", True),
        ("await tools.double({})", False),
        ("return (", False),
        ('// @options: {"timeout_ms": 1}\nwhile (true) {}', False),
    ]
    rows = []
    for count in range(1, 11_001):
        script, succeeds = scripts[count % len(scripts)]
        if (await codemode.run(script)).ok != succeeds:
            sys.exit(f"wrong outcome for: {script}")
        if count % 2000 == 1000:
            rows.append((count, *footprint()))
    print_table(["Scripts run", "Resident MiB", "Descriptors"], rows)
    return rows[-1][1] - rows[0][1] < 5 and rows[-1][2] == rows[0][2]


async def main() -> bool:
    parts = {"speed": speed, "limits": limits, "upkeep": upkeep}
    if not parts.keys() >= set(sys.argv[1:]):
        sys.exit(__doc__)
    outcomes = [await parts[name]() for name in sys.argv[1:] or parts]
    return all(outcomes)


if __name__ == "__main__":
    sys.exit(0 if asyncio.run(main()) else 1)
