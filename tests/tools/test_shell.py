import asyncio
import os
import shutil
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pinfold.core.messages import text_of
from pinfold.isolation import Policy
from pinfold.tools import ToolOptions, shell
from pinfold.tools.capture import PlainStream, plain
from tests.tools.support import is_running, open_kit, until

MIB = 2**20


async def test_output_and_exit_code(kit, workspace):
    assert await kit.text("bash", command="pwd; echo é >&2; echo c") == f"{workspace}\né\nc\n"
    assert await kit.text("bash", command="true", description="Nothing") == "(no output)"
    assert await kit.error("bash", command="echo a; exit 3") == "a\n\nCommand exited with code 3"
    assert await kit.error("bash", command="kill -TERM $$") == "Command exited with code 143"
    assert "NUL" in await kit.error("bash", command="echo \0")
    assert "timeout" in await kit.error("bash", command="true", timeout=0)
    assert "cwd" in await kit.error("bash", command="true", cwd="/")
    assert await kit.text("bash", command="echo a", timeout=1e300) == "a\n"


@pytest.mark.parametrize("program", [None, "sh"])
@pytest.mark.parametrize("size", [10, 200_000, 3_000_000])
async def test_a_command_of_any_length_runs_with_no_input(workspace, program, size):
    command = (
        f'x=\'{"é" * (size // 2)}\'\ncat; read line || echo "end $#"; printf %s "$x" >f; exit 4'
    )
    async with open_kit(workspace, options=ToolOptions(shell_path=program)) as kit:
        assert await kit.error("bash", command=command) == "end 0\n\nCommand exited with code 4"
    assert (workspace / "f").stat().st_size == size


async def test_it_falls_back_to_sh(workspace, tmp_path, monkeypatch):
    (tmp_path / "sh").symlink_to(shutil.which("sh"))
    monkeypatch.setenv("PATH", str(tmp_path))
    async with open_kit(workspace) as kit:
        assert await kit.text("bash", command="echo $0") == f"{tmp_path}/sh\n"
        assert "no pwsh" in await kit.error("powershell", command="1")


async def test_prefix_and_variables(workspace):
    variables = {"SESSION": "one"}
    options = ToolOptions(shell_command_prefix="a=1 # set", environment=lambda: variables)
    async with open_kit(workspace, options=options) as kit:
        assert await kit.text("bash", command="echo $a $SESSION") == "1 one\n"
        variables = {"SESSION": "two"}
        assert await kit.text("bash", command="echo $a $SESSION") == "1 two\n"


@pytest.mark.parametrize("child", ["sleep 60", "yes", "while :; do echo tick; sleep 0.01; done"])
async def test_a_background_child_neither_holds_the_call_nor_dies(kit, workspace, child):
    await kit.text("bash", command=f"{child} & echo $! >pid", timeout=30)
    await kit.text("bash", command="sleep 0.1")
    assert await is_running(kit, (workspace / "pid").read_text())


async def test_a_timeout_ends_the_tree_and_caps_the_spill(workspace):
    async with open_kit(workspace, policy=Policy(output=MIB // 8)) as kit:
        command = "sleep 60 & echo $! >pid; yes"
        result = await kit.call("bash", command=command, timeout=2)
        text, path = text_of(result.content), result.details["fullOutputPath"]
        assert result.is_error and text.startswith("y\ny\n") and "timed out after 2 seconds" in text
        assert f"The first 128 KiB of the output: {path}" in text
        assert os.path.getsize(path) == MIB // 8
        assert (await kit.text("read", path=path)).startswith("y\ny\n")
        assert not await is_running(kit, (workspace / "pid").read_text())


async def test_the_default_timeout_and_the_policy_both_apply(kit, workspace, monkeypatch):
    assert shell.DEFAULT_TIMEOUT == 600
    async with open_kit(workspace, policy=Policy(timeout=0.1)) as limited:
        error = await limited.error("bash", command="sleep 60", timeout=50)
        assert "0.1 seconds. That is the policy's limit" in error
    monkeypatch.setattr(shell, "DEFAULT_TIMEOUT", 0.1)
    assert "0.1 seconds. Raise timeout" in await kit.error("bash", command="sleep 60")
    assert "timed out" in await kit.rejection("bash", command="sleep 60")


async def test_the_model_gets_plain_text_and_a_script_every_byte(kit):
    command = r"printf '\033[1;31mred\033[0m\0 \033]0;title\007\033(Ba\r\nb\rc \351\n'"
    assert await kit.text("bash", command=command) == "red a\nb\nc �\n"
    raw = (await kit.in_script("bash", command=command))["output"]
    assert raw == "\x1b[1;31mred\x1b[0m\0 \x1b]0;title\a\x1b(Ba\r\nb\rc \udce9\n"


async def test_long_output_keeps_its_end_and_read_opens_the_rest(kit):
    result = await kit.call("bash", command=r"printf '\0\033[1m'; seq 400000")
    path = result.details["fullOutputPath"]
    numbers = [f"{n}\n" for n in range(1, 400_001)]
    hint = f"\n[Showing the last 2000 of 400000 lines. Full output: {path}]"
    assert text_of(result.content) == "".join(numbers[-2000:]) + hint
    assert result.details["truncation"]["totalLines"] == 400_000
    assert await kit.in_script("read", path=path) == "".join(numbers)
    assert (await kit.call("bash", command="seq 2000")).details is None


async def test_one_long_line_keeps_its_end(kit):
    text = await kit.text("bash", command="yes é | head -n 99999 | tr -d '\\n'; printf x")
    assert text.startswith("éé") and "éx\n\n[Showing the last 50 KiB of line 1." in text


async def test_a_flood_takes_little_memory(kit):
    tracemalloc.start()
    try:
        result = await kit.call("bash", command="yes 0123456789 | head -c 110000000; echo end")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert "end\n\n[Showing the last 2000 of 10000001 lines" in text_of(result.content)
    assert os.path.getsize(result.details["fullOutputPath"]) == 64 * MIB
    assert peak < 24 * MIB


async def test_old_spill_files_make_room_for_new_ones(workspace):
    async with open_kit(workspace, policy=Policy(output=MIB)) as kit:
        first, second = [
            (await kit.call("bash", command="seq 100000")).details["fullOutputPath"] for _ in "12"
        ]
        assert "was removed" in await kit.text("read", path=first)
        assert await kit.text("read", path=second, offset=100_000) == "100000\n"


async def test_output_that_cannot_be_saved_is_still_shown(kit):
    scratch = (await kit.sandbox.facts()).scratch
    text = await kit.text("bash", command=f"rmdir {scratch}; touch {scratch}; seq 3000")
    os.remove(scratch)
    assert "3000\n\n[Showing the last 2000" in text and "could not be saved" in text


async def test_a_script_gets_16_mib_and_the_exit_code(kit):
    failed = await kit.in_script("bash", command="seq 3000; exit 2")
    assert 0 <= failed.pop("wall_time_seconds") < 60
    numbers = "".join(f"{n}\n" for n in range(1, 3001))
    assert failed == {"output": numbers, "exit_code": 2, "truncated": False}
    exact, over = await kit.script(f"""
        return Promise.all([{16 * MIB}, {17 * MIB}].map(async (size) => {{
            const done = await tools.bash({{command: `yes a | head -c ${{size}}`}});
            return {{...done, output: done.output === "a\\n".repeat({8 * MIB})}};
        }}));
    """)
    assert exact["output"] and not exact["truncated"] and "full_output_path" not in exact
    assert over["output"] and over["truncated"]
    assert os.path.getsize(over["full_output_path"]) == 17 * MIB


async def test_progress_streams_and_an_abort_keeps_it(kit, workspace):
    abort = asyncio.Event()
    command = "echo $$ >pid; seq 3000; sleep 60"
    call = asyncio.create_task(kit.dispatcher.call("bash", {"command": command}, abort=abort))
    await until(lambda: any(text_of(u.content).endswith("3000\n") for u in kit.updates("bash")))
    abort.set()
    result = await call
    assert result.is_error and text_of(result.content).endswith("]\nAborted.")
    assert await kit.text("read", path=result.details["fullOutputPath"], offset=3000) == "3000\n"
    assert not await is_running(kit, (workspace / "pid").read_text())


async def test_progress_is_throttled(kit):
    await kit.text("bash", command="for n in $(seq 100); do echo $n; sleep 0.003; done")
    assert 1 <= len(kit.updates("bash")) <= kit.events[-1].duration_ms / 100 + 1


async def test_a_twin_hands_over_all_output(kit):
    chunks = []
    kit.dispatcher.tools["bash"] = kit.dispatcher.tools["bash"].streaming_to(chunks.append)
    command = r"printf 'a\303'; sleep 0.05; printf '\251\033[3'; sleep 0.05; printf '1mb\n'"
    assert await kit.text("bash", command=command) == "".join(chunks) == "aéb\n"


async def test_a_lost_sandbox_keeps_the_output_and_comes_back(kit):
    command = "echo before; until [ -e go ]; do sleep 0.01; done; kill -9 $PPID"
    call = asyncio.create_task(kit.error("bash", command=command))
    await until(lambda: kit.updates("bash"))
    (kit.sandbox.cwd / "go").touch()
    assert (await call).startswith("before\n\nThe sandbox was lost")
    assert await kit.text("bash", command="echo after") == "after\n"


@settings(derandomize=True, max_examples=300, deadline=None)
@given(
    st.lists(
        st.sampled_from(
            [
                b"a",
                b"\n",
                b"\r",
                b"\0",
                b"\x1b[1;3m",
                b"\x1b]0;t\x07",
                b"\x1b]8;;u\x1b\\",
                b"\x1b(B",
            ]
        )
    ).map(b"".join),
    st.integers(1, 7),
)
def test_plain_text_does_not_depend_on_where_chunks_end(output, size):
    stream = PlainStream()
    pieces = [stream.feed(output[at : at + size]) for at in range(0, len(output), size)]
    assert b"".join(pieces) + stream.feed(b"", final=True) == plain(output)
    assert set(plain(output)) <= set(b"a\n")


@pytest.mark.skipif(not shutil.which("pwsh"), reason="install PowerShell (pwsh)")
async def test_powershell(kit):
    long = f"$x = '{'é' * 100_000}'; $x.Length; Get-Item missing"
    short, failed, exited = await asyncio.gather(
        kit.text("powershell", command="'é \"q\"'; 1..3 | Measure-Object | % Count"),
        kit.error("powershell", command=long),
        kit.in_script("powershell", command="'a'; exit 5"),
    )
    assert short == 'é "q"\n3\n'
    assert failed.startswith("100000\n") and failed.endswith("code 1") and "␛" not in failed
    assert (exited["output"], exited["exit_code"]) == ("a\n", 5)
