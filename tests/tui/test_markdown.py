import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pinfold.cli.tui.parts import markdown
from pinfold.cli.tui.parts.markdown import Markdown, Thought
from pinfold.cli.tui.parts.transcript import Transcript
from tests.tui.screens import PLAIN, THEME, look, plain

SAMPLE = """# Title

Some **bold** words and `code`, with [a link](https://example.com) at the end.

- first item, which is long enough to wrap
  - [x] inner
10. tenth

> quoted

```python
def f():
    '''two
    lines'''
```

| Name | Size |
|---|--:|
| a | 100 |
"""


def test_a_whole_answer():
    assert plain(Markdown(SAMPLE).settled(look(40))) == [
        "  Title",
        "",
        "  Some bold words and code, with a link",
        "  (https://example.com) at the end.",
        "",
        "  • first item, which is long enough to",
        "    wrap",
        "    • [x] inner",
        "  10. tenth",
        "",
        "  ▎ quoted",
        "",
        "  │ def f():",
        "  │     '''two",
        "  │     lines'''",
        "",
        "  Name   Size",
        "  ───────────",
        "  a       100",
    ]


def test_crlf_changes_nothing():
    assert Markdown(SAMPLE.replace("\n", "\r\n")).settled(look()) == Markdown(SAMPLE).settled(
        look()
    )


@pytest.mark.parametrize(
    ("code", "role"),
    [("```py\n'''one\nif two\n", "syntaxString"), ("```js\n/* one\nif two\n", "syntaxComment")],
)
def test_a_string_or_comment_keeps_its_colour_on_the_next_line(code, role):
    assert f"\x1b[{THEME[role]}mif two" in Markdown(code).settled(look())[1]


def test_without_colour_code_keeps_its_backticks():
    assert Markdown("Run `ls`").settled(look(theme=PLAIN)) == ["  Run `ls`"]


def test_thinking_folds_to_a_line():
    folded = Thought("one two\nthree").settled(look(shows_thinking=False))
    assert plain(folded) == ["  Thought for 3 words"]


def streamed(text, size):
    """All that goes to the scrollback, and the most lines that were live at once."""
    transcript, block, lines, most = Transcript(), Markdown(is_done=False), [], 0
    transcript.add(block)
    for start in range(0, len(text), size):
        block.append(text[start : start + size])
        lines += transcript.take(look())
        most = max(most, len(transcript.live(look(), 1000)))
    block.finish(text)
    return lines + transcript.take(look()), most


@settings(derandomize=True, max_examples=15, deadline=None)
@given(st.integers(7, 900))
def test_the_pieces_that_it_comes_in_change_nothing(size):
    text = SAMPLE + "\n- " + "a **long** `item` " * 150 + "\nend"
    assert streamed(text, size)[0] == [*Markdown(text).settled(look()), ""]


def test_a_long_paragraph_has_no_seams():
    lines = plain(Markdown("some **bold words** here " * 400).settled(look()))
    assert " ".join(lines).split() == ["some", "bold", "words", "here"] * 400
    assert all(len(line) > 53 for line in lines[:-1])


@pytest.mark.parametrize(
    ("start", "unit"),
    [("", "word "), ("", "x"), ("", "- item\n"), ("```\n", "line\n"), ("```\n", "y ")],
)
def test_streaming_is_linear(start, unit, monkeypatch):
    """Counts the characters that are laid out, which unlike time is the same on every run."""
    sizes, split_rows = [], markdown.split_rows

    def counting(spans, *arguments, **options):
        sizes.append(sum(len(text) for _, text in spans))
        return split_rows(spans, *arguments, **options)

    monkeypatch.setattr(markdown, "split_rows", counting)
    _, live = streamed(start + unit * (10_000 // len(unit)), 500)
    short = sum(sizes)
    streamed(start + unit * (40_000 // len(unit)), 500)
    assert 3 * short < sum(sizes) - short < 5 * short
    assert live < 30
