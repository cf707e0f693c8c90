import asyncio
import os
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pinfold.core.messages import text_of
from pinfold.tools import pages
from pinfold.tools.truncation import MAX_BYTES, MAX_LINES, head_of, tail_of
from tests.tools.support import open_kit

MIB = 2**20


def numbered(first, last):
    return "".join(f"line {n}\n" for n in range(first, last + 1))


@pytest.mark.parametrize(
    "content", ["", "\n", "a", "a\n", "\ufeffa\r\nb\r\n", "é 😀\f\u2028\n", numbered(1, 2000)]
)
async def test_a_file_that_fits_comes_as_it_is(kit, workspace, content):
    (workspace / "f").write_bytes(content.encode())
    result = await kit.call("read", path="f")
    assert (text_of(result.content), result.details, result.is_error) == (content, None, False)


async def test_a_long_file_names_the_next_offset(kit, workspace):
    (workspace / "f").write_text(numbered(1, 3000))
    result = await kit.call("read", path="f", limit=5000)
    hint = "\n[Showing lines 1-2000 of 3000. Use offset=2001 to continue.]"
    assert text_of(result.content) == numbered(1, 2000) + hint
    assert result.details["truncation"] == {
        "content": numbered(1, 2000),
        "truncated": True,
        "truncatedBy": "lines",
        "totalLines": 3000,
        "totalBytes": len(numbered(1, 3000)),
        "outputLines": 2000,
        "outputBytes": len(numbered(1, 2000)),
        "lastLinePartial": False,
        "firstLineExceedsLimit": False,
        "maxLines": 2000,
        "maxBytes": 51200,
    }
    assert await kit.text("read", path="f", offset="2001") == numbered(2001, 3000)


async def test_following_the_hints_gives_the_whole_file(kit, workspace):
    content = "".join(f"{n} {'é' * (n % 300)}\n" for n in range(5000))
    (workspace / "f").write_text(content)
    seen, offset = "", 1
    while offset:
        page, _, hint = (await kit.text("read", path="f", offset=offset)).partition("\n[")
        assert len(page.encode()) <= MAX_BYTES
        seen += page
        offset = hint and int(hint.partition("offset=")[2].split()[0])
    assert seen == content


async def test_offset_and_limit(kit, workspace):
    (workspace / "f").write_text(numbered(1, 5))
    assert await kit.text("read", path="f", offset=2, limit=2) == (
        "line 2\nline 3\n\n[Showing lines 2-3 of 5. Use offset=4 to continue.]"
    )
    assert await kit.text("read", path="f", offset=4, limit=2) == numbered(4, 5)
    assert await kit.text("read", path="f", offset=0, limit=None) == numbered(1, 5)
    assert "which has 5 lines" in await kit.error("read", path="f", offset=6)
    assert "offset" in await kit.error("read", path="f", offset=-1)
    assert await kit.in_script("read", path="f", offset=2, limit=2) == numbered(2, 3)
    assert await kit.in_script("read", path="f", offset=4) == numbered(4, 5)


async def test_one_huge_line_shows_its_start_and_a_way_on(kit, workspace):
    line = "x" + "é" * (5 * MIB // 2)
    (workspace / "f").write_text(f"{line}\nsecond\n")
    result = await kit.call("read", path="f")
    shown, hint = text_of(result.content).split("\n\n")
    assert shown == line[: MAX_BYTES // 2]
    assert "Line 1 is too long" in hint and "offset=2" in hint and "UTF-8" not in hint
    assert result.details["truncation"]["firstLineExceedsLimit"]
    assert await kit.text("read", path="f", offset=2) == "second\n"
    assert await kit.in_script("read", path="f", limit=1) == f"{line}\n"


async def test_a_600_mb_file_takes_little_memory(kit, workspace):
    with open(workspace / "f", "wb") as file:
        file.write(numbered(1, 3000).encode())
        file.seek(600 * MIB)
        file.write(b"\nlast\n")
    tracemalloc.start()
    try:
        first = await kit.call("read", path="f")
        last = await kit.text("read", path="f", offset=3002)
        refusal = await kit.error("edit", path="f", oldText="last", newText="end")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert "lines 1-2000 of a file of 600 MiB" in text_of(first.content)
    assert last == "last\n"
    assert "600 MiB, over the limit of 64 MiB" in refusal
    assert peak < 16 * MIB
    assert "offset and limit" in await kit.rejection("read", path="f")
    assert "over the limit" in await kit.rejection("read", path="f", offset=3001)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"\x7fELF\x02\x01\x00\x00", "binary"),
        ("hello\n".encode("utf-16"), "UTF-16"),
        (b"\xfe\xff" + "日本語".encode("utf-16-be"), "UTF-16"),
        ("hello\n".encode("utf-16-le"), "UTF-16"),
        ("hello\n".encode("utf-32"), "UTF-32"),
    ],
)
async def test_what_is_not_text_is_refused_with_the_cause(kit, workspace, data, cause):
    (workspace / "f").write_bytes(data)
    assert cause in await kit.error("read", path="f")
    assert cause in await kit.rejection("read", path="f")
    assert cause in await kit.error("edit", path="f", oldText="h", newText="j")
    assert (workspace / "f").read_bytes() == data


async def test_the_model_is_told_of_what_it_cannot_see(kit, workspace):
    (workspace / "latin").write_bytes(b"caf\xe9\n")
    (workspace / "log").write_bytes(b"x" * 9000 + b"\x1b[31m\0\n")
    assert (await kit.text("read", path="latin")).startswith("caf�\n\n[The file is not valid UTF-8")
    assert "␛[31m␀\n\n[The file has control characters" in await kit.text("read", path="log")


async def test_the_cap_counts_the_text_as_the_model_gets_it(kit, workspace):
    (workspace / "f").write_bytes((b"\xe9" * 400 + b"\n") * 100)
    for text in (
        await kit.text("read", path="f"),
        await kit.text("bash", command="cat f"),
        await kit.text("grep", pattern="^"),
    ):
        assert MAX_BYTES - 2000 < len(text.encode()) < MAX_BYTES + 500


@pytest.mark.parametrize(
    "data",
    [
        numbered(1, 3000).encode() + b"word",
        b"filler\n" * 300_000 + b"word\n",
        b"\xef\xbb\xbfword\r\nb\nc\r",
        b"word\n# caf\xe9 \xed\xa0\x80 \xf0\x9f\x98\x80\xff\n",
        b"caf\xe9 \xf0\x9f\x98\x80\x80" * 2000 + b"\0word",
    ],
    ids=["long", "large", "bom-crlf", "latin-1", "large-latin-1"],
)
async def test_a_script_reads_and_writes_back_every_other_byte(kit, workspace, data):
    (workspace / "f").write_bytes(data)
    await kit.script("""
        const text = await tools.read({path: "f"});
        await tools.write({path: "f", content: text.replace("word", "other")});
    """)
    assert (workspace / "f").read_bytes() == data.replace(b"word", b"other")


async def test_failures_name_their_cause(kit, workspace):
    os.mkfifo(workspace / "pipe")
    assert await kit.error("read", path="no") == f"No such file or directory: {workspace}/no"
    assert "Is a directory" in await kit.error("read", path=".")
    assert "Not a regular file" in await kit.error("read", path="pipe")
    assert "NUL" in await kit.error("read", path="a\0b")
    assert "half of a character" in await kit.error("read", path="a\ud83d")


async def test_paths_as_models_write_them(workspace, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("a b.txt", "@types/x", "types/x", "src/x", "~x"):
        (workspace / name).parent.mkdir(exist_ok=True)
        (workspace / name).write_text(name)
    async with open_kit(workspace) as kit:
        for written, name in {
            "@a b.txt": "a b.txt",
            "@types/x": "@types/x",
            "@src/x": "src/x",
            f"@{workspace}/src/x": "src/x",
            "~/project/src/x": "src/x",
            "@~/project/src/x": "src/x",
            "~x": "~x",
            (workspace / "a b.txt").as_uri(): "a b.txt",
        }.items():
            assert await kit.text("read", path=written) == name
        await kit.text("write", path="@src/new", content="")
        await kit.text("write", path="@scope/new", content="")
    assert (workspace / "src/new").exists() and (workspace / "@scope/new").exists()


async def test_a_small_read_is_one_request(kit, workspace, monkeypatch):
    (workspace / "f").write_text(numbered(1, 3000))
    link, requests = await kit.sandbox._link(), []
    ask = link.ask
    monkeypatch.setattr(link, "ask", lambda op, *a, **k: requests.append(op) or ask(op, *a, **k))
    await kit.text("read", path="f")
    await kit.in_script("read", path="f")
    assert requests == ["read", "read"]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.text("a\n", max_size=40), st.integers(0, 8), st.integers(1, 8), st.integers(1, 40))
def test_a_cursor_agrees_with_slicing_wherever_chunks_end(text, skipped, limit, size):
    data = text.encode()

    class OneFile:
        async def read_file(self, path, offset, size):
            return data[offset : offset + size]

    async def walk():
        cursor = pages.LineCursor(OneFile(), "f", data[:4])
        await cursor.skip_lines(skipped)
        taken = await cursor.take(size, limit)
        await cursor.skip_bytes(100)
        return taken, cursor.lines_passed, cursor.position

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pages, "FIRST_READ_BYTES", 4)
        patch.setattr(pages, "_CHUNK_BYTES", 3)
        lines = data.splitlines(keepends=True)
        assert asyncio.run(walk()) == (
            b"".join(lines[skipped : skipped + limit])[:size],
            len(lines),
            len(data),
        )


@settings(derandomize=True, max_examples=200, deadline=None)
@given(
    st.lists(
        st.tuples(
            st.sampled_from(["\n", "a", "é", "😀", "some words\n", "x" * 99 + "\n"]),
            st.sampled_from([1, 511, 512, 1999, 2000, 25_600, 51_199]),
        ),
        max_size=3,
    )
)
def test_an_excerpt_is_the_longest_end_that_fits(runs):
    data = "".join(piece * count for piece, count in runs).encode()
    lines = data.splitlines(keepends=True)
    for excerpt, has, ordered in [
        (head_of(data), data.startswith, lines),
        (tail_of(data), data.endswith, lines[::-1]),
    ]:
        assert has(excerpt.data) and excerpt.data.decode() == excerpt.text
        assert len(excerpt.data) <= MAX_BYTES and excerpt.lines <= MAX_LINES
        assert (excerpt.cut_by is None) == (excerpt.data == data)
        assert excerpt.is_partial_line == (bool(data) and len(ordered[0]) > MAX_BYTES)
        if excerpt.cut_by and not excerpt.is_partial_line:
            assert len(excerpt.data) == sum(map(len, ordered[: excerpt.lines]))
            one_more = len(excerpt.data) + len(ordered[excerpt.lines])
            assert excerpt.lines == MAX_LINES or one_more > MAX_BYTES
