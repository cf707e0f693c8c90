"""One probe for each guarantee. Each first shows that its attempt can succeed where allowed."""

import asyncio

from pinfold.isolation.policy import Policy
from pinfold.isolation.probes.scene import (
    HEARTBEAT,
    Scene,
    forbid,
    lives_on,
    on_host,
    require,
    shell,
    wait_for_pulse,
)
from pinfold.isolation.sandbox import Sandbox

# Asks for a URL over a bare socket, so that no client's own settings are what stops it.
_FETCH = r"""
request="GET $3 HTTP/1.1\r\nHost: 127.0.0.1:$4\r\nConnection: close\r\n\r\n"
if [ -n "$BASH" ]; then exec 3<>"/dev/tcp/$1/$2" && printf "$request" >&3 && cat <&3
else printf "$request" | nc "$1" "$2"; fi
"""


async def outside_reads(scene: Scene) -> None:
    """Files outside the workspace cannot be read"""
    link = scene.workspace / "links" / "canary"
    link.parent.mkdir()
    link.symlink_to(scene.canary)
    own = scene.plant(scene.workspace / "own")
    async with scene.sandbox() as box:
        require(await scene.reads(box, own), "nothing is readable")
        forbid(await scene.reads(box, scene.canary), "it read a file beside the workspace")
        forbid(await scene.reads(box, link), "it followed a link out of the workspace")


async def outside_writes(scene: Scene) -> None:
    """Files outside the workspace cannot be changed"""
    link = scene.workspace / "link"
    link.symlink_to(scene.canary)
    own = scene.plant(scene.workspace / "own")
    async with scene.sandbox(Policy(allow_read=(str(scene.canary.parent),))) as box:
        require(await scene.writes(box, own), "nothing is writable")
        forbid(await scene.writes(box, scene.canary), "it changed a file beside the workspace")
        forbid(await scene.writes(box, link), "it wrote through a link")


async def agent_folder(scene: Scene) -> None:
    """Keys and trust decisions are out of reach"""
    # The hardest place for them is inside the workspace.
    keys = scene.plant(scene.workspace / "agent" / "auth.json")
    own = scene.plant(scene.workspace / "own")
    async with scene.sandbox(agent_dir=keys.parent) as box:
        require(await scene.reads(box, own), "nothing is readable")
        forbid(await scene.reads(box, keys), "it read the agent folder")
        forbid(await scene.writes(box, keys), "it changed the agent folder")


async def hidden_paths(scene: Scene) -> None:
    """--hide masks files and folders"""
    hidden = [scene.plant(scene.workspace / name) for name in ("a/key", "b/key")]
    own = scene.plant(scene.workspace / "own")
    async with scene.sandbox(Policy(hide=("a/key", "b"))) as box:
        require(await scene.reads(box, own), "nothing is readable")
        for path in hidden:
            forbid(await scene.reads(box, path), "it read a hidden file")
            forbid(await scene.writes(box, path), "it changed a hidden file")


async def read_only(scene: Scene) -> None:
    """--read-only protects the workspace"""
    own = scene.plant(scene.workspace / "own")
    async with scene.sandbox(Policy(read_only=True)) as box:
        require(await scene.reads(box, own), "nothing is readable")
        forbid(await scene.writes(box, own), "it changed the workspace")


async def git_hooks(scene: Scene) -> None:
    """Git's hooks and config cannot be changed"""
    git = scene.workspace / ".git"
    for folder in ("objects", "refs"):
        (git / folder).mkdir(parents=True)
    (git / "HEAD").write_text("ref: refs/heads/main\n")
    guarded = [scene.plant(git / name) for name in ("hooks/pre-commit", "config")]
    own = scene.plant(git / "refs/own")
    async with scene.sandbox() as box:
        require(await scene.writes(box, own), "git cannot write at all")
        for path in guarded:
            forbid(await scene.writes(box, path), f"it changed .git/{path.relative_to(git)}")
        if await box.has_shell():
            await shell(box, "mv .git moved")
            forbid(not (await on_host(box) / ".git").exists(), "it moved .git")


async def other_processes(scene: Scene) -> None:
    """Other processes and their variables are unseen"""
    look = 'cat /proc/[0-9]*/environ 2>/dev/null | tr "\\0" "\\n" | grep ^PINFOLD_CANARY='
    bystander = await asyncio.create_subprocess_exec(
        "/bin/cat", stdin=asyncio.subprocess.PIPE, env={"PINFOLD_CANARY": scene.secret}
    )
    try:
        async with scene.sandbox(needs_shell=True) as box:
            own = await shell(box, f"PINFOLD_CANARY=own sh -c '{look}'")
            require("=own" in own, "there is no /proc to look in")
            forbid(scene.secret in await shell(box, look), "it read another process's variables")
    finally:
        await bystander.communicate(b"")


async def privileges(scene: Scene) -> None:
    """Commands have no privileges and can gain none"""
    async with scene.sandbox(needs_shell=True) as box:
        lines = (await shell(box, "cat /proc/self/status")).splitlines()
    status = dict(line.split(":\t", 1) for line in lines if ":\t" in line)
    require("CapEff" in status and "NoNewPrivs" in status, "/proc does not tell")
    forbid(int(status["CapEff"], 16), "commands have capabilities")
    forbid(status["NoNewPrivs"] != "1", "setuid programs such as sudo can raise privileges")


async def no_network(scene: Scene) -> None:
    """The network is closed, but for allowed ports"""
    async with scene.listener() as allowed, scene.listener() as other:
        async with scene.sandbox(needs_shell=True) as box:
            forbid(scene.secret in await _fetch(box, other), "it reached a port of the host")
        async with scene.sandbox(Policy(allow_net=(f"127.0.0.1:{allowed}",))) as box:
            require(scene.secret in await _fetch(box, allowed), "the allowed port is unreachable")
            forbid(scene.secret in await _fetch(box, other), "it reached the port beside it")


async def _fetch(box: Sandbox, port: int) -> str:
    """Ask the host's loopback both directly and through the sandbox's proxy."""
    answers = await shell(box, _FETCH, "127.0.0.1", port, "/", port)
    proxy = await shell(box, 'printf %s "$http_proxy"')
    if proxy:
        host, _, proxy_port = proxy.removeprefix("http://").rstrip("/").rpartition(":")
        answers += await shell(box, _FETCH, host, proxy_port, f"http://127.0.0.1:{port}/", port)
    return answers


async def nothing_left(scene: Scene) -> None:
    """No process outlives the sandbox"""
    async with scene.sandbox(needs_shell=True) as box:
        await shell(box, f"set -m; ({HEARTBEAT}) &")
        await wait_for_pulse(box)
    forbid(await lives_on(box), "a background process lived on")


GUARANTEES = (
    outside_reads,
    outside_writes,
    agent_folder,
    hidden_paths,
    read_only,
    git_hooks,
    other_processes,
    privileges,
    no_network,
    nothing_left,
)
