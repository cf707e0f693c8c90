"""Runaway and hostile scripts end clearly. How promptly is for benchmarks/codemode.py to show."""

import asyncio

import pytest

from pinfold.codemode import Limits, wire
from tests.codemode.helpers import TOOLS, error_of, giving, run, texts, value_of

MIB = 2**20


@pytest.mark.parametrize(
    "runaway",
    [
        "for (;;);",
        "for (;;) try { for (;;); } catch {} finally { continue }",
        "for (;;) await null",
        "for (;;) await tools.echo()",
        "/(a+)+$/.test('a'.repeat(64) + '!')",
        "new Array(2 ** 32 - 1).indexOf(1); for (;;);",
        "return {toJSON() { for (;;); }}",
        "throw {get stack() { for (;;); }}",
    ],
)
async def test_computing_ends_and_keeps_the_output(runaway):
    result = await run(f"text('so far'); {runaway}", compute_seconds=0.2)
    assert (result.error.kind, texts(result)) == ("timeout", ["so far"])
    assert "0.2 s" in result.error.message


@pytest.mark.parametrize(
    "runaway", ["for (;;);", "await tools.hang()", "for (;;) await tools.echo()"]
)
async def test_timeout_ms(runaway):
    result = await run(f'// @options: {{"timeout_ms": 200}}\ntext("so far"); {runaway}')
    assert (result.error.kind, texts(result)) == ("timeout", ["so far"])
    assert "timeout_ms" in result.error.message


async def test_waiting_for_tools_is_not_computing():
    async def wait(args):
        await asyncio.sleep(0.4)

    assert await value_of("await tools.wait(); return 1", {"wait": wait}, compute_seconds=0.3) == 1


@pytest.mark.parametrize("runaway", ["for (;;);", "for (;;) await tools.echo()"])
async def test_the_loop_and_other_scripts_go_on_beside_runaways(runaway):
    abort = asyncio.Event()
    runaways = [asyncio.create_task(run(runaway, abort=abort)) for _ in range(3)]
    await asyncio.sleep(0.05)
    assert await value_of("return await tools.echo(1)") == 1
    abort.set()
    assert {result.error.kind for result in await asyncio.gather(*runaways)} == {"aborted"}


@pytest.mark.parametrize(
    "hog",
    [
        "const a = []; for (;;) a.push({a})",
        "const a = []; for (;;) try { a.push(new Uint8Array(1e5)) } catch {}",
        "try { new ArrayBuffer(1e9) } catch {}",
        "for (;;) tools.hang()",
        "for (;;) Promise.reject(1)",
        "await tools.huge()",
    ],
)
async def test_memory_exhaustion(hog):
    tools = TOOLS | {"huge": giving("x" * 9 * MIB)}
    result = await run(f"text('so far'); {hog}", tools, memory_bytes=8 * MIB)
    assert (result.error.kind, texts(result)) == ("script", ["so far"])
    assert "out of memory. The script may use 8 MiB" in result.error.message


async def test_memory_can_be_used_nearly_to_the_limit():
    assert (
        await value_of("return new Uint8Array(28 << 20).length", memory_bytes=32 * MIB) == 28 * MIB
    )


async def test_results_that_fit_one_at_a_time_need_not_fit_together():
    source = """
        const sizes = Array.from({length: 30}, async () => (await tools.get()).length);
        return Promise.all(sizes)"""
    sizes = await value_of(source, {"get": giving("x" * 2 * MIB)}, memory_bytes=16 * MIB)
    assert sizes == [2 * MIB] * 30


@pytest.mark.parametrize(
    "recursion",
    [
        "(function f() { f() })()",
        "await (async function f() { await f() })()",
        "(function f() { [1].map(f) })()",
        "JSON.parse('['.repeat(1e6))",
        "eval('('.repeat(1e6))",
        "new RegExp('('.repeat(1e5))",
        "let p = {}; for (let i = 0; i < 1e5; i++) p = new Proxy(p, {}); p.x",
        "let a = []; for (let i = 0; i < 1e5; i++) a = [a]; a.flat(Infinity)",
    ],
)
async def test_deep_recursion(recursion):
    result = await run(f"text('so far'); {recursion}")
    assert (result.error.kind, texts(result)) == ("script", ["so far"])
    assert "stack" in result.error.message or "too many" in result.error.message


async def test_recursion_has_room_and_its_overflow_can_be_caught():
    source = """
        const depth = (n) => (n ? 1 + depth(n - 1) : 0);
        const overflow = async function f() { await f() };
        return [depth(4000), await overflow().catch((error) => error.name)]"""
    assert await value_of(source) == [4000, "RangeError"]


async def test_endless_printing_ends_with_the_output_that_fits():
    by_items = await run("for (let i = 0; ; i++) try { text(i) } catch {}", output_items=5000)
    assert texts(by_items) == [str(number) for number in range(5000)]
    assert "5,000 items" in by_items.error.message
    by_size = await run("for (;;) console.log('abc'); tools.echo()", output_chars=10)
    assert (texts(by_size), by_size.calls) == (["abc"] * 3, [])
    assert "10 characters" in by_size.error.message


async def test_a_large_result_or_error_is_capped():
    assert "over the limit" in (await error_of("return 'x'.repeat(99)", output_chars=100)).message
    assert len((await error_of("throw new Error('\\0'.repeat(1e6))")).message) <= 16_000


async def test_endless_calling_ends():
    result = await run("for (;;) try { await tools.echo() } catch {}", calls=500)
    assert len(result.calls) == 500
    assert "more than 500 tool calls" in result.error.message


async def test_json_that_would_swell_on_the_host_is_refused(monkeypatch):
    monkeypatch.setattr(wire, "_MAX_VALUES", 1000)
    assert "over 1,000 values" in (await error_of("await tools.echo(Array(3000).fill([]))")).message
    assert await value_of("return (await tools.echo('[,\"'.repeat(3000))).length") == 9000


async def test_tampering_with_the_built_ins_changes_no_message():
    result = await run(
        """const broken = () => { throw "tampered" };
        const {defineProperty, getOwnPropertyNames} = Object;
        const victims = [Array.prototype, String.prototype, Map.prototype, Function.prototype,
                         Promise.prototype, JSON, Reflect, Object];
        const names = victims.map(getOwnPropertyNames);
        for (let i = 0; i < victims.length; i++)
          for (let j = 0; j < names[i].length; j++)
            if (names[i][j] !== "constructor") try { victims[i][names[i][j]] = broken } catch {}
        for (let i = 0; i < 9; i++)
          defineProperty(Object.prototype, i, {get: broken, set: broken});
        Object.prototype.get = Object.prototype.value = broken;
        Promise = Map = JSON = String = broken;
        const first = tools.echo({a: [1]}), second = tools.large();
        const value = await first, large = await second;
        try { await tools.boom() } catch (error) { text(error.message) }
        store("k", value);
        return [value, large.text.length]""",
        TOOLS | {"large": giving({"text": "x" * 5000})},
        calls_in_flight=1,
    )
    assert (result.error, result.value, texts(result)) == (None, [{"a": [1]}, 5000], ["it broke"])
    assert result.store_writes.set == {"k": {"a": [1]}}


# A stack trace can give a script the prelude's own `emit`. The host must not depend on its secrecy.
STEAL_EMIT = """
    let emit;
    Error.prepareStackTrace = (_, frames) => { emit ??= frames[1].getFunction() };
    const join = Array.prototype.join;
    Array.prototype.join = () => ({toString: () => (new Error(), "")});
    console.log();
    Array.prototype.join = join;
"""


async def test_the_forger_really_has_emit():
    assert texts(await run(STEAL_EMIT + "emit(1, 0, 'forged')")) == ["", "forged"]


@pytest.mark.parametrize(
    "forgery",
    [
        "emit(99, 0, '')",
        "emit(0, 99, '{}')",
        "for (;;) emit(0, 2, '{}')",
        "emit(3, 0, '<script>')",
        "emit(3, 9, 'AAAA')",
        "emit(4, 0, '[1, 2]')",
        "emit(6, 0, '[{}, 1]')",
        "emit(6, 0, '')",
    ],
)
async def test_forged_messages_are_refused(forgery):
    result = await run(STEAL_EMIT + forgery)
    assert result.error.kind == "sandbox"
    assert len(result.calls) <= Limits().calls_in_flight


@pytest.mark.parametrize("limits", [{"compute_seconds": 0}, {"calls": -1}, {"memory_bytes": 1000}])
def test_limits_that_nothing_could_meet_are_refused(limits):
    with pytest.raises(ValueError, match=next(iter(limits))):
        Limits(**limits)
