"""Many tasks at once, each in a sandbox and a private copy of its own. It collects their patches.

python examples/many_tasks.py tasks.txt ../patches [SANDBOX]

Each line of tasks.txt is a task for the project in this folder, which is not changed. With
`kubernetes` as the sandbox, each task gets a pod. It uses your default model and image.
"""

import asyncio
import sys
from pathlib import Path

from pinfold import open_agent

AT_ONCE = 20


async def attempt(task: str, patch: Path, sandbox: str | None, turns: asyncio.Semaphore) -> str:
    try:
        async with turns, open_agent(sandbox=sandbox, copy=True, session=False) as agent:
            outcome = await agent.prompt(task)
            copy = agent.sandbox.copy
    except OSError as error:
        return f"{patch.name}: did not run: {error}"
    assert copy
    patch.write_bytes(await copy.patch())
    return f"{patch.name} (copy {copy.id}): {outcome.error or outcome.text}"


async def main(tasks_file: str, folder: str, sandbox: str | None = None) -> None:
    lines = Path(tasks_file).read_text(encoding="utf-8-sig").splitlines()
    Path(folder).mkdir(parents=True, exist_ok=True)
    turns = asyncio.Semaphore(AT_ONCE)
    attempts = [
        attempt(task, Path(folder, f"{number:02}.patch"), sandbox, turns)
        for number, task in enumerate(filter(str.strip, lines), 1)
    ]
    print(*await asyncio.gather(*attempts), sep="\n")


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
