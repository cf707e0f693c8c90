import os

import pytest

from pinfold.core.messages import text_of


def make(workspace, files):
    for name, content in files.items():
        (workspace / name).parent.mkdir(parents=True, exist_ok=True)
        (workspace / name).write_text(content)


@pytest.fixture
def project(workspace):
    make(
        workspace,
        {
            ".git/config": "needle\n",
            ".gitignore": "build/\n",
            ".hidden": "needle\n",
            "README.md": "Needle a.b\n",
            "build/out.py": "needle\n",
            "src/a.py": "one\nneedle\nthree\nfour\nneedle -x\n",
            "src/deep/b.py": "\ufeffneedle\r\n",
        },
    )


@pytest.mark.parametrize(
    ("arguments", "rows"),
    [
        (
            {"pattern": "^needle$"},
            [".hidden:1: needle", "src/a.py:2: needle", "src/deep/b.py:1: needle"],
        ),
        ({"pattern": "needle", "path": "src/deep"}, ["b.py:1: needle"]),
        ({"pattern": "one", "path": "src/a.py"}, ["a.py:1: one"]),
        ({"pattern": "NEEDLE", "glob": "*.md", "ignoreCase": True}, ["README.md:1: Needle a.b"]),
        ({"pattern": "e.", "literal": True}, []),
        ({"pattern": "-x", "path": None}, ["src/a.py:5: needle -x"]),
        ({"pattern": "one", "context": 1}, ["src/a.py:1: one", "src/a.py-2- needle"]),
    ],
)
async def test_grep(kit, project, arguments, rows):
    assert await kit.in_script("grep", **arguments) == "\n".join(rows)
    assert await kit.text("grep", **arguments) == ("\n".join(rows) or "No matches.")


async def test_a_limit_keeps_only_the_context_of_what_it_shows(kit, project):
    result = await kit.call("grep", pattern="needle", path="src", context=1, limit=1)
    rows = "a.py-1- one\na.py:2: needle\na.py-3- three"
    assert (
        text_of(result.content) == f"{rows}\n\n[The limit of 1 was reached. Use limit=2 for more.]"
    )
    assert result.details == {"matchLimitReached": 1}
    assert await kit.in_script("grep", pattern="needle", path="src", context=1, limit=1) == rows
    assert (await kit.call("grep", pattern="needle", path="src", limit=3)).details is None


async def test_long_lines_are_cut_only_for_the_model(kit, workspace):
    make(workspace, {"f": ("x" * 600 + "\n") * 200})
    result = await kit.call("grep", pattern="x", limit=10**9)
    assert text_of(result.content).startswith(f"f:1: {'x' * 500}…\nf:2:")
    assert result.details["linesTruncated"]
    assert result.details["truncation"]["outputBytes"] <= 51200
    rows = (await kit.in_script("grep", pattern="x")).split("\n")
    assert rows == [f"f:{n}: {'x' * 600}" for n in range(1, 201)]


@pytest.mark.parametrize(
    ("arguments", "names"),
    [
        ({"pattern": "*.py"}, ["src/a.py", "src/deep/b.py"]),
        ({"pattern": "src/*.py"}, ["src/a.py"]),
        ({"pattern": "**/*.{md,py}", "path": "src"}, ["a.py", "deep/b.py"]),
        ({"pattern": ".*"}, [".gitignore", ".hidden"]),
        ({"pattern": "deep"}, ["src/deep/"]),
        ({"pattern": "readme.[l-n]d"}, ["README.md"]),
        ({"pattern": "Readme*"}, []),
    ],
)
async def test_find(kit, project, arguments, names):
    assert await kit.in_script("find", **arguments) == "\n".join(names)
    assert await kit.text("find", **arguments) == ("\n".join(names) or "No files match.")


async def test_find_has_the_empty_folders_that_are_not_ignored(kit, workspace):
    make(workspace, {".gitignore": "build/\n", "src/a.py": ""})
    for folder in ("build/x", "logs", "src/build", "src/new/build", "src/new/sub"):
        (workspace / folder).mkdir(parents=True)
    (workspace / "src/link").symlink_to("../logs")
    assert await kit.in_script("find", pattern="*", path="src") == "a.py\nnew/\nnew/sub/"
    assert await kit.in_script("find", pattern="{logs,x,sub}") == "logs/\nsrc/new/sub/"
    assert await kit.in_script("find", pattern="*", limit=2) == ".gitignore\nlogs/"


async def test_find_with_a_pattern_that_is_a_path(kit, project, workspace):
    assert await kit.text("find", pattern=f"{workspace}/src/*.py") == "src/a.py"
    assert "Name the folder" in await kit.error("find", pattern="../*.md", path="src")


async def test_ls(kit, project, workspace):
    (workspace / "empty").mkdir()
    assert await kit.text("ls") == ".git/\n.gitignore\n.hidden\nbuild/\nempty/\nREADME.md\nsrc/"
    assert await kit.text("ls", path="empty") == "The folder is empty."
    assert await kit.in_script("ls", path="empty") == ""


@pytest.mark.parametrize(
    ("tool", "arguments", "detail", "limit"),
    [
        ("grep", {"pattern": "x"}, "matchLimitReached", 100),
        ("find", {"pattern": "*"}, "resultLimitReached", 1000),
        ("ls", {}, "entryLimitReached", 500),
    ],
)
async def test_default_limits_are_for_the_model(kit, workspace, tool, arguments, detail, limit):
    make(workspace, {f"{n:04}": "x" for n in range(1100)})
    whole = (await kit.in_script(tool, **arguments)).split("\n")
    assert [row[:4] for row in whole] == [f"{n:04}" for n in range(1100)]
    assert (await kit.in_script(tool, **arguments, limit=3)).split("\n") == whole[:3]
    result = await kit.call(tool, **arguments)
    assert text_of(result.content).split("\n")[:-2] == whole[:limit]
    assert result.details == {detail: limit}


async def test_failures_are_not_empty_results(kit, project):
    assert "regex" in await kit.rejection("grep", pattern="(")
    assert "NUL" in await kit.rejection("grep", pattern="\0")
    assert "No such file" in await kit.rejection("grep", pattern="a", path="missing")
    assert "No such file" in await kit.rejection("find", pattern="*", path="missing")
    assert "Not a directory" in await kit.rejection("ls", path="README.md")


async def test_a_script_can_open_a_name_that_is_not_utf8(kit, workspace):
    (workspace / os.fsdecode(b"caf\xe9")).write_bytes(b"th\xe9\n")
    assert await kit.text("grep", pattern="th") == "caf�:1: th�"
    assert await kit.script("return tools.read({path: await tools.ls()})") == "th\udce9\n"
