"""Keys, the editor and completion."""

import pytest

from pinfold.cli.tui.completion import best_paths
from pinfold.cli.tui.parts.composer import Completions, Composer
from pinfold.cli.tui.parts.editor import Editor
from pinfold.cli.tui.parts.keymap import ACTIONS, Keymap
from pinfold.cli.tui.parts.keys import Key, key_name
from pinfold.cli.tui.parts.menu import Choice
from tests.tui.screens import keys, look, plain, press

UP, DOWN, LEFT, BACKSPACE = "\x1b[A", "\x1b[B", "\x1b[D", "\x7f"


def pasted(text):
    return f"\x1b[200~{text}\x1b[201~"


@pytest.mark.parametrize(
    ("sent", "names"),
    [
        ("aB \r\n\t\x7f", "a shift+b space enter ctrl+j tab backspace"),
        ("\x1b", "escape"),
        ("\x1b\x1b", "escape escape"),
        ("\x1b\r\x1bb\x1b\x7f", "alt+enter alt+b alt+backspace"),
        ("\x1b[1;3A\x1b[1;5D\x1b[Z\x1b[5~\x1f", "alt+up ctrl+left shift+tab pageup ctrl+-"),
        ("\x1b[13;2u\x1b[112;6u\x1b[27u\x1b[99;69u", "shift+enter ctrl+shift+p escape ctrl+c"),
        ("\x1b[27;2;13~\x1b[27;5;100~\x1b[27;2;65~", "shift+enter ctrl+d shift+a"),
        ("\x1b[<64;3;4M\x1b[<0;3;4M\x1b[<65;3;4M", "wheelup wheeldown"),
        ("\x1b[?62;22cx\x1b]11;rgb:ff/ff/ff\x1b\\y", "x background y"),
    ],
)
def test_keys_have_pis_names(sent, names):
    assert [key.name for key in keys(sent)] == names.split()


def test_a_paste_presses_no_key():
    assert keys(pasted("a\r\nb\x1b[13u")) == [Key("paste", "a\nb\x1b[13u")]


def test_the_default_keys_are_spelt_as_keys_are_read():
    assert all(key_name(key) == key for keys, _ in ACTIONS.values() for key in keys.split())


def test_a_binding_replaces_the_default_and_outranks_others():
    keymap = Keymap()
    keymap.load({"$schema": 1, "app.exit": [], "app.session.new": ["Shift+Ctrl+N", "ctrl+l"]})
    assert keymap.action(Key("ctrl+shift+n"), ACTIONS) == "app.session.new"
    assert keymap.action(Key("ctrl+l"), ACTIONS) == "app.session.new"
    assert keymap.action(Key("ctrl+d"), ["app.exit"]) is None
    with pytest.raises(ValueError, match="'control-x' is not a key"):
        keymap.load({"app.exit": "control-x"})
    assert keymap.keys["app.exit"] == []


@pytest.mark.parametrize(
    ("sent", "text"),
    [
        ("one two\x17three", "one three"),
        ("one two\x01\x0bx\x19", "xone two"),
        ("one\x15two\x15\x19\x1by", "one"),
        ("one two\x1f", "one"),
        ("a👩‍👩‍👧e\u0301" + BACKSPACE * 2, "a"),
        (f"abcd\n日本{LEFT}{UP}!", "ab!cd\n日本"),
        (f"{BACKSPACE}\x15\x17\x0b\x1bd{LEFT}{UP}{DOWN}ok", "ok"),
    ],
)
def test_editing(sent, text):
    press(editor := Editor(Keymap()), sent)
    assert editor.text == text


def test_history_keeps_the_draft():
    editor = Editor(Keymap())
    editor.remember("first")
    editor.remember("second\nof two lines")
    press(editor, f"draft{UP}{UP}{UP}")
    assert editor.text == "first"
    press(editor, DOWN * 2)
    assert editor.text == "draft"


def test_a_large_paste_is_a_marker_until_it_is_sent():
    editor, log = Editor(Keymap()), "line\n" * 2000
    press(editor, f"see {pasted(log)}{pasted('x' * 5000)}{BACKSPACE}!")
    assert editor.typed == "see [paste #1: 2,001 lines]!"
    assert editor.take() == f"see {log}!"


def test_a_huge_prompt_comes_back_from_the_history_as_a_marker():
    editor, huge = Editor(Keymap()), "x" * 1_000_000
    editor.remember(huge)
    press(editor, UP)
    assert editor.typed == "[paste #1: 1,000,000 characters]" and editor.text == huge


def test_rows_follow_the_cursor():
    press(editor := Editor(Keymap()), "\n".join("abcde") + "日\x1b[200~\x07\x1b[201~")
    assert editor.render(("", "› "), "", 20, 3) == (["↑ c", "  d", "  e日\ufffd"], (2, 6))


def test_a_masked_editor_shows_no_key():
    press(editor := Editor(Keymap(), masked=True), pasted("secret"))
    assert editor.render(("", "› "), "", 20, 3)[0] == ["› ••••••"]


def test_completion_takes_tab_enter_and_escape():
    composer = Composer(Keymap())
    choices = [Choice("@a.py ", "a.py"), Choice("@b.py ", "b.py")]
    composer.complete = lambda before, asked: Completions(1, choices) if before == "@" else None
    composer.editor.text = "@"
    assert plain(composer.render(look(), 24)[0])[3:] == ["❯ a.py", "  b.py"]
    assert composer.intercepts(Key("escape")) and not composer.intercepts(Key("enter"))
    assert composer.intercepts(Key("tab")) and composer.intercepts(Key("down"))
    assert composer.intercepts(Key("enter"))
    assert composer.editor.text == "@b.py "


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ("cart", ["src/Cart.py", "tests/test_cart.py"]),
        ("src/", ["src/Cart.py"]),
        ("ttc", ["tests/test_cart.py"]),
        ("[", []),
    ],
)
def test_paths_are_ranked(query, found):
    names = ["src/", "src/Cart.py", "tests/", "tests/test_cart.py"]
    assert best_paths([(name.lower(), name) for name in names], query) == found
