"""Tool calls in a container, beside `docker exec` through the SDK in the same container.

Run `python benchmarks/docker_calls.py [IMAGE]`. It needs an engine, and exits with 1 if a target
is missed.
"""

import asyncio
import statistics
import sys
import tempfile
from pathlib import Path

import docker
from measure import Comparison, elapsed_ms, median_ms, print_comparisons, print_table

from pinfold.core.dispatcher import Dispatcher
from pinfold.isolation import open_sandbox
from pinfold.isolation.backends.docker.engine import find_engine
from pinfold.tools import builtin_tools

TARGET = 30
ROUNDS = 7
CONTENT = "A line of a small file.\n" * 40


async def compare(name, ours, theirs):
    """Both sides take turns, so that a change in the machine's load falls on both."""
    turns = [(await median_ms(ours, 40), await median_ms(theirs, 3)) for _ in range(ROUNDS)]
    return Comparison(name, *map(statistics.median, zip(*turns, strict=True)), TARGET)


async def compare_calls(workspace, image):
    file = workspace / "small.txt"
    file.write_text(CONTENT)
    client = docker.DockerClient(find_engine().address)
    async with open_sandbox("docker", workspace=workspace, image=image, notify=report) as box:
        dispatcher = Dispatcher(builtin_tools(box, shell=True))
        (container,) = client.containers.list(filters={"label": f"pinfold.workspace={workspace}"})

        async def bash_tool():
            assert not (await dispatcher.call("bash", {"command": "true"})).is_error

        async def bash_exec():
            assert container.exec_run(["bash", "-c", "true"]).exit_code == 0

        async def read_tool():
            result = await dispatcher.call("read", {"path": file.name})
            assert result.content[0].text == CONTENT

        async def read_exec():
            assert container.exec_run(["cat", str(file)]).output.decode() == CONTENT

        return [
            await compare("bash `true`", bash_tool, bash_exec),
            await compare("read 1 KB", read_tool, read_exec),
        ]


async def start_and_stop_ms(workspace, image):
    opening = open_sandbox("docker", workspace=workspace, image=image)
    start = await elapsed_ms(opening.__aenter__)
    return start, await elapsed_ms(lambda: opening.__aexit__(None, None, None))


def report(notice):
    print(notice.message, file=sys.stderr)


async def main(image=None):
    with tempfile.TemporaryDirectory() as folder:
        workspace = Path(folder).resolve()
        comparisons = await compare_calls(workspace, image)
        lives = [await start_and_stop_ms(workspace, image) for _ in range(ROUNDS)]
    met = print_comparisons("docker exec", comparisons)
    print_table(
        ["Check and start, ms", "Stop, ms"], [map(statistics.median, zip(*lives, strict=True))]
    )
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(asyncio.run(main(*sys.argv[1:])))
