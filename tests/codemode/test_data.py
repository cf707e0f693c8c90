"""Data crosses the boundary unchanged, in both directions."""

import asyncio
import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.codemode.helpers import echo, error_of, giving, run, texts, value_of

SAMPLES = [
    "",
    "plain",
    "café\xff",
    "\ufeffbom",
    "a\0b",
    "😀𝒳",
    "caf\udce9\udc80",
    "\ud800x",
    '"\\\n\u2028',
]


@pytest.mark.parametrize("repeats", [1, 40_000])
@pytest.mark.parametrize("sample", SAMPLES, ids=ascii)
async def test_strings_survive_every_road(sample, repeats):
    text = sample * repeats
    nested = {"a": [1, {"__proto__": text}], text[:20]: text, "many": [*[0] * 300, text]}
    result = await run(
        """const [top, nested] = [await tools.top(), await tools.nested()];
        text(top); text(top.slice(1)); text(top + top);
        const thrown = await tools.fail(top).catch(error => error.message);
        return [top.length, await tools.echo(top), await tools.echo(nested), thrown]""",
        {"top": giving(text), "nested": giving(nested), "echo": echo, "fail": fail_with},
    )
    units = as_units(text)
    assert result.value == [len(units) // 2, text, nested, f"{text}!"], result.error
    assert texts(result) == [text, units[2:].decode("utf-16-le", "surrogatepass"), text * 2]


async def fail_with(text):
    raise OSError(f"{text}!")


@pytest.mark.parametrize("sample", SAMPLES[:-1], ids=ascii)
async def test_strings_survive_in_source_and_store(sample):
    result = await run(f"store('b', load('a')); return '{sample}'", store={"a": sample})
    assert (result.value, result.store_writes.set) == (sample, {"b": sample})


strings = st.builds(lambda text, times: text * times, st.text(), st.sampled_from([1, 1, 700]))
numbers = st.integers(-(2**53), 2**53) | st.floats(-1e15, 1e15)
json_values = st.recursive(
    st.none() | st.booleans() | numbers | strings,
    lambda inner: st.lists(inner) | st.dictionaries(st.text(max_size=5), inner),
    max_leaves=12,
)


@settings(derandomize=True, deadline=None, max_examples=80)
@given(json_values)
def test_any_json_makes_the_round_trip(value):
    tools = {"get": giving(value), "echo": echo}
    assert asyncio.run(value_of("return tools.echo(await tools.get())", tools)) == value


async def test_many_large_strings_in_one_batch_each_find_their_place():
    async def pages(number):
        return [f"{number}.{page}".ljust(1024) for page in range(200)]

    source = """
        const books = await Promise.all(Array.from({length: 64}, (_, n) => tools.pages(n)));
        return books.every((book, n) => book.every((text, i) => text.trim() === `${n}.${i}`))"""
    assert await value_of(source, {"pages": pages}) is True


async def test_a_result_is_taken_as_json_would_take_it():
    value = {1: "x" * 2000, None: (1, 2)}
    assert await value_of("return tools.get()", {"get": giving(value)}) == json.loads(
        json.dumps(value)
    )


def cycle():
    items = []
    items.append(items)
    return items


@pytest.mark.parametrize(
    "value", [b"bytes", {1}, float("nan"), cycle()], ids=lambda v: str(type(v))
)
async def test_a_result_that_is_not_json_rejects(value):
    result = await run("return tools.get().catch(error => error.message)", {"get": giving(value)})
    assert result.value.startswith("The result of get is not JSON")
    assert result.calls[0].status == "error"


@pytest.mark.parametrize("argument", ["1n", "() => {}", "(a => a.a = a)({})"])
async def test_an_argument_that_is_not_json_rejects(argument):
    result = await run(f"return tools.echo({argument}).catch(error => error.name)")
    assert (result.value, result.calls) == ("TypeError", [])


async def test_values_too_deep_for_the_host_are_refused():
    deep = "let a = []; for (let i = 0; i < 200000; i++) a = [a];"
    for use in ("return a", "await tools.echo(a)", "store('a', a)"):
        assert (await error_of(deep + use)).kind == "script"


AWKWARD = 'ab \0\x07\b\t\n\v\f\r\x0e\x1f"\\/\x7f\xa2\xdc\xff'
AWKWARD_WIDE = [
    *AWKWARD,
    *"\u0122\u5c00\u2028\ud7ff\ue000😀",
    "\ud800",
    "\udbff",
    "\udc00",
    "\udfff",
]


@pytest.mark.parametrize("alphabet", [AWKWARD, AWKWARD_WIDE], ids=["narrow", "wide"])
async def test_stringify_escapes_as_the_standard_says(alphabet):
    pick = random.Random(0)
    samples = [
        "".join(pick.choices([*alphabet, "x" * 7, "y" * 15], k=size % 60)) for size in range(600)
    ]
    samples = [as_units(text).decode("utf-16-le", "surrogatepass") for text in samples]
    quoted = await value_of(
        """const pad = "z".repeat(2000);
        return (await tools.get()).map(text => [
          JSON.stringify(text), JSON.stringify({[text]: new String(text)}),
          JSON.stringify(pad + text + pad),
          JSON.stringify(`${pad}${text}\\udc00`.slice(1, -1))])""",
        {"get": giving(samples)},
        output_chars=10_000_000,
    )
    pad = "z" * 2000
    for text, (alone, as_key, in_rope, in_slice) in zip(samples, quoted, strict=True):
        expected = json.dumps(text, ensure_ascii=False).encode(errors="backslashreplace").decode()
        assert (alone, as_key) == (expected, f"{{{expected}:{expected}}}")
        assert in_rope == f'"{pad}{expected[1:-1]}{pad}"'
        assert in_slice == f'"{pad[1:]}{expected[1:]}'


def as_units(text):
    return text.encode("utf-16-le", "surrogatepass")
