"""Every file in examples/ is run."""

import subprocess
import sys
from pathlib import Path

from pinfold.testing import call

EXAMPLES = Path(__file__).parents[2] / "examples"
REMOTE_TESTS = Path(__file__).parents[1] / "remote" / "test_mirror.py"


def python(example, *arguments, cwd):
    command = [sys.executable, EXAMPLES / example, *arguments]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=True)


def test_survey(pinfold, workspace):
    (workspace / "src").mkdir()
    (workspace / "src" / "big.py").write_text("x = 1\n" * 2999 + "# TODO: tidy")
    (workspace / "src" / "small.PY").write_bytes(b"# FIXME caf\xe9\r\n# XXX\r\n")
    (workspace / "README.md").write_text("")
    (workspace / "binary.c").write_bytes(bytes(100))
    (workspace / "ignored.py").write_text("# TODO\n")
    (workspace / ".gitignore").write_text("ignored.py\n")
    printed = pinfold("run", EXAMPLES / "survey.js", "--sandbox", "wasm").stdout
    assert [" ".join(line.split()) for line in printed.splitlines() if line] == [
        "5 files; 3,002 lines in 3 source files",
        "1 could not be read as text",
        *("Lines by language", "3,002 Python", "0 Markdown"),
        *("Longest files", "3,000 src/big.py", "2 src/small.PY", "0 README.md"),
        *("TODO, FIXME and XXX: 3 in all", "2 src/small.PY", "1 src/big.py"),
    ]


def test_broken_links(pinfold, workspace):
    (workspace / "docs").mkdir()
    (workspace / "README.md").write_text("[a](docs/a.md#top) [b](https://example.com) `[c](d)`")
    (workspace / "docs" / "a.md").write_text("[up](../README.md)\n[gone](b.md)\n")
    assert pinfold("run", EXAMPLES / "broken_links.js", code=1).stdout == "docs/a.md:2: b.md\n"
    (workspace / "docs" / "b.md").touch()
    assert pinfold("run", EXAMPLES / "broken_links.js").stdout == "No broken links in 3 pages\n"


def test_custom_tool(model, workspace):
    model.play(lambda r: r.tool_results[0] if r.tool_results else call("read_ticket", number=7))
    done = python("custom_tool.py", "Ticket 7?", cwd=workspace)
    assert "before 1970" in done.stdout and "calls 'read_ticket'" in done.stderr


def test_many_agents(model, tmp_path):
    for name in ("one", "two"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "LICENSE").write_text(f"licence {name}")
    model.play(lambda r: r.tool_results[0] if r.tool_results else call("read", path="LICENSE"))
    done = python("many_agents.py", "Licence?", "one", "two", cwd=tmp_path)
    assert done.stdout == "one: licence one\ntwo: licence two\n"


def test_no_example_is_left_out():
    ours = Path(__file__).read_text() + REMOTE_TESTS.read_text()
    assert [path.name for path in EXAMPLES.glob("*.*") if f'"{path.name}"' not in ours] == []
