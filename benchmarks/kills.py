"""`kill -9` at random moments of a run in bubblewrap, and then resume its session.

    python benchmarks/kills.py [--kills 200] [--seed 0] [--jobs N]

After each kill: every process of the run ends by itself; the file keeps its bytes; the session
resumes with every message that was reported as finished, and with a result for every call; and no
command has run twice, or without its call on record. Each session is killed several times over.

A moment is a seeded number of the run's JSON records and a seeded delay after the last of them, so
that the kills cover the whole run at any load. Needs Linux. Exits with 1 at a fault.
"""

import argparse
import asyncio
import json
import os
import random
import re
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import count, islice
from pathlib import Path
from typing import Any

from measure import print_table
from scene import PINFOLD, Scene, adopt_orphans, file_name, open_scene, survivors

from pinfold import open_agent
from pinfold.testing import Reply, ScriptedModel, call, say, think

KILLS_PER_SESSION = 4
SHARE_WHILE_STARTING = 0.15
LONGEST_DELAY_SECONDS = 0.01

Json = dict[str, Any]


class Fault(Exception):
    pass


def require(condition: object, fault: str) -> None:
    if not condition:
        raise Fault(fault)


def replies(numbers: Iterator[int]) -> list[Reply]:
    """A run. Each command leaves a number of its own in a file, which shows how often it ran."""

    def command() -> str:
        return f"echo mark-{next(numbers)} >> marks; sleep 0.005"

    script = f"await tools.bash({{command: '{command()}'}}); store('key', 1)"
    return [
        (think("First a server.") + call("bash", command=f"{command()}; sleep 600 &")).in_pieces(
            30
        ),
        call("read", path=file_name(0)) + call("read", path=file_name(1)),
        call("write", path="large.txt", content="A long entry.\n" * 10_000),
        call("bash", command=command()) + call("bash", command=command()),
        call("codemode", code=script),
        say("All of it is done.").in_pieces(6, pause=0.001),
    ]


class Trial:
    def __init__(self, scene: Scene, model: ScriptedModel) -> None:
        self.scene, self.model = scene, model
        self.numbers = count()
        self.marks = scene.workspace / "marks"
        self.begin_session("whole")
        self.finish_a_run()  # It fills the caches, so that the next is like those to come.
        self.starting_seconds, self.records = self.finish_a_run()

    def begin_session(self, name: str) -> None:
        self.session = self.scene.root / f"{name}.jsonl"
        self.finished: list[Json] = []
        self.marks.write_text("")

    def start(self) -> "subprocess.Popen[bytes]":
        self.model.play(replies(self.numbers))
        return subprocess.Popen(
            [PINFOLD, "--sandbox", "bwrap", "--mode", "json", "--session", self.session, "Go on."],
            cwd=self.scene.workspace,
            env=self.scene.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
        )

    def finish_a_run(self) -> tuple[float, int]:
        """How long its first record took, and how many followed."""
        began = time.monotonic()
        with self.start() as run:
            assert run.stdout
            run.stdout.readline()
            sizes = time.monotonic() - began, len(run.stdout.readlines())
        require(run.returncode == 0, "A run failed that nobody had killed.")
        return sizes

    def kill_a_run(self, chance: random.Random) -> str | None:
        """Returns the type of the run's last record; None if it had ended before the kill."""
        if chance.random() < SHARE_WHILE_STARTING:
            records, delay = 0, chance.uniform(0, self.starting_seconds)
        else:
            records = chance.randint(1, self.records)
            delay = LONGEST_DELAY_SECONDS * chance.random() ** 2
        with self.start() as run:
            assert run.stdout
            lines = list(islice(run.stdout, records))
            time.sleep(delay)
            run.kill()
            lines += run.stdout
        require(run.returncode in (0, -9), f"The run failed by itself, with {run.returncode}.")
        whole = [json.loads(line) for line in lines if line.endswith(b"\n")]
        self.finished += [each["message"] for each in whole if each["type"] == "message_end"]
        require(not (left := survivors()), f"These processes outlived the run: {left}")
        asyncio.run(self.resume())
        return (whole[-1]["type"] if whole else "none") if run.returncode else None

    async def resume(self) -> None:
        before, marks = read(self.session), read(self.marks)
        sent: list[Any] = []
        self.model.play(lambda request: sent.append(request) or "Resumed.")
        scene = self.scene
        async with open_agent(
            cwd=scene.workspace, agent_dir=scene.agent_dir, sandbox="bwrap", session=self.session
        ) as agent:
            outcome = await agent.prompt("Where were we?")
            kept = iter([message.to_json() for message in agent.messages])
        require(outcome.text == "Resumed.", f"The session did not resume: {outcome.error}")
        require(read(self.session).startswith(before), "Resuming changed what the file held.")
        # In order, since `in` consumes the iterator.
        require(all(each in kept for each in self.finished), "A finished message was lost.")

        messages = sent[-1].messages
        calls = [each for message in messages for each in message.get("tool_calls", ())]
        answered = [message["tool_call_id"] for message in messages if message["role"] == "tool"]
        require([each["id"] for each in calls] == answered, "A call has no result, or two.")
        ran = marks.decode().split()
        require(read(self.marks) == marks, "Resuming ran a command.")
        require(len(ran) == len(set(ran)), "A command ran twice.")
        recorded = set(re.findall(r"mark-\d+", json.dumps(calls)))
        require(recorded.issuperset(ran), "A command ran whose call is not in the session.")


def read(path: Path) -> bytes:
    return path.read_bytes() if path.exists() else b""


def kill_many(seeds: range) -> Counter[str]:
    """One kill for each seed. Counts them by the last record before each."""
    adopt_orphans()
    moments: Counter[str] = Counter()
    with open_scene() as scene, ScriptedModel(record=False) as model:
        os.environ.clear()
        os.environ.update(scene.environment)
        model.install(scene.agent_dir, contextWindow=10**7)
        trial = Trial(scene, model)
        for number, seed in enumerate(seeds):
            if number % KILLS_PER_SESSION == 0:
                trial.begin_session(str(seed))
            chance = random.Random(seed)
            try:
                while not (moment := trial.kill_a_run(chance)):
                    pass
            except Fault as fault:
                raise Fault(f"Seed {seed}: {fault}") from None
            moments[moment] += 1
    return moments


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0, help="that of the first kill")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="runs at a time")
    arguments = parser.parse_args()
    seeds, jobs = range(arguments.seed, arguments.seed + arguments.kills), arguments.jobs
    try:
        with ProcessPoolExecutor(jobs) as pool:
            moments = sum(pool.map(kill_many, (seeds[n::jobs] for n in range(jobs))), Counter())
    except Fault as fault:
        sys.exit(str(fault))
    print_table(["Last record before the kill", "Kills"], moments.most_common())
    print(f"{moments.total()} kills: every session resumed whole, and no process was left.")


if __name__ == "__main__":
    main()
