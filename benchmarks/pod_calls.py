"""Tool calls in a pod, beside one `kubectl exec` for each in the same pod.

Run `python benchmarks/pod_calls.py [IMAGE]`. It needs a cluster set up as docs/remote.md says, and
exits with 1 if a target is missed.
"""

import asyncio
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from measure import Comparison, median_ms, print_comparisons

from pinfold.core.dispatcher import Dispatcher
from pinfold.isolation import open_sandbox
from pinfold.isolation.backends.kubernetes import KubernetesBackend
from pinfold.tools import builtin_tools

TARGET = 20
ROUNDS = 5
CONTENT = "A line of a small file.\n" * 40


async def compare(name, ours, theirs):
    turns = [(await median_ms(ours, 40), await median_ms(theirs, 1)) for _ in range(ROUNDS)]
    return Comparison(name, *map(statistics.median, zip(*turns, strict=True)), TARGET)


async def compare_calls(box, file):
    dispatcher = Dispatcher(builtin_tools(box, shell=True))
    listing = ["kubectl", "get", "pods", "-oname", f"-ljob-name={box.backend.jobs[-1]}"]
    pod = subprocess.check_output(listing, text=True).strip()
    shell = (await box.facts()).shell

    def in_pod(*argv):
        return subprocess.check_output(["kubectl", "exec", pod, "-csandbox", "--", *argv])

    async def shell_tool():
        assert not (await dispatcher.call("bash", {"command": "true"})).is_error

    async def shell_exec():
        in_pod(shell, "-c", "true")

    async def read_tool():
        assert (await dispatcher.call("read", {"path": file.name})).content[0].text == CONTENT

    async def read_exec():
        assert in_pod("cat", file).decode() == CONTENT

    return [
        await compare("shell `true`", shell_tool, shell_exec),
        await compare("read 1 KB", read_tool, read_exec),
    ]


async def main(image=None):
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as agent_dir:
        file = Path(folder).resolve() / "small.txt"
        file.write_text(CONTENT)
        options = {"workspace": folder, "agent_dir": agent_dir, "image": image}
        async with open_sandbox(KubernetesBackend(), **options) as box:
            comparisons = await compare_calls(box, file)
    return 0 if print_comparisons("kubectl exec", comparisons) else 1


if __name__ == "__main__":
    sys.exit(asyncio.run(main(*sys.argv[1:])))
