"""What a script can say and do."""

import base64
import time

import pytest

from pinfold.codemode import ImageOutput, ScriptTool, StoreWrites, TextOutput
from tests.codemode.helpers import echo, error_of, giving, run, texts, value_of

PNG = base64.b64encode(b"\x89PNG\r\n\x1a\n" + bytes(9)).decode()


@pytest.mark.parametrize(
    ("source", "has_value", "value"),
    [
        ("return", False, None),
        ("1 + 1", False, None),
        ("return null", True, None),
        ("return {a: [1, 2.5, 'x', true], b: undefined}", True, {"a": [1, 2.5, "x", True]}),
        ("return 1 // the closing brace must survive this", True, 1),
        ("const text = 1, tools = 2; return text + tools", True, 3),
        (
            "return [new Map([['a', new Set([1])]]), new Map([[1, 2]])]",
            True,
            [{"a": [1]}, [[1, 2]]],
        ),
        ("return new TypeError('x')", True, {"name": "TypeError", "message": "x"}),
    ],
)
async def test_returned_value(source, has_value, value):
    result = await run(source)
    assert (result.ok, result.has_value, result.value) == (True, has_value, value)


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("const a = {}; a.a = a; return a", "circular"),
        ("const m = new Map(); m.set('m', m); return m", "circular"),
        ("return 1n", "BigInt"),
        ("throw 'plain'", 'Uncaught "plain"'),
        ("throw null", "Uncaught null"),
        ("throw {code: 7}", 'Uncaught {"code":7}'),
        ("throw new Error('outer', {cause: new RangeError('inner')})", "RangeError: inner"),
        ("throw new Proxy({}, {getPrototypeOf() { throw 1 }})", "cannot be shown"),
        ("queueMicrotask(() => { throw new Error('late') }); await tools.echo()", "late"),
        ("setTimeout(() => {}, 1)", "no modules, timers"),
        ("await import('fs')", "no modules, timers"),
        ("await new Promise(() => {})", "never settle"),
        ("await tools.echo(); await new Promise(() => {})", "never settle"),
        ("if (true) {", "bracket"),
    ],
)
async def test_failure_names_its_cause(source, words):
    error = await error_of(source)
    assert error.kind == "script"
    assert words in error.message


async def test_errors_carry_the_scripts_own_lines():
    error = await error_of("const a = 1;\nfunction f() {\n  a.b.c;\n}\nf();")
    assert error.message.startswith("TypeError:")
    assert error.stack.splitlines() == [
        error.message,
        "    at f (codemode.js:3:3)",
        "    at <anonymous> (codemode.js:5:1)",
    ]
    assert "codemode.js:2:" in (await error_of("let a;\nlet b = ;\nlet c;")).stack


async def test_columns_on_line_one_are_as_on_any_other():
    first, second = await error_of("let a; a.b"), await error_of("\nlet a; a.b")
    assert first.stack.replace("js:1:", "js:2:") == second.stack


async def test_a_failed_call_points_at_the_line_that_made_it():
    error = await error_of(
        """const attempt = () => tools.boom();
        await attempt().catch(() => {});
        await tools.boom().catch(() => {});
        await attempt();"""
    )
    assert error.message == "Error: it broke"
    assert [frame.split(":")[1] for frame in error.stack.splitlines()[1:]] == ["1", "4"]


async def test_output_keeps_its_order_and_survives_a_failure():
    result = await run(f"""
        text("a"); console.log("b", 1); text({{c: [1]}}); text(); text(2n);
        image("data:image/jpeg;base64,{PNG}"); throw new Error("x")""")
    assert not result.ok
    assert result.output == [
        TextOutput("a"),
        TextOutput("b 1", console=True),
        TextOutput('{"c":[1]}'),
        TextOutput("undefined"),
        TextOutput("2"),
        ImageOutput(PNG, "image/png"),
    ]


@pytest.mark.parametrize(
    ("arguments", "line"),
    [
        ("{a: [1, 'x', null]}", '{"a":[1,"x",null]}'),
        ("undefined, NaN, 10n, Symbol('s')", "undefined NaN 10n Symbol(s)"),
        ("new Map([['k', new Set([1n])]])", 'Map(1) {"k" => Set(1) {1n}}'),
        ("Object.assign(new TypeError('no'), {code: 2})", 'TypeError: no {"code":2}'),
        ("(a => (a.self = a))({})", '{"self":[Circular]}'),
        ("(a => [a, a])({})", "[{},{}]"),
        ("new Date(0), /a/g, Math.max", '"1970-01-01T00:00:00.000Z" /a/g [Function max]'),
        ("new Uint8Array([1, 2])", "Uint8Array [1,2]"),
        ("{get a() { throw new Error('no') }}", "[unreadable: no]"),
        ("'%s has %d%%', 'it', 5, 'more'", "it has 5% more"),
        ("'100%s'", "100%s"),
        ("Promise.resolve(1)", "[Promise: await it to get its value]"),
    ],
)
async def test_console_formats(arguments, line):
    assert texts(await run(f"console.log({arguments})")) == [line]


@pytest.mark.parametrize(
    "argument",
    [
        f"{{image_url: 'data:image/png;base64,{PNG}'}}",
        f"{{type: 'image', data: '{PNG[:8]}\\n{PNG[8:]}', mimeType: 'image/png'}}",
    ],
)
async def test_image_forms(argument):
    assert (await run(f"image({argument})")).output == [ImageOutput(PNG, "image/png")]


@pytest.mark.parametrize(
    ("argument", "words"),
    [
        ("'https://example.com/a.png'", "remote URL"),
        ("null", "takes a base64"),
        ("'data:image/png;base64,***'", "not valid base64"),
        ("'data:image/png;base64,aGVsbG8='", "not PNG"),
    ],
)
async def test_bad_images(argument, words):
    assert words in (await error_of(f"image({argument})")).message


async def test_exit_cannot_be_caught_and_keeps_output_and_store():
    result = await run("""
        text("a"); store("k", 1);
        try { exit() } catch { text("caught") } finally { await tools.echo() }""")
    assert (result.ok, result.has_value, texts(result), result.calls) == (True, False, ["a"], [])
    assert result.store_writes == StoreWrites({"k": 1}, [])


async def test_store():
    saved = {"list": [1], "old": True, "large": "é" * 5000}
    result = await run(
        """load("list").push(2); store("old", undefined); store("__proto__", {a: null});
        return [load("list"), load("old") ?? "gone", load("__proto__"), load("large").length,
                typeof load("constructor")]""",
        store=saved,
    )
    assert result.value == [[1], "gone", {"a": None}, 5000, "undefined"]
    assert result.store_writes == StoreWrites({"__proto__": {"a": None}}, ["old"])
    assert saved == {"list": [1], "old": True, "large": "é" * 5000}


async def test_a_failed_script_writes_no_store():
    assert not (await run("store('a', 1); throw 1")).store_writes


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("store('a', 'x'.repeat(262144))", "the limit is 262144"),
        ("for (let i = 0; i < 5; i++) store('k' + i, 'x'.repeat(250000))", "at most 1048576"),
        ("store(1, 1)", "is a string"),
        ("store('a', () => {})", "JSON data"),
    ],
)
async def test_store_refusals(source, words):
    assert words in (await error_of(source)).message


async def test_all_tools():
    tools = {"my-tool": ScriptTool(echo, "Echoes."), "plain": echo}
    assert await value_of("return [ALL_TOOLS, Object.keys(tools)]", tools) == [
        [{"name": "my_tool", "description": "Echoes."}, {"name": "plain", "description": ""}],
        ["my_tool", "plain"],
    ]


async def test_odd_tool_names_are_all_callable_and_never_confused():
    names = ["a-b", "a_b", "a.b", "__proto__", "then", "constructor", "", "1st", "é", "ü", "x y"]
    tools = {name: giving(name) for name in names} | {"names": giving(names)}
    by_own_name = "return Promise.all((await tools.names()).map(name => tools[name]()))"
    assert await value_of(by_own_name, tools) == names
    by_listed_name = "return Promise.all(ALL_TOOLS.map(({name}) => tools[name]()))"
    assert await value_of(by_listed_name, tools) == [*names, names]
    assert await value_of("return [await tools.x_y(), await tools.XY()]", tools) == ["x y"] * 2
    assert "no tool named" in (await error_of("tools.ab()", tools)).message


async def test_an_unknown_tool_is_answered_with_the_nearest():
    error = await error_of("\nawait tools.hagn({})")
    assert 'no tool named "hagn". Tools, nearest first: hang,' in error.message
    assert "codemode.js:2:" in error.stack
    assert await value_of("return ['hagn' in tools, 'hang' in await tools]") == [False, True]


async def test_each_script_has_a_fresh_vm_with_the_time_and_its_own_random_numbers():
    source = """
        const seen = globalThis.seen ?? [].seen ?? null;
        globalThis.seen = Array.prototype.seen = 1;
        return [seen, Math.random(), Date.now(), performance.now()]"""
    before = time.time()
    first, second = await value_of(source), await value_of(source)
    assert first[0] is second[0] is None
    assert first[1] != second[1]
    assert before - 0.001 <= second[2] / 1000 <= time.time()
    assert 0 <= second[3] / 1000 <= time.time() - before


async def test_the_clock_moves_while_a_script_computes():
    assert await value_of("const t = Date.now(); while (Date.now() < t + 20); return 1") == 1


async def test_nothing_of_the_host_is_in_reach():
    names = "std os bjson print scriptArgs require process fetch setTimeout WebAssembly emit halt"
    assert await value_of(f"return {names.split()}.filter(name => name in globalThis)") == []
    assert await value_of("return eval('typeof emit') + Function('return typeof emit')()") == (
        "undefined" * 2
    )
