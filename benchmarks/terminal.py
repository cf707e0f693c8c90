"""The terminal interface beside Pi's: whole processes on a pseudo-terminal, one scripted model.

    python benchmarks/terminal.py [--rounds N] [start|flood|stream|session...]

Pinfold runs in bubblewrap and Pi in no sandbox, each in its default screen mode. The terminal
answers queries at once, so neither waits for a reply. A key counts as taken when it is drawn.
Memory is the sum of the peak resident sizes of the agent and all that it keeps running.
Needs Linux. Exits with 1 if a target is missed.
"""

import argparse
import fcntl
import json
import os
import pty
import re
import select
import shutil
import signal
import struct
import subprocess
import sys
import termios
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import cycle
from pathlib import Path
from statistics import median

from agent import add_turn
from measure import Comparison, node, peer_package, print_comparisons, print_table
from scene import PINFOLD, Scene, family_of, open_scene, status_of

from pinfold.core.session import Session
from pinfold.testing import ScriptedModel, call, say

TARGET = 2.0
NOTICEABLE_MS = 100
"""The longest that a key or a command may take to answer."""
PATIENCE_SECONDS = 120
FLOOD = "yes 'a line of output from a noisy build step' | head -c 100000000"
SHAPES = {
    "paragraph": ("", "Some **bold** words and `code` in one endless paragraph. "),
    "list": ("", "- an item with **bold** words and `code`\n"),
    "code": ("```python\n", "total = sum(item.price for item in items)  # cents\n"),
}
REPLIES = {b"\x1b[c": b"\x1b[?62;22c", b"\x1b]11;?": b"\x1b]11;rgb:0000/0000/0000\x1b\\"}


class Terminal:
    def __init__(self, command: Sequence[str], scene: Scene) -> None:
        self._fd, theirs = pty.openpty()
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 40, 100, 0, 0))
        modes = termios.tcgetattr(theirs)
        modes[3] &= ~termios.ECHO  # Or the kernel would draw the keys.
        termios.tcsetattr(theirs, termios.TCSANOW, modes)
        self._seen = b""
        self.began = time.perf_counter()
        self.process = subprocess.Popen(
            command, cwd=scene.workspace, env=scene.environment | {"TERM": "xterm-256color"},
            stdin=theirs, stdout=theirs, stderr=theirs, start_new_session=True,
        )  # fmt: skip
        os.close(theirs)

    def type(self, text: str) -> None:
        self._seen = b""
        os.write(self._fd, text.encode())

    def wait_for(self, text: str) -> float:
        """Returns the milliseconds since the process began."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while text.encode() not in self._seen:
            if time.monotonic() > deadline:
                sys.exit(f"{self.process.args!r} never drew {text!r}: {self._words()}")
            self._seen = self._seen[-4000:]
            self.read(0.1)
        return (time.perf_counter() - self.began) * 1000

    def _words(self) -> str:
        return re.sub(r"\x1b\[[\d;?]*\w|[─\r\x1b]", "", self._seen.decode(errors="replace"))

    def answer_ms(self, typed: str, drawn: str) -> float:
        self.type(typed)
        asked = (time.perf_counter() - self.began) * 1000
        return self.wait_for(drawn) - asked

    def read(self, seconds: float) -> None:
        if select.select([self._fd], [], [], seconds)[0]:
            data = os.read(self._fd, 1 << 20)
            for query in re.findall(b"|".join(map(re.escape, REPLIES)), data):
                os.write(self._fd, REPLIES[query])
            self._seen += data

    def pause(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            self.read(left)

    def cpu_ms(self) -> float:
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) * 1000 / os.sysconf("SC_CLK_TCK")

    def megabytes(self) -> float:
        peaks = (status_of(each).get("VmHWM", "0") for each in family_of(self.process.pid))
        return sum(int(peak.split()[0]) for peak in peaks) * 1024 / 1e6

    def close(self) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        os.close(self._fd)


class Bench:
    def __init__(self, scene: Scene, model: ScriptedModel, rounds: int) -> None:
        self.scene, self.model, self._rounds = scene, model, rounds
        pi = peer_package("@earendil-works/pi-coding-agent")
        entry = json.loads((pi / "package.json").read_text())["bin"]["pi"]
        self._commands = ([PINFOLD, "--sandbox", "bwrap"], [node(), str(pi / entry)])

    @contextmanager
    def open(self, command: Sequence[str], *, ready: bool = True) -> Iterator[Terminal]:
        terminal = Terminal(command, self.scene)
        try:
            if ready:
                terminal.wait_for("scripted")
                terminal.pause(1)
            yield terminal
        finally:
            terminal.close()

    def both(self, measure: Callable[[Sequence[str]], Sequence[float]]) -> list[list[float]]:
        """For each figure, Pinfold's median and Pi's."""
        rounds = [[measure(command) for command in self._commands] for _ in range(self._rounds)]
        figures = range(len(rounds[0][0]))
        return [[median(run[side][n] for run in rounds) for side in (0, 1)] for n in figures]

    def start(self, command: Sequence[str]) -> list[float]:
        self.model.play([say("All **done** now. FINIS")])
        with self.open(command, ready=False) as terminal:
            terminal.type("Ω")
            takes_keys = terminal.wait_for("Ω")
            is_ready = terminal.wait_for("scripted")
            terminal.pause(1)
            at_prompt = terminal.megabytes()
            terminal.answer_ms("\r", "FINIS")
            return [takes_keys, is_ready, at_prompt, terminal.megabytes()]

    def flood(self, command: Sequence[str]) -> list[float]:
        self.model.play([call("bash", command=FLOOD), say("FINIS")])
        with self.open(command) as terminal:
            asked, waits = self.model.request_count, list[float]()
            terminal.answer_ms("Go\r", "noisy")
            for letter in cycle("αβγδεζηθικλμνξπρστυφχψω"):
                waits.append(terminal.answer_ms(f"\x7f{letter}", letter))
                terminal.pause(0.02)
                if self.model.request_count == asked + 2:
                    break
            return [median(waits), max(waits)]

    def stream(self, command: Sequence[str], shape: str, size: int) -> float:
        start, unit = SHAPES[shape]
        text = start + unit * (size // len(unit))
        self.model.play([say(f"{start}{unit}READY"), say(f"{text}FINIS").in_pieces(50, 0.001)])
        with self.open(command) as terminal:
            terminal.answer_ms("Warm up\r", "READY")
            terminal.pause(0.5)
            before = terminal.cpu_ms()
            terminal.answer_ms("Go\r", "FINIS")
            return terminal.cpu_ms() - before

    def session(self, command: Sequence[str]) -> list[float]:
        if not (original := self.scene.root / "long.jsonl").exists():
            with Session.create(self.scene.workspace, path=original) as session:
                for number in range(2500):
                    add_turn(session, number)
        copy = shutil.copy(original, original.with_stem("resumed"))
        with self.open([*command, "--session", str(copy)], ready=False) as terminal:
            terminal.type("Ω")
            takes_keys = terminal.wait_for("Ω")
            is_shown = terminal.wait_for("forty squares")
            is_ready = terminal.wait_for("scripted")
            terminal.pause(2)
            terminal.answer_ms("\x7f/tree", "tree")
            terminal.pause(0.5)
            return [takes_keys, is_shown, is_ready, terminal.answer_ms("\r", "Tree")]


def compare_start(bench: Bench) -> bool:
    keys, ready, memory, later = bench.both(bench.start)
    figures = {"ready to send, ms": ready, "at the prompt, MB": memory, "after a turn, MB": later}
    rows = [[name, ours, pis, f"{pis / ours:.2f}x"] for name, (ours, pis) in figures.items()]
    met = print_comparisons("Pi", [Comparison("the prompt takes keys", keys[0], keys[1], TARGET)])
    print_table(["Start", "Pinfold", "Pi", "Ratio"], rows)
    return met and memory[1] / memory[0] >= TARGET


def compare_flood(bench: Bench) -> bool:
    usual, worst = bench.both(bench.flood)
    heading = ["A key while 100 MB is printed", "Pinfold, ms", "Pi, ms"]
    print_table(heading, [["median", *usual], ["slowest", *worst]])
    return usual[0] < NOTICEABLE_MS


def compare_stream(bench: Bench) -> bool:
    rows, met = [], True
    for shape in SHAPES:

        def measure(command: Sequence[str], shape: str = shape) -> list[float]:
            return [bench.stream(command, shape, size) for size in (25_000, 100_000)]

        quarter, whole = bench.both(measure)
        growth = [f"{whole[side] / quarter[side]:.1f}x" for side in (0, 1)]
        rows.append([shape, whole[0], growth[0], whole[1], growth[1]])
        met &= whole[0] < 5 * quarter[0]
    heading = ["100 KB streamed", "Pinfold, CPU ms", "Over 25 KB", "Pi, CPU ms", "Over 25 KB"]
    print_table(heading, rows)
    return met


def compare_session(bench: Bench) -> bool:
    keys, shown, ready, tree = bench.both(bench.session)
    empty = bench.both(bench.start)[1]
    rows = [["takes keys", *keys], ["history is shown", *shown], ["ready to send", *ready]]
    rows += [["(ready to send, with no session)", *empty], ["/tree opens", *tree]]
    print_table(["10,000 entries", "Pinfold, ms", "Pi, ms"], rows)
    return max(shown[0] - empty[0], tree[0]) < NOTICEABLE_MS


ROWS = {
    "start": compare_start,
    "flood": compare_flood,
    "stream": compare_stream,
    "session": compare_session,
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(ROWS))
    arguments = parser.parse_args()
    if unknown := set(arguments.rows) - set(ROWS):
        parser.error(f"there is no row {unknown.pop()}")
    with open_scene() as scene, ScriptedModel(record=False) as model:
        model.install(scene.agent_dir, contextWindow=100_000_000)
        bench = Bench(scene, model, arguments.rounds)
        Bench(scene, model, 1).both(bench.start)  # To fill caches.
        met = [ROWS[name](bench) for name in arguments.rows or ROWS]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
