"""Whatever the text and the width, lines fit, hold no control, and leave the first column alone."""

import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.segment import Segment, Segments
from rich.text import Text

from pinfold.cli.tui.calls import Call, UserCommand
from pinfold.cli.tui.parts.blocks import Facts, Note, Prompt
from pinfold.cli.tui.parts.dialogs import Picker
from pinfold.cli.tui.parts.keymap import Keymap
from pinfold.cli.tui.parts.markdown import Markdown, Thought
from pinfold.cli.tui.parts.menu import Choice
from pinfold.cli.tui.parts.renderables import rendered
from pinfold.cli.tui.parts.text import cells, cut, paint, prose
from pinfold.core.session import BashExecution
from pinfold.core.tool import ToolResult
from tests.tui.screens import look, plain

PIECES = [
    *(
        "word",
        " ",
        "  ",
        "\n",
        "\n\n",
        "\r",
        "\t",
        "日本語",
        "👩‍👩‍👧",
        "e\u0301",
        "x" * 50,
        "\ud800",
    ),
    *("\x1b[2J", "\x1b]0;title\x07", "\x1b[8m", "\x9b2J", "\u202e", "\b", "&#27;[2J", "&#10;"),
    *("**", "`", "```py\n", "```\n", "- ", "1. ", "> ", "# ", "|a|b|\n|-|-|\n|", "[a](b)", "╭─ "),
]
texts = st.lists(st.sampled_from(PIECES), max_size=25).map("".join)
quick = settings(derandomize=True, max_examples=120, deadline=None)


def finished_call(name, text):
    arguments = dict.fromkeys(("command", "path", "code", "content", "pattern"), text)
    call = Call(name, arguments, Path("/project"), None)
    details = {"diff": text, "calls": [{"name": text, "args": text, "status": "error"}]}
    call.finish(ToolResult.of(text, details), 0)
    return call


@quick
@given(texts, st.integers(20, 70), st.booleans())
def test_foreign_text_stays_text(text, width, expanded):
    blocks = [
        *(Markdown(text), Thought(text), Prompt(text), Note(text), Facts(text, [(text, text)])),
        UserCommand(BashExecution(command=text, output=text, full_output_path=text)),
        *(finished_call(name, text) for name in ("bash", "edit", "write", "codemode", text)),
    ]
    for block in blocks:
        lines = block.settled(look(width, expanded=expanded))
        assert not any("\x1b[8m" in line for line in lines)
        for number, line in enumerate(plain(lines)):
            assert not re.search(r"[\x00-\x1f\x7f-\x9f\u202e\ud800]", line)
            assert cells(line) <= width
            assert line[:2] in ("", "  ") or (number == 0 and line[0] in "›·✓")


@quick
@given(texts, st.integers(20, 70))
def test_foreign_text_stays_inside_a_dialogs_frame(text, width):
    picker = Picker(Keymap(), text, [Choice(1, text, text)], message=text)
    top, *inside, bottom = plain(picker.render(look(width), 20)[0])
    assert (top[0], bottom[0]) == ("╭", "╰")
    assert all(line.startswith("│") for line in inside) and len(inside) <= 18
    assert all(cells(line) <= width and "\x1b" not in line for line in (top, *inside, bottom))


@quick
@given(st.lists(st.sampled_from(PIECES[:3] + PIECES[7:11])).map("".join), st.integers(8, 40))
def test_wrapping_loses_nothing_but_spaces(text, width):
    assert "".join(prose(text, "", width)).replace(" ", "") == text.replace(" ", "")


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ("one two three", ["  one two", "  three"]),
        ("日本語のテキスト", ["  日本語の", "  テキスト"]),
        ("abcdefg👩‍👩‍👧", ["  abcdefg", "  👩‍👩‍👧"]),
    ],
)
def test_lines_break_between_words_and_never_in_a_character(text, lines):
    assert prose(text, "", 10) == lines


def test_a_cut_shows():
    assert paint(cut([("", "abc"), ("", "日本語")], 7)) == "abc日…"


def test_a_renderable_keeps_only_its_colours():
    linked = Text("site", style="red link https://example.com")
    assert rendered(linked, look()) == ["  \x1b[31msite\x1b[m"]
    assert rendered(Segments([Segment("\x1b[2Jhi")]), look()) == ["  \\x1b[2Jhi"]
    assert "cannot be drawn" in rendered(object(), look())[0]
