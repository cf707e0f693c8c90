import asyncio
import json
import os

import pytest

from pinfold.core.messages import text_of
from pinfold.tools import run_script


def edits(*pairs):
    return [{"oldText": old, "newText": new} for old, new in pairs]


def as_bytes(content):
    return content if isinstance(content, bytes) else content.encode()


CHANGES = {
    "latin-1": (b"x=1\n# caf\xe9\n", "x=1", "x=2", b"x=2\n# caf\xe9\n"),
    "bom and crlf": ("\ufeffa\r\nb\r\nc\r\n", "a\nb", "a\nn\nB", "\ufeffa\r\nn\r\nB\r\nc\r\n"),
    "bom copied": ("\ufeffa\r\nb\r\n", "\ufeffa\r\n", "z\r\n", "\ufeffz\r\nb\r\n"),
    "cr alone": ("a\rb\rc\r", "a\nb", "a\nn\nB", "a\rn\rB\rc\r"),
    "cr copied": ("a\r\nb\r\n", "a\r", "z\r", "z\r\nb\r\n"),
    "crlf text, lf file": ("a\nb\n", "a\r\nb", "b\r\na", "b\na\n"),
    "mixed endings": ("a\r\nb\nc\r\nd\n", "a\nb\nc\n", "A\nB\nC\n", "A\r\nB\nC\r\nd\n"),
    "mixed, one removed": ("a\r\nb\nc\r\nd\n", "a\nb\nc\n", "b\nc\n", "b\nc\r\nd\n"),
    "one line into two": ("a\nb\r\nc\n", "b", "b\nB", "a\nb\r\nB\r\nc\n"),
    "last line into two": ("a\r\nb", "b", "b\nc", "a\r\nb\r\nc"),
    "starts with a newline": ("a\r\nb\r\n", "\nb", "", "a\r\n"),
    "curly quotes": ("x² “hi” — y²  \n", '"hi"', '"yo"', 'x² "yo" — y²  \n'),
    "trailing blanks": ("a  \r\nb\t\r\nc \r\n", "a\nb", "d\ne", "d\r\ne\t\r\nc \r\n"),
    "blanks before the match": ("a  \n“b”\n", '\n"b"', "\nc", "a  \nc\n"),
    "ligature and space": ("ﬁ ﬁle\u00a0one ﬁ", "file one", "x", "ﬁ x ﬁ"),
    "decomposed accent": ("e\u0301 cafe\u0301 e\u0301", "café", "tea", "e\u0301 tea e\u0301"),
    "curly names its twin": ('"a" “a”', "“a”", "b", '"a" b'),
    "blanks name their line": ("x \nx\n", "x \n", "x\n", "x\nx\n"),
    "no substitution syntax": ("a", "a", r"$& \1 \n", r"$& \1 \n"),
    "to nothing": ("a\n", "a\n", "", ""),
}


@pytest.mark.parametrize(("before", "old", "new", "after"), CHANGES.values(), ids=CHANGES)
async def test_only_the_match_changes(kit, workspace, before, old, new, after):
    (workspace / "f").write_bytes(as_bytes(before))
    await kit.text("edit", path="f", edits=edits((old, new)))
    assert (workspace / "f").read_bytes() == as_bytes(after)


REFUSALS = {
    "ambiguous": ("a\na\na\n", [("a", "b")], "occurs 3 times"),
    "overlaps itself": ("aaa", [("aa", "b")], "occurs 2 times"),
    "has a curly twin": ('"a" “a”', [('"a"', "b")], "occurs 2 times"),
    "overlap": ("abcd", [("cd", "x"), ("abc", "y")], "edits[1] and edits[0] overlap"),
    "twice": ("abcd", [("b", "x"), ("b", "x")], "overlap"),
    "empty": ("a", [("a", "b"), ("", "c")], "edits[1].oldText is empty"),
    "none": ("a", [], "at least one"),
    "no change": ("a\r\nb", [("a\nb", "a\nb")], "No change"),
    "one of two": ("a b", [("a", "c"), ("c", "d")], "edits[1].oldText was not found"),
    "several": ("a a", [("x", "c"), ("a", "d")], "Also absent or ambiguous: edits[1]"),
    "half a ligature": ("ﬁx", [("ix", "y")], "not found"),
    "half an emoji": ("a", [("a", "\ud83d")], "half of a character"),
    "a byte as it is shown": (b"caf\xe9", [("caf�", "tea�")], "not found"),
    "indentation": ("x\n\tif a:\n\t\tb()\n", [("  if a:\n    b()", "")], "2:\n\tif a:\n\t\tb()"),
    "typo": ("one\ntotal = compute(x)\nend\n", [("total = compate(x)", "")], "2:\ntotal = compute"),
    "nothing near": ("one\n", [("zebra", "")], "read the file again"),
    "empty file": ("", [("zebra", "")], "not found"),
    "in a huge line": ("a;" * 9000 + "limit=10;" + "b;" * 9000, [("limit=100", "")], "a;limit=10;"),
}


@pytest.mark.parametrize(("content", "pairs", "message"), REFUSALS.values(), ids=REFUSALS)
async def test_a_refused_edit_writes_nothing(kit, workspace, content, pairs, message):
    (workspace / "f").write_bytes(as_bytes(content))
    error = await kit.error("edit", path="f", edits=edits(*pairs))
    assert message in error and len(error) < 1000
    assert (workspace / "f").read_bytes() == as_bytes(content)


async def test_the_nearest_match_of_a_long_text_shows_where_it_parts(kit, workspace):
    content = "".join(f"value_{n} = {n}\n" for n in range(100))
    (workspace / "f").write_text(content)
    error = await kit.error("edit", path="f", edits=edits((content.replace("= 70", "= 0"), "")))
    assert "from line 69:\nvalue_68 = 68\nvalue_69 = 69\nvalue_70 = 70\n" in error


@pytest.mark.parametrize(
    "arguments",
    [
        {"oldText": "a", "newText": "b"},
        {"oldText": "a", "newText": "b", "edits": None},
        {"edits": json.dumps(edits(("a", "b")))},
        {"edits": edits(("a", "b"))[0]},
        {"edits": edits(("a", "b")), "oldText": None, "newText": None},
    ],
)
async def test_other_spellings_of_edits(kit, workspace, arguments):
    (workspace / "f").write_text("a")
    await kit.text("edit", path="f", **arguments)
    assert (workspace / "f").read_text() == "b"


async def test_half_an_edit_is_an_error_not_a_deletion(kit, workspace):
    (workspace / "f").write_text("a")
    assert "newText" in await kit.error("edit", path="f", oldText="a")
    assert "edits" in await kit.error("edit", path="f", edits="[{")


async def test_edits_match_the_original_and_details_show_them(kit, workspace):
    (workspace / "f").write_text("".join(f"{letter}\n" for letter in "abcdefghijklmnopqrstuvwxyz"))
    result = await kit.call("edit", path="f", edits=edits(("t", "g"), ("g\n", "t\nT\n")))
    assert text_of(result.content) == "Made 2 replacements in f."
    assert result.details["firstChangedLine"] == 7
    assert result.details["diff"].split("\n") == [
        *("    ...", "  3 c", "  4 d", "  5 e", "  6 f", "- 7 g", "+ 7 t", "+ 8 T"),
        *("  8 h", "  9 i", " 10 j", " 11 k", "    ...", " 16 p", " 17 q", " 18 r", " 19 s"),
        *("-20 t", "+21 g", " 21 u", " 22 v", " 23 w", " 24 x", "    ..."),
    ]
    assert result.details["patch"].startswith("--- f\n+++ f\n@@ -3,9 +3,10 @@\n c\n")


async def test_details_stay_small_for_a_huge_line(kit, workspace):
    (workspace / "f").write_text("start" + "x" * 5_000_000)
    result = await kit.call("edit", path="f", edits=edits(("start", "")))
    assert not result.is_error and len(json.dumps(result.details)) < 2000


async def test_thousands_of_edits_in_a_large_file(kit, workspace):
    lines = [f"value_{n} = “{n}” \r\n" for n in range(30_000)]
    (workspace / "f").write_bytes("".join(lines).encode())
    pairs = [(f'value_{n} = "{n}"', f"v{n}") for n in range(0, 30_000, 10)]
    await kit.text("edit", path="f", edits=edits(*pairs))
    lines[::10] = [f"v{n} \r\n" for n in range(0, 30_000, 10)]
    assert (workspace / "f").read_bytes() == "".join(lines).encode()


async def test_mixing_encodings_is_pointed_out(kit, workspace):
    (workspace / "f").write_bytes(b"a b caf\xe9")
    assert "UTF-8" not in await kit.text("edit", path="f", edits=edits(("b", "B")))
    assert "not UTF-8" in await kit.text("edit", path="f", edits=edits(("B", "ü")))


async def test_a_script_can_edit_bytes_that_it_read(kit, workspace):
    (workspace / "f").write_bytes(b"x\r\ncaf\xe9 1\r\n")
    await kit.script("""
        const oldText = (await tools.read({path: "f"})).split("\\n")[1];
        await tools.edit({path: "f", edits: [{oldText, newText: oldText.replace("1", "2")}]});
    """)
    assert (workspace / "f").read_bytes() == b"x\r\ncaf\xe9 2\r\n"


@pytest.mark.parametrize(
    ("tool", "arguments"), [("edit", {"edits": edits(("a", "b"))}), ("write", {"content": "b"})]
)
async def test_mode_and_link_survive(kit, workspace, tool, arguments):
    (workspace / "real").write_text("a")
    (workspace / "real").chmod(0o751)
    (workspace / "link").symlink_to("real")
    await kit.text(tool, path="link", **arguments)
    assert os.readlink(workspace / "link") == "real"
    assert (workspace / "real").read_text() == "b"
    assert (workspace / "real").stat().st_mode & 0o777 == 0o751


async def test_write_makes_folders_and_keeps_the_old_content_on_failure(kit, workspace):
    assert await kit.text("write", path="a/b/c", content="é") == "Wrote 2 bytes to a/b/c."
    assert "half of a character" in await kit.error("write", path="a/b/c", content="\ud83d")
    assert "append" in await kit.error("write", path="a/b/c", content="x", append=True)
    assert "content" in await kit.error("write", path="a/b/c")
    assert "Not a directory" in await kit.error("write", path="a/b/c/d", content="x")
    assert "names a folder" in await kit.error("write", path="new/", content="x")
    assert (workspace / "a/b/c").read_text() == "é" and not (workspace / "new").exists()


@pytest.mark.parametrize("hooked", [False, True])
async def test_changes_to_one_file_land_in_call_order_however_it_is_spelt(kit, workspace, hooked):
    (workspace / "link").symlink_to("f")
    (workspace / "here").symlink_to(".")

    async def slower_for_earlier_calls(call):
        await asyncio.sleep(0.002 * (-int(call.id.partition("/")[2] or 0) % 7))

    kit.dispatcher.call_hooks += [slower_for_earlier_calls] * hooked
    await kit.script(f"""
        const names = ["f", "@f", "link", "here/./f", "file://{workspace}/f"];
        const calls = [tools.write({{path: "f", content: "<0>"}})];
        for (let n = 0; n < 100; n++) calls.push(
            tools.edit({{path: names[n % 5], oldText: `<${{n}}>`, newText: `<${{n + 1}}>`}}));
        await Promise.all(calls);
    """)
    assert (workspace / "f").read_text() == "<100>"


async def test_a_failed_or_cancelled_change_does_not_hold_up_the_queue(kit, workspace):
    result = await run_script(
        kit.dispatcher,
        """
        for (let n = 0; n < 50; n++) tools.write({path: "f", content: "x".repeat(1e5)});
        await tools.read({path: "missing"});
        """,
    )
    assert not result.ok
    await kit.error("edit", path="missing", oldText="a", newText="b")
    await kit.text("write", path="f", content="last")
    assert (workspace / "f").read_text() == "last" and os.listdir(workspace) == ["f"]
