"""What we add to QuickJS, and what we replace in it, checked against Python's own."""

import random

import pytest

from tests.codemode.helpers import error_of, giving, value_of

EDGE_BYTES = bytes.fromhex("00 41 7f 80 8f 90 9f a0 bb bf c0 c1 c2 df e0 e1 ed ef f0 f1 f4 f5 ff")


async def test_decoder_agrees_with_python_whole_and_byte_by_byte():
    pick = random.Random(1)
    inputs = [bytes(pick.choices(EDGE_BYTES, k=pick.randrange(7))) for _ in range(3000)]
    inputs += [b"\xef\xbb\xbf\xef\xbb\xbfa", "é😀".encode()]
    decoded = await value_of(
        """return (await tools.inputs()).map((numbers) => {
          const view = new Uint8Array([0xe2, ...numbers, 0x80]).subarray(1, -1);
          const decoder = new TextDecoder();
          const pieces = numbers.map((n) => decoder.decode(Uint8Array.of(n), {stream: true}));
          let valid = true;
          try { new TextDecoder("utf8", {fatal: true}).decode(view) } catch { valid = false }
          return [pieces.join("") + decoder.decode(), decoder.decode(view), valid];
        })""",
        {"inputs": giving([list(data) for data in inputs])},
    )
    for data, got in zip(inputs, decoded, strict=True):
        text = data.decode(errors="replace")
        assert got == [*[text.removeprefix("\ufeff")] * 2, text.encode() == data], data


async def test_encoding_megabytes():
    text = "aé日😀\0" * 400_000
    assert await value_of(
        """const text = await tools.get(), bytes = new TextEncoder().encode(text);
        const same = new TextDecoder().decode(bytes.buffer) === text;
        return [bytes.length, same, new TextDecoder().decode(bytes.fill(0xff)).length]""",
        {"get": giving(text)},
    ) == [len(text.encode()), True, len(text.encode())]


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("[...new TextEncoder().encode('\\ud800é')]", [0xEF, 0xBF, 0xBD, 0xC3, 0xA9]),
        ("new TextEncoder().encode().length", 0),
        ("new TextEncoder().encodeInto('a😀é', new Uint8Array(6))", {"read": 3, "written": 5}),
        ("new TextEncoder().encodeInto('a😀', new Uint8Array(2))", {"read": 1, "written": 1}),
        ("new TextEncoder().encodeInto('a', new Uint8Array(0))", {"read": 0, "written": 0}),
        (
            "new TextDecoder('UTF-8', {ignoreBOM: true}).decode(Uint8Array.of(239, 187, 191))",
            "\ufeff",
        ),
    ],
)
async def test_encoding_details(expression, value):
    assert await value_of(f"return {expression}") == value


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("new TextDecoder('shift_jis')", "only UTF-8"),
        ("new TextDecoder().decode('text')", "takes an ArrayBuffer"),
        ("structuredClone({f() {}})", "DataCloneError"),
        ("structuredClone([new WeakMap()])", "cannot copy a WeakMap"),
    ],
)
async def test_refusals(source, words):
    assert words in (await error_of(source)).message


async def test_structured_clone():
    untrue = await value_of("""
        const buffer = new ArrayBuffer(8), shared = {};
        const a = {
          map: new Map([[shared, new Set([shared])]]), date: new Date(5), regex: /a/gi, big: 1n,
          bytes: new Uint8Array(buffer, 2, 4), view: new DataView(buffer), sparse: [1, , 3],
          error: new RangeError("r", {cause: shared}), boxed: Object("s"), shared,
          instance: new (class { x = 1 })(), odd: JSON.parse('{"__proto__": 1}'),
        };
        a.self = a;
        const b = structuredClone(a);
        b.bytes[0] = 7;
        const moved = new ArrayBuffer(2);
        return [
          () => b !== a && b.self === b && b.shared !== shared,
          () => b.map.get(b.shared).has(b.shared),
          () => b.date !== a.date && +b.date === 5 && String(b.regex) === "/a/gi" && b.big === 1n,
          () => b.view.getUint8(2) === 7 && a.bytes[0] === 0 && b.bytes.length === 4,
          () => b.sparse.length === 3 && !(1 in b.sparse),
          () => b.error instanceof RangeError && b.error.message === "r",
          () => b.error.cause === b.shared && b.error.stack === a.error.stack,
          () => b.boxed instanceof String && b.boxed == "s",
          () => b.instance.constructor === Object && b.instance.x === 1,
          () => Object.keys(b.odd)[0] === "__proto__",
          () => structuredClone(moved, {transfer: [moved]}).byteLength === 2 && moved.detached,
        ].filter((check) => !check()).map(String)""")
    assert untrue == []


async def test_searching_agrees_with_python():
    pick = random.Random(2)
    cases = []
    for _ in range(1500):
        # U+0161 and U+6100 share a byte with "a".
        letters = pick.choice(["-" * 20 + "ab", "-" * 20 + "a\xe9", "-" * 20 + "a\u0161\u6100"])
        text = "".join(pick.choices(letters, k=pick.choice([0, 1, 15, 16, 17, 40, 1500])))
        cases.append((text, "".join(pick.choices("ab-\xe9\u0161", k=pick.randrange(3)))))
    found = await value_of(
        """return (await tools.cases()).map(([padded, needle]) => {
          const text = padded.slice(3);  // a long one shares its parent's characters
          return [text.indexOf(needle), text.includes(needle), text.lastIndexOf(needle),
                  text.startsWith(needle), text.endsWith(needle), text.includes(needle, 0),
                  needle ? text.replaceAll(needle, "").length : 0,
                  needle ? text.split(needle).length : 0];
        })""",
        {"cases": giving([("abc" + text, needle) for text, needle in cases])},
    )
    for (text, needle), got in zip(cases, found, strict=True):
        assert got == [
            *(text.find(needle), needle in text, text.rfind(needle)),
            *(text.startswith(needle), text.endswith(needle), needle in text),
            *((len(text.replace(needle, "")), len(text.split(needle))) if needle else (0, 0)),
        ]


async def test_large_overlapping_copies_and_fills_are_exact():
    assert (
        await value_of("""
        const size = 200001, fresh = () => new Uint32Array(size).map((_, i) => i);
        const filled = new Uint8Array(700001).fill(9, 1, -1);
        return [
          fresh().copyWithin(3, 0).every((n, i) => n === (i < 3 ? i : i - 3)),
          fresh().copyWithin(0, 3).every((n, i) => n === (i < size - 3 ? i + 3 : i)),
          filled.every((n, i) => n === (i % 700000 ? 9 : 0)),
        ]""")
        == [True] * 3
    )
