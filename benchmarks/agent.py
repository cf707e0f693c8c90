"""Pinfold in its default sandbox against Pi in none: whole processes, on one scripted model.

    python benchmarks/agent.py [--rounds N] [ROW...]

Time is from start to exit: the median of runs made in turn, after one each to fill caches. CPU
includes child processes. Every run must give the model the expected results, the same for both.

Memory is the sum of the peak resident sizes (VmHWM) of the agent and of each process that it keeps:
for Pinfold, two of bubblewrap and the worker. A page that they share counts once for each, and the
short-lived commands count on neither side. It comes from a run of its own, in which the last answer
is held back until the sandbox is surely up. Needs Linux. Exits with 1 if a target is missed.
"""

import argparse
import asyncio
import json
import resource
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from statistics import median
from typing import NamedTuple

from measure import Comparison, node, peer_package, print_comparisons, print_table
from scene import (
    PINFOLD,
    Scene,
    adopt_orphans,
    family_of,
    file_name,
    file_text,
    open_scene,
    status_of,
    survivors,
)

from pinfold import Agent, open_agent
from pinfold.core.events import Event, MessageStart, MessageUpdate
from pinfold.core.messages import AssistantMessage, Text, ToolCall, ToolResultMessage, UserMessage
from pinfold.core.session import Session
from pinfold.testing import ModelRequest, Reply, ScriptedModel, call

TARGET = 2.0
SETTLING_SECONDS = 0.5
MAX_PROMPT_CHARACTERS = 5200
SESSION_BYTES = 50_000_000
EARLY_TURN, LATE_TURN, TURNS_SAMPLED = 20, 2000, 15
GROWTH_ROUNDS = 6

READS_SCRIPT = """let size = 0;
for (let n = 0; n < 500; n++) {
  size += (await tools.read({path: `src/module_${n % 50}.py`})).length;
}
return `total ${size}`;"""
COMMANDS_SCRIPT = """let sum = 0;
for (let n = 0; n < 200; n++) sum += Number((await tools.bash({command: `echo ${n}`})).output);
return `total ${sum}`;"""


class Job(NamedTuple):
    title: str
    calls: Sequence[Reply] = ()
    results: Sequence[str] = ()
    """How each tool result in the last request must end."""
    has_script: bool = False
    resumes: bool = False
    rounds: int = 3


JOBS = {
    "turn": Job("one turn", rounds=15),
    "reads": Job(
        "200 turns of read",
        [call("read", path=file_name(n)) for n in range(200)],
        [file_text(n) for n in range(200)],
    ),
    "commands": Job(
        "200 turns of bash",
        [call("bash", command=f"echo turn {n}") for n in range(200)],
        [f"turn {n}" for n in range(200)],
    ),
    "script-reads": Job(
        "a script of 500 reads",
        [call("codemode", code=READS_SCRIPT)],
        [f"total {sum(len(file_text(n)) for n in range(500))}"],
        has_script=True,
    ),
    "script-commands": Job(
        "a script of 200 commands",
        [call("codemode", code=COMMANDS_SCRIPT)],
        [f"total {sum(range(200))}"],
        has_script=True,
    ),
    "resume": Job(
        "resume a compacted 50 MB session", results=[file_text(n) for n in range(20)], resumes=True
    ),
}
ROWS = [*JOBS, "growth", "prompt"]


class Cost(NamedTuple):
    ms: float
    cpu_ms: float
    megabytes: float


class Bench:
    def __init__(self, scene: Scene, model: ScriptedModel) -> None:
        self.scene, self.model = scene, model
        self.last_request: ModelRequest | None = None
        pi = peer_package("@earendil-works/pi-coding-agent")
        entry = json.loads((pi / "package.json").read_text())["bin"]["pi"]
        # Named, so that a machine without bubblewrap cannot pass off a lesser sandbox's figures.
        self.commands = {
            "Pinfold": [PINFOLD, "--sandbox", "bwrap"],
            "Pi": [node(), str(pi / entry)],
        }

    def run(self, who: str, job: Job, *, weigh: bool = False) -> Cost:
        """One checked run. With `weigh` only its memory counts; without, only its times."""
        peaks: dict[int, float] = {}

        def note_peaks(processes: Sequence[int]) -> None:
            for each in processes:
                if peak := status_of(each).get("VmHWM"):
                    peaks[each] = int(peak.split()[0]) * 1024 / 1e6

        def before_last_answer() -> None:
            if weigh:
                time.sleep(SETTLING_SECONDS)
                note_peaks(family_of(process.pid))

        self._play(job, before_last_answer)
        command, scene = self._command(who, job), self.scene
        cpu_before, began = _cpu_of_children(), time.perf_counter()
        with subprocess.Popen(
            command, cwd=scene.workspace, env=scene.environment,
            stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
        ) as process:  # fmt: skip
            while weigh and "VmHWM" in status_of(process.pid):
                note_peaks([*peaks])
                time.sleep(0.002)
            status = process.wait()
            seconds = time.perf_counter() - began
            assert process.stdout
            self._check(who, job, status, process.stdout.read())
        if left := survivors():
            sys.exit(f"{who} left processes behind: {left}")
        return Cost(seconds * 1000, (_cpu_of_children() - cpu_before) * 1000, sum(peaks.values()))

    def _play(self, job: Job, before_last_answer: Callable[[], None]) -> None:
        calls, self.last_request = iter(job.calls), None

        def reply(request: ModelRequest) -> Reply | str:
            if following := next(calls, None):
                return following
            self.last_request = request
            before_last_answer()
            return "Done."

        self.model.play(reply)

    def _command(self, who: str, job: Job) -> list[str]:
        command = [*self.commands[who], "-p", "Go on."]
        if job.has_script and who == "Pi":
            command += ["--tools", "read,bash,edit,write,codemode"]
        if job.resumes:
            if not (original := self.scene.root / "long.jsonl").exists():
                write_long_session(self.scene.workspace, original)
            command += ["--session", str(shutil.copy(original, original.with_stem("resumed")))]
        return command

    def _check(self, who: str, job: Job, status: int, output: bytes) -> None:
        if status or output != b"Done.\n" or not self.last_request:
            sys.exit(f"{who} failed at {job.title}: status {status}, output {output!r}.")
        results = [text.strip() for text in self.last_request.tool_results]
        if len(results) != len(job.results) or not all(map(str.endswith, results, job.results)):
            sys.exit(f"{who} gave the model wrong results at {job.title}: {str(results)[:500]}")
        if job.resumes and "So far, so good." not in self.last_request.prompts[0]:
            sys.exit(f"{who} did not send the session's summary.")


def _cpu_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def write_long_session(workspace: Path, path: Path) -> None:
    """Turns that each read a file, compacted every 400, with the last 20 kept."""
    with Session.create(workspace, path=path) as session:
        while not path.exists() or path.stat().st_size < SESSION_BYTES:
            prompts = [add_turn(session, number) for number in range(-380, 20)]
            session.append_compaction("So far, so good.", prompts[-20], 100_000)


def add_turn(session: Session, number: int) -> str:
    """Returns the id of its prompt's entry."""
    model = {"api": "openai-completions", "provider": "scripted", "model": "scripted"}
    path = file_name(number)
    read = ToolCall(id=f"call_{len(session.tree)}", name="read", arguments={"path": path})
    prompt = session.append_message(UserMessage(content=f"What is in {path}?"))
    text, answer = Text(text=file_text(number)), Text(text="It holds forty squares.")
    for message in (
        AssistantMessage(content=[read], stop_reason="toolUse", **model),
        ToolResultMessage(tool_call_id=read.id, tool_name="read", content=[text]),
        AssistantMessage(content=[answer], stop_reason="stop", **model),
    ):
        session.append_message(message)
    return str(prompt["id"])


def compare(bench: Bench, job: Job, rounds: int | None) -> list[Cost]:
    """Pinfold's cost, and Pi's."""
    runs: dict[str, list[Cost]] = {who: [] for who in bench.commands}
    for _ in range(1 + (rounds or job.rounds)):
        for who in runs:
            runs[who].append(bench.run(who, job))
    return [
        Cost(
            median(cost.ms for cost in costs[1:]),
            median(cost.cpu_ms for cost in costs[1:]),
            bench.run(who, job, weigh=True).megabytes,
        )
        for who, costs in runs.items()
    ]


def report_jobs(bench: Bench, jobs: Sequence[Job], rounds: int | None) -> bool:
    costs = [(job.title, *compare(bench, job, rounds)) for job in jobs]
    fast = print_comparisons(
        "Pi", [Comparison(title, ours.ms, pi.ms, TARGET) for title, ours, pi in costs]
    )
    light = [pi.megabytes >= TARGET * ours.megabytes for _, ours, pi in costs]
    print_table(
        ["Work", "Pinfold, MB", "Pi, MB", "Ratio", "Met", "Pinfold, CPU ms", "Pi, CPU ms", "Ratio"],
        (
            [
                *(title, ours.megabytes, pi.megabytes, f"{pi.megabytes / ours.megabytes:.1f}x"),
                *(met, ours.cpu_ms, pi.cpu_ms, f"{pi.cpu_ms / ours.cpu_ms:.1f}x"),
            ]
            for (title, ours, pi), met in zip(costs, light, strict=True)
        ),
    )
    return fast and all(light)


async def read_turns(agent: Agent, model: ScriptedModel, turns: int) -> list[tuple[float, float]]:
    """The agent's CPU ms in each of the last turns: apart from sending, and with it.

    Sending is all from the request's encoding to the first piece of its answer.
    """
    answered: list[float] = []
    ready: list[float] = []

    def watch(event: Event) -> None:
        if isinstance(event, MessageStart) and isinstance(event.message, AssistantMessage):
            ready.append(time.thread_time() * 1000)
        elif isinstance(event, MessageUpdate) and len(answered) < len(ready):
            answered.append(time.thread_time() * 1000)

    model.play([*(call("read", path=file_name(n), limit=2) for n in range(turns)), "Done."])
    unsubscribe = agent.subscribe(watch)
    outcome = await agent.prompt("Go on.")
    unsubscribe()
    results = [each for each in agent.messages if isinstance(each, ToolResultMessage)]
    if not outcome.ok or len(results) < turns or any(each.is_error for each in results):
        sys.exit(f"The long run failed: {outcome.error}")
    costs = [(ready[n + 1] - answered[n], answered[n + 1] - answered[n]) for n in range(turns)]
    return costs[-TURNS_SAMPLED:]


async def report_growth(bench: Bench) -> bool:
    """A young session and an old one take turns, since even CPU time drifts with the load."""
    scene, model = bench.scene, bench.model
    opening = partial(open_agent, cwd=scene.workspace, agent_dir=scene.agent_dir, sandbox="bwrap")
    early: list[tuple[float, float]] = []
    late: list[tuple[float, float]] = []
    async with opening() as young, opening() as old:
        await read_turns(old, model, LATE_TURN)
        for _ in range(GROWTH_ROUNDS):
            await young.new_session()
            early += await read_turns(young, model, EARLY_TURN + TURNS_SAMPLED // 2)
            late += await read_turns(old, model, TURNS_SAMPLED)
    own, whole = ([median(turn[n] for turn in turns) for turns in (early, late)] for n in (0, 1))
    met = own[1] <= TARGET * own[0]
    print_table(
        ["A turn of read, CPU ms", f"Turn {EARLY_TURN}", f"Turn {LATE_TURN:,}", "At most twice"],
        [["apart from sending", *own, met], ["with sending", *whole, "no target"]],
    )
    return met


def report_prompt(bench: Bench) -> bool:
    sizes = {}
    for who in bench.commands:
        bench.run(who, JOBS["turn"])
        request = bench.last_request
        assert request
        schemas = json.dumps(request.json["tools"], separators=(",", ":"), ensure_ascii=False)
        sizes[who] = len(request.system) + len(schemas)
    met = sizes["Pinfold"] < MAX_PROMPT_CHARACTERS
    print_table(
        ["Characters", "Pinfold, with codemode", "Pi, without", f"Under {MAX_PROMPT_CHARACTERS:,}"],
        [["prompt and schemas", sizes["Pinfold"], sizes["Pi"], met]],
    )
    return met


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"any of: {', '.join(ROWS)}")
    parser.add_argument("--rounds", type=int, help="timed runs a side: 3, or 15 of one turn")
    arguments = parser.parse_args()
    rows = arguments.rows or ROWS
    if unknown := set(rows) - set(ROWS):
        parser.error(f"no such row: {', '.join(unknown)}")
    if arguments.rounds is not None and arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    adopt_orphans()
    met = True
    with open_scene() as scene, ScriptedModel(record=False) as model:
        model.install(scene.agent_dir, contextWindow=10**7)
        bench = Bench(scene, model)
        if jobs := [JOBS[row] for row in rows if row in JOBS]:
            met &= report_jobs(bench, jobs, arguments.rounds)
        if "growth" in rows:
            met &= asyncio.run(report_growth(bench))
        if "prompt" in rows:
            met &= report_prompt(bench)
    sys.exit(not met)


if __name__ == "__main__":
    main()
