"""Walking and searching."""

import pytest

from pinfold.isolation import Match, Sandbox
from pinfold.testing.conformance.base import Contract, give_files

TREE = {
    ".gitignore": b"build/\n*.gen.py\n",
    ".hidden.py": b"needle\n",
    "a.py": b"one\r\nNeedle\r\nthree\r\n",
    "build/out.py": b"needle\n",
    "made.gen.py": b"needle\n",
    "src/deep/b.py": b"caf\xe9 needle",
    "src/image.bin": b"\0needle\n",
    "vendor/.git/config": b"needle\n",
}


class SearchContract(Contract):
    async def test_a_walk_skips_what_is_ignored(self, box: Sandbox) -> None:
        await give_files(box, TREE)
        assert await box.walk(glob="*.py") == [".hidden.py", "a.py", "src/deep/b.py"]
        assert await box.walk("src") == ["deep/", "deep/b.py", "image.bin"]
        assert await box.walk(glob="src/**/*.{py,bin}") == ["src/deep/b.py", "src/image.bin"]
        assert await box.walk(limit=2) == [".gitignore", ".hidden.py"]

    async def test_a_search_finds_text_in_order(self, box: Sandbox) -> None:
        await give_files(box, TREE)
        found = [
            Match(".hidden.py", 1, "needle", False),
            Match("a.py", 2, "Needle", False),
            Match("src/deep/b.py", 1, "caf\udce9 needle", False),
        ]
        assert await box.search("needle$", ignore_case=True) == found
        assert await box.search("needle", ignore_case=True, glob="*.py") == found
        assert await box.search("needle", ignore_case=True, limit=2) == found[:2]
        assert await box.search("needle", glob="!src") == found[:1]
        assert await box.search("n.edle", literal=True) == []

    async def test_a_named_file_is_searched_past_a_nul(self, box: Sandbox) -> None:
        await give_files(box, {"log": b"up\n\0\0ERROR a\nERROR b\n"})
        rows = await box.search("ERROR", "log")
        assert [(row.line, row.text) for row in rows] == [(2, "\0\0ERROR a"), (3, "ERROR b")]

    async def test_a_search_gives_context(self, box: Sandbox) -> None:
        await give_files(box, {"odd\nname:1": b"a\n--b\nc\nd\n--e\n"})
        rows = await box.search("--", "odd\nname:1", context=1, limit=1)
        assert {row.path for row in rows} == {"odd\nname:1"}
        assert [row[1:] for row in rows] == [(1, "a", True), (2, "--b", False), (3, "c", True)]

    async def test_a_large_result_is_whole(self, box: Sandbox) -> None:
        await give_files(box, {"log": b"a line of a log\n" * 100_000 + b"a" * 3_000_000})
        rows = await box.search("a")
        assert [row.line for row in rows] == list(range(1, 100_002))
        assert len(rows[-1].text) == 3_000_000

    async def test_a_bad_search_names_its_cause(self, box: Sandbox) -> None:
        with pytest.raises(OSError, match="unclosed group"):
            await box.search("(")
        with pytest.raises(OSError, match=r"look-behind, is not supported$"):
            await box.search("(?<=a)b")
        with pytest.raises(FileNotFoundError):
            await box.search("a", "missing")
