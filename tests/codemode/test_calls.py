"""Tool calls: their order, their tasks, their records and their end."""

import asyncio
import contextlib
import contextvars
import threading

import anyio
import httpx
import pytest

from pinfold.codemode import Codemode, calls
from tests.codemode.helpers import TOOLS, echo, error_of, giving, run, texts, value_of


async def test_records():
    async def mutate(args):
        args["list"].clear()
        await asyncio.sleep(0.02)

    result = await run(
        """await tools.mutate({list: [1]});
        return [await tools.echo(),
                await tools.boom(1).catch(e => [e instanceof Error, e.message])]""",
        TOOLS | {"mutate": mutate},
    )
    assert result.value == [{}, [True, "it broke"]]
    assert [(call.name, call.args, call.status, call.error) for call in result.calls] == [
        ("mutate", {"list": [1]}, "ok", None),
        ("echo", {}, "ok", None),
        ("boom", 1, "error", "it broke"),
    ]
    assert 15 < result.calls[0].duration_ms <= result.wall_seconds * 1000
    assert result.warning is None


async def test_records_do_not_keep_large_arguments():
    result = await run("""
        await tools.echo("x".repeat(20000));
        const text = "x".repeat(16000);
        for (let i = 0; i < 400; i++) await tools.echo(text)""")
    assert "too large" in result.calls[0].args
    assert result.calls[1].args == "x" * 16000
    assert sum(len(call.args) for call in result.calls) < 4.1 * 2**20


async def test_calls_overlap_up_to_the_bound_and_start_in_order():
    started, running, most = [], set(), 0

    async def work(number):
        nonlocal most
        started.append(number)
        running.add(number)
        most = max(most, len(running))
        for _ in range(1 + number % 5):
            await asyncio.sleep(0)
        running.remove(number)
        return number

    source = "return Promise.all(Array.from({length: 10000}, (_, n) => tools.work(n)))"
    assert await value_of(source, {"work": work}, calls_in_flight=7) == list(range(10_000))
    assert (started, most) == (list(range(10_000)), 7)


async def test_a_later_call_does_not_overtake_the_queue():
    source = (
        "await Promise.all([tools.echo(0).then(() => tools.echo(3)), tools.echo(1), tools.echo(2)])"
    )
    result = await run(source, calls_in_flight=1)
    assert [call.args for call in result.calls] == [0, 1, 2, 3]


async def test_a_queued_call_keeps_the_arguments_it_was_made_with():
    source = "const a = {n: 0}; return Promise.all([1, 2, 3].map(n => (a.n = n, tools.echo(a))))"
    assert await value_of(source, calls_in_flight=1) == [{"n": 1}, {"n": 2}, {"n": 3}]


async def test_large_arguments_hold_other_calls_back():
    running = most = 0

    async def take(text):
        nonlocal running, most
        running += 1
        most = max(most, running)
        await asyncio.sleep(0.1)
        running -= 1

    source = "const a = 'x'.repeat(1e3).repeat(5e3); await Promise.all([a, a, a].map(tools.take))"
    await value_of(source, {"take": take})
    assert most <= 2


async def test_a_call_runs_while_the_script_computes():
    abort = asyncio.Event()

    async def stop(args):
        abort.set()

    assert (
        await error_of("tools.stop(); for (;;);", {"stop": stop}, abort=abort)
    ).kind == "aborted"


class SlowToStop:
    def __init__(self):
        self.started = asyncio.Event()
        self.gone = False

    async def __call__(self, args):
        self.started.set()
        try:
            await asyncio.Event().wait()
        finally:
            await asyncio.sleep(0.03)
            self.gone = True


@pytest.mark.parametrize(
    ("source", "kind"),
    [
        ("tools.slow(); return 1", None),
        ("tools.slow(); exit()", None),
        ("await Promise.race([tools.slow(), tools.echo()])", None),
        ("await Promise.all([tools.slow(), tools.boom()])", "script"),
        ('// @options: {"timeout_ms": 200}\nawait tools.slow()', "timeout"),
        ("tools.slow(); new ArrayBuffer(1e9)", "script"),
    ],
)
async def test_calls_in_flight_are_gone_before_the_result(source, kind):
    slow, before = SlowToStop(), asyncio.all_tasks()
    result = await run(source, TOOLS | {"slow": slow}, abort=asyncio.Event())
    assert (result.error and result.error.kind) == kind
    assert (slow.gone, result.calls[0].status) == (True, "cancelled")
    assert asyncio.all_tasks() == before


@pytest.mark.parametrize("rest", ["await p", "for (;;);"])
async def test_abort_keeps_the_output(rest):
    slow, abort = SlowToStop(), asyncio.Event()
    source = f"text('so far'); const p = tools.slow(); {rest}"
    running = asyncio.create_task(run(source, {"slow": slow}, abort=abort))
    await slow.started.wait()
    abort.set()
    result = await running
    assert (result.error.kind, texts(result), slow.gone) == ("aborted", ["so far"], True)


async def test_a_run_aborted_beforehand_does_nothing():
    abort = asyncio.Event()
    abort.set()
    result = await run("await tools.echo()", abort=abort)
    assert (result.error.kind, result.calls) == ("aborted", [])


@pytest.mark.parametrize("rest", ["await p", "for (;;);"])
async def test_cancelling_cleans_up_even_if_cancelled_again(rest):
    slow = SlowToStop()
    running = asyncio.create_task(run(f"const p = tools.slow(); {rest}", {"slow": slow}))
    await slow.started.wait()
    for _ in range(3):
        running.cancel()
        await asyncio.sleep(0.002)
    with pytest.raises(asyncio.CancelledError):
        await running
    assert slow.gone


async def test_a_tool_that_ignores_cancellation_is_cancelled_again(monkeypatch):
    monkeypatch.setattr(calls, "_CLEAN_UP_SECONDS", 0.02)

    async def stubborn(args):
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.Event().wait()
        await asyncio.Event().wait()

    assert (await run("tools.stubborn()", {"stubborn": stubborn})).calls[0].status == "cancelled"


@pytest.mark.parametrize(
    "source",
    [
        "tools.boom(); await tools.echo(); return 1",
        "[1].forEach(async () => { await tools.boom() }); await tools.echo(); exit()",
        "(async () => { throw new Error('it broke') })(); return 1",
        "await new Promise(async (resolve) => resolve(await tools.boom()))",
    ],
)
async def test_a_rejection_that_nothing_handles_fails_the_script(source):
    error = await error_of(source)
    assert "nothing awaited" in error.message
    assert "it broke" in error.message


async def test_a_rejection_handled_later_is_no_fault():
    source = (
        "const p = tools.boom(); await tools.echo(); await tools.echo(); return p.catch(() => 1)"
    )
    assert await value_of(source) == 1


async def test_calls_left_behind_are_named_in_a_warning():
    result = await run("tools.boom(); tools.hang(); tools.echo(); tools.echo()", calls_in_flight=3)
    assert result.ok
    assert "boom: error (1), echo: ok (1), hang: cancelled (1), never started (1)" in result.warning


async def test_a_forgotten_await_is_named_though_the_first_call_ends_at_once():
    result = await run("async function main() { text(await tools.echo(1)) }\nmain()")
    assert not result.output and "`await main()`" in result.warning


@pytest.mark.parametrize("error", [asyncio.CancelledError, TimeoutError, StopAsyncIteration])
async def test_any_failure_of_a_tool_rejects(error):
    async def fail(args):
        raise error

    assert (
        await value_of("return tools.fail().catch(e => e.message)", {"fail": fail})
        == error.__name__
    )


async def test_each_call_has_a_task_and_a_context_of_its_own():
    variable = contextvars.ContextVar("variable")
    variable.set("outer")
    tasks = []

    async def probe(number):
        tasks.append(task := asyncio.current_task())
        inherited = variable.get()
        variable.set(number)
        if number % 2:
            await asyncio.sleep(0.001)
        return [inherited, variable.get(), asyncio.current_task() is task]

    source = "return [await tools.probe(0), ...await Promise.all([1, 2, 3].map(tools.probe))]"
    assert await value_of(source, {"probe": probe}) == [["outer", n, True] for n in range(4)]
    assert len({*tasks, asyncio.current_task()}) == 5
    assert variable.get() == "outer"


async def test_timeouts_and_task_groups_in_a_tool_touch_only_that_tool():
    async def timeout(args):
        async with asyncio.timeout(0.005):
            await asyncio.Event().wait()

    async def group(args):
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(TOOLS["boom"](None))
            await asyncio.Event().wait()

    async def scope(args):
        with anyio.move_on_after(0.005) as cancelled:
            await anyio.sleep_forever()
        return cancelled.cancelled_caught

    async def suicide(args):
        asyncio.current_task().cancel()
        return "returned"

    async def nested(args):
        return await value_of("return tools.echo('inner')")

    tools = {tool.__name__: tool for tool in (timeout, group, scope, suicide, nested)}
    source = "return Promise.all(ALL_TOOLS.map(({name}) => tools[name]().catch(() => 'failed')))"
    assert await value_of(source, tools) == ["failed", "failed", True, "returned", "inner"]
    assert asyncio.current_task().cancelling() == 0


async def test_httpx_works_in_a_tool():
    async def serve(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\nConnection: close\r\n\r\nhi")
        writer.close()

    server = await asyncio.start_server(serve, "127.0.0.1", 0)
    async with server, httpx.AsyncClient(trust_env=False) as client:

        async def get(args):
            return (await client.get(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}")).text

        assert (
            await value_of("return Promise.all([1, 2].map(tools.get))", {"get": get}) == ["hi"] * 2
        )


async def test_callbacks_from_other_threads_are_neither_lost_nor_reordered():
    loop, seen = asyncio.get_running_loop(), []

    def post():
        for number in range(5000):
            loop.call_soon_threadsafe(seen.append, number)

    thread = threading.Thread(target=post)
    thread.start()
    await value_of("for (let i = 0; i < 2000; i++) await tools.echo()")
    await asyncio.to_thread(thread.join)
    assert seen == list(range(5000))


async def test_a_task_factory_is_respected():
    made = []

    def factory(loop, coroutine, **options):
        made.append(asyncio.Task(coroutine, loop=loop, **options))
        return made[-1]

    asyncio.get_running_loop().set_task_factory(factory)
    assert await value_of("return [await tools.echo(1), await tools.echo(2)]") == [1, 2]
    assert len(made) == 2


async def test_many_scripts_at_once_on_one_executor_and_on_many_threads():
    codemode = Codemode({"echo": echo, "one": giving(1)})
    source = "let sum = 0; for (let i = 0; i < 1e5; i++) sum++; return sum + await tools.echo(%d)"
    here = [codemode.run(source % n) for n in range(20)]
    elsewhere = [asyncio.to_thread(asyncio.run, codemode.run(source % n)) for n in range(20, 24)]
    results = await asyncio.gather(*here, *elsewhere)
    assert [result.value for result in results] == [100_000 + n for n in range(24)]
