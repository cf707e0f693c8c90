"""What ten extensions and 100 skills add to start-up: whole processes, one turn, default sandbox.

    python benchmarks/startup.py [--rounds N]

Each extension has a typed tool, a command and two handlers. The set-ups run in turn, after one
round to fill caches, and each figure is a median. What is added is the median of each round's own
ratio, which load disturbs least. CPU includes child processes. Exits with 1 on a miss.
"""

import argparse
import resource
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

from measure import print_table
from scene import PINFOLD, Scene, open_scene

from pinfold.testing import ScriptedModel

TARGET = 0.10
SET_UPS = [(0, 0), (10, 0), (0, 100), (10, 100)]
"""How many extensions, and how many skills."""

EXTENSION = '''
from pinfold.extensions import Block, Extension, SessionStart, ToolCallEvent


def setup(pinfold: Extension) -> None:
    @pinfold.tool
    async def count_NUMBER(path: str, word: str, ignore_case: bool = False) -> int:
        """Count a word in a file."""
        text = (await pinfold.sandbox.read_file(path)).decode()
        return text.lower().count(word.lower()) if ignore_case else text.count(word)

    @pinfold.command("note-NUMBER", "Keep a note")
    def note(text: str) -> None:
        pinfold.save("note-NUMBER", text)

    @pinfold.on(SessionStart)
    def show(event: SessionStart) -> None:
        pinfold.ui.set_status("note-NUMBER", pinfold.load("note-NUMBER", None))

    @pinfold.on(ToolCallEvent)
    def guard(event: ToolCallEvent) -> Block | None:
        return Block("No.") if "secret-NUMBER" in str(event.input) else None
'''
SKILL = (
    """---
name: skill-NUMBER
description: Convert reports of kind NUMBER to tables. Use it when the user mentions such a report.
---
"""
    + "Read the report, then fill in the table row by row.\n" * 40
)


def fill(agent_dir: Path, extensions: int, skills: int) -> None:
    files = {f"extensions/ext_{n}.py": (EXTENSION, n) for n in range(extensions)}
    files |= {f"skills/skill-{n}/SKILL.md": (SKILL, n) for n in range(skills)}
    for name, (text, number) in files.items():
        (agent_dir / name).parent.mkdir(parents=True, exist_ok=True)
        (agent_dir / name).write_text(text.replace("NUMBER", str(number)))


def one_turn(scene: Scene, agent_dir: Path) -> tuple[float, float]:
    """Wall and CPU time, in milliseconds."""
    command = [PINFOLD, "--agent-dir", str(agent_dir), "-p", "Hello"]
    cpu, began = children_cpu(), time.perf_counter()
    subprocess.run(
        command,
        cwd=scene.workspace,
        env=scene.environment,
        input=b"",
        capture_output=True,
        check=True,
    )
    return (time.perf_counter() - began) * 1000, (children_cpu() - cpu) * 1000


def children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=30)
    rounds = parser.parse_args().rounds
    times: dict[tuple[int, int], list[tuple[float, float]]] = {each: [] for each in SET_UPS}
    with open_scene() as scene, ScriptedModel(lambda request: "Hello") as model:
        folders = {each: scene.root / "agent-{}-{}".format(*each) for each in SET_UPS}
        for (extensions, skills), folder in folders.items():
            folder.mkdir()
            model.install(folder)
            fill(folder, extensions, skills)
            one_turn(scene, folder)
            request = model.requests[-1]
            tools = sum(name.startswith("count_") for name in request.tool_names)
            if (tools, request.system.count("Convert reports")) != (extensions, skills):
                sys.exit(f"The model was not given {extensions} tools and {skills} skills.")
        for _ in range(rounds):
            for each, folder in folders.items():
                times[each].append(one_turn(scene, folder))

    def added(set_up: tuple[int, int], column: int) -> float:
        pairs = zip(times[set_up], times[SET_UPS[0]], strict=True)
        return median(ours[column] / bare[column] for ours, bare in pairs) - 1

    print_table(
        ["Extensions", "Skills", "Time, ms", "CPU, ms", "Time added", "CPU added"],
        (
            [
                *each,
                *map(median, zip(*runs, strict=True)),
                *(f"{added(each, c):.1%}" for c in (0, 1)),
            ]
            for each, runs in times.items()
        ),
    )
    met = added(SET_UPS[-1], 0) < TARGET
    print(f"The target of under {TARGET:.0%} is {'met' if met else 'MISSED'}.")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
