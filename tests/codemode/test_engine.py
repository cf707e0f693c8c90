"""Loading the engine: its check, its cache, and what a process pays for it."""

import asyncio
import json
import os
import shutil
import subprocess
import sys

import pytest

from pinfold.codemode import Codemode, cache, engine
from pinfold.codemode.ticker import Ticker

# Prints the result, whether it had to compile, and how often the loop turned meanwhile.
FIRST_SCRIPT = """
import asyncio, json, sys
from pinfold.codemode import Codemode

async def main():
    running, turns = asyncio.create_task(Codemode().run("return 6 * 7")), 0
    while not running.done():
        turns += 1
        await asyncio.sleep(0.005)
    print(json.dumps([running.result().value, "pinfold.codemode.snapshot" in sys.modules, turns]))

asyncio.run(main())
"""


def python(code, **environment):
    command = [sys.executable, "-c", code]
    return subprocess.Popen(command, env=os.environ | environment, stdout=subprocess.PIPE)


def report(process):
    output = process.communicate()[0]
    assert process.returncode == 0
    return json.loads(output)


def test_a_damaged_entry_is_rebuilt_by_two_first_runs_at_once_and_then_used(tmp_path):
    entry = tmp_path / "pinfold" / "codemode" / engine._cache_key()
    entry.parent.mkdir(parents=True)
    entry.write_bytes(b"\x7fELF" * 100)
    for process in [python(FIRST_SCRIPT, XDG_CACHE_HOME=str(tmp_path)) for _ in range(2)]:
        value, compiled, turns = report(process)
        assert (value, compiled) == (42, True)
        assert turns > 10  # compiling on the loop would allow two or three
    assert list(entry.parent.iterdir()) == [entry]
    assert report(python(FIRST_SCRIPT, XDG_CACHE_HOME=str(tmp_path)))[:2] == [42, False]


@pytest.fixture
def cache_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return tmp_path / "pinfold" / "codemode"


def test_the_cache_is_private(cache_folder):
    cache.write("key", b"code")
    modes = [path.stat().st_mode & 0o777 for path in (cache_folder.parent, cache_folder)]
    assert (modes, cache.read("key")) == ([0o700, 0o700], b"code")
    (cache_folder / "key").chmod(0o666)
    assert cache.read("key") is None


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:-1], lambda data: data.replace(b"o", b"0")]
)
def test_damage_is_detected(cache_folder, damage):
    cache.write("key", b"code")
    (cache_folder / "key").write_bytes(damage((cache_folder / "key").read_bytes()))
    assert cache.read("key") is None


def test_a_folder_that_cannot_be_written_is_no_error(cache_folder):
    cache_folder.parent.write_text("a file in the way")
    cache.write("key", b"code")
    assert cache.read("key") is None


def test_old_entries_are_removed(cache_folder):
    cache.write("old", b"code")
    cache.write("recent", b"code")
    os.utime(cache_folder / "old", (0, 0))
    cache.write("new", b"code")
    assert {path.name for path in cache_folder.iterdir()} == {"recent", "new"}


async def test_another_copy_is_checked_and_a_failure_is_retried(tmp_path):
    copy = tmp_path / "copy.wasm"
    codemode = Codemode(engine=copy)
    missing = (await codemode.run("return 1")).error
    assert missing.kind == "sandbox"
    assert str(copy) in missing.message
    copy.write_bytes(engine.installed_path().read_bytes() + b"\0")
    assert engine.QUICKJS_SHA256 in (await codemode.run("return 1")).error.message
    shutil.copy(engine.installed_path(), copy)
    assert (await codemode.run("return 1")).value == 1


def test_importing_and_declaring_load_nothing_heavy():
    code = """
import json, sys
from pinfold.codemode import Codemode
Codemode({"a": print}).declarations()
print(json.dumps([name for name in ("wasmtime", "ctypes", "pydantic") if name in sys.modules]))
"""
    assert report(python(code)) == []


def test_limits_still_hold_after_a_fork():
    code = """
import asyncio, os
from pinfold.codemode import Codemode, Limits
spin = lambda: asyncio.run(Codemode(limits=Limits(compute_seconds=0.05)).run("for (;;);"))
spin()
if os.fork() == 0:
    print(f'"{spin().error.kind}"', flush=True)
    os._exit(0)
os.wait()
"""
    assert report(python(code, PYTHONWARNINGS="ignore")) == "timeout"


async def quiet_count(ticks):
    """The count of ticks once it has stopped rising."""
    while True:
        count = len(ticks)
        await asyncio.sleep(0.1)
        if len(ticks) == count:
            return count


async def test_the_ticker_sleeps_while_scripts_only_wait(monkeypatch):
    ticks, waiting, abort = [], asyncio.Event(), asyncio.Event()
    loaded = await asyncio.wrap_future(engine.load(None))
    monkeypatch.setattr(loaded, "ticker", Ticker(lambda: (ticks.append(1), loaded.module.tick())))

    async def wait(args):
        waiting.set()
        await asyncio.Event().wait()

    source = "const t = Date.now(); while (Date.now() < t + 20); await tools.wait()"
    running = asyncio.create_task(Codemode({"wait": wait}).run(source, abort=abort))
    async with asyncio.timeout(30):
        await waiting.wait()
        assert await quiet_count(ticks) > 0
        abort.set()
        await running
        await quiet_count(ticks)
