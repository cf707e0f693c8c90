"""The screen, the transcript, calls, the footer, images and themes."""

import base64
import io
import json
import re
import subprocess
from pathlib import Path

import pytest
from PIL import Image

from pinfold.cli.tui.calls import Call
from pinfold.cli.tui.parts.blocks import Drawn, Note
from pinfold.cli.tui.parts.colours import parse_colour
from pinfold.cli.tui.parts.footer import Status, footer
from pinfold.cli.tui.parts.images import picture
from pinfold.cli.tui.parts.screen import Screen
from pinfold.cli.tui.parts.theme_files import built_in_theme, theme_from
from pinfold.cli.tui.parts.transcript import Transcript
from pinfold.cli.tui.parts.viewport import Window
from pinfold.core.tool import ToolResult
from tests.support import pi
from tests.tui.screens import PLAIN, look, plain


def test_only_what_changed_is_written_in_one_synchronized_update():
    written = []
    screen = Screen(written.append)
    screen.draw(["settled"], ["same", "old"], (1, 0))
    screen.draw([], ["same", "old"], (1, 0))
    screen.draw([], ["same", "new"], (1, 0))
    _, update = written
    assert "new" in update and "same" not in update and "settled" not in update
    assert update.startswith("\x1b[?2026h") and update.endswith("\x1b[?2026l")


def test_the_screen_itself_lets_only_colours_through():
    written = []
    Screen(written.append).draw(["\x1b[1ma\x1b]0;title\x07\nb"], [], None)
    assert "\x1b[1ma\ufffd]0;title\ufffd\ufffdb" in written[0]


def test_a_running_block_holds_back_those_after_it():
    transcript, call = Transcript(), Call("ls", {}, Path(), None)
    for block in (Note("before"), call, Note("after")):
        transcript.add(block)
    assert plain(transcript.take(look())) == ["· before", ""]
    assert plain(transcript.live(look(), 9)) == ["○ ls", "", "· after", ""]
    call.finish(ToolResult(), 0)
    assert plain(transcript.take(look())) == ["✓ ls", "", "· after", ""]
    assert transcript.take(look()) == transcript.live(look(), 9) == []


def test_of_a_long_history_only_the_end_is_drawn():
    transcript, drawn = Transcript(), []
    blocks = [Drawn(lambda _, n=n: drawn.append(n) or [f"line {n}"]) for n in range(10_000)]
    transcript.add_history(blocks, look(), 4, Note("gap"))
    assert plain(transcript.take(look()))[::2] == ["· gap", "line 9998", "line 9999"]
    assert len(drawn) == 2


def test_a_window_that_is_scrolled_up_stays_where_it_is():
    window = Window(transcript := Transcript())
    for number in range(10):
        transcript.add(Note(str(number)))
    assert plain(window.lines(look(), 4, None)[1]) == ["· 8", "", "· 9", ""]
    window.scroll(6)
    transcript.add(Note("new"))
    assert plain(window.lines(look(), 4, None)[1]) == ["· 5", "", "· 6", "↓ 8 more"]


def drawn_call(name, arguments, result, **options):
    call = Call(name, arguments, Path("/project"), None)
    call.finish(result, 0)
    return plain(call.settled(look(**options)))


def test_a_commands_output_folds_to_its_end():
    text = "".join(f"{n}\n" for n in range(20)) + "\nCommand exited with code 3"
    failed = ToolResult.of(text, is_error=True)
    assert drawn_call("bash", {"command": "make"}, failed)[:3] == [
        "✗ bash make · exit 3",
        "  │ … 15 earlier lines (ctrl+o)",
        "  │ 15",
    ]
    assert len(drawn_call("bash", {"command": "make"}, failed, expanded=True)) == 21


def test_an_edit_is_a_diff():
    result = ToolResult.of("Done", {"diff": "   ...\n 7 a\n-8 b\n+8 c\n   ..."})
    lines = drawn_call("edit", {"path": "/project/a.py"}, result)
    assert lines == ["✓ edit a.py · +1 −1", "  │  7 a", "  │ -8 b", "  │ +8 c"]


def test_a_script_shows_a_tally_of_its_calls():
    calls = [{"name": "read", "status": "ok"}] * 499 + [{"name": "bash", "status": "running"}]
    call = Call("codemode", {"code": "await all()"}, Path(), None)
    call.update(ToolResult(details={"calls": calls}))
    assert plain(call.unsettled(look())) == [
        "○ codemode",
        "  │ await all()",
        "  ├ 500 calls: read ×499, bash ×1 · 1 running",
    ]


def test_a_narrow_footer_gives_up_only_the_models_name():
    status = Status("host", False, "net open", True, "a-very-long-name-" * 3, "", 0.5, 200_000, 1.5)
    assert plain(footer(status, look(40, PLAIN))) == [
        "   HOST: NO SANDBOX  · net open",
        "  a-very-long-name…  50% of 200k · $1.50",
    ]


@pytest.mark.parametrize("protocol", ["kitty", "iterm2"])
def test_an_image_is_sent_as_a_png_of_our_own(protocol):
    Image.effect_noise((300, 100), 90).save(original := io.BytesIO(), "JPEG")
    data = base64.b64encode(original.getvalue()).decode()
    *room, line = picture(data, look(images=protocol, image_width=15))
    sent = "".join(re.findall(r"[;:]([A-Za-z0-9+/=]+)(?:\x1b\\|\x07)", line))
    shown = Image.open(io.BytesIO(base64.b64decode(sent)))
    assert (shown.format, shown.size, room) == ("PNG", (150, 50), [""] * 3)
    assert plain(picture(data, look())) == ["  [image, 300×100]"]
    assert "cannot be read" in picture("\x1b[2J", look(images=protocol))[0]


def test_a_theme_file(monkeypatch):
    monkeypatch.setenv("COLORTERM", "truecolor")
    monkeypatch.delenv("NO_COLOR", raising=False)
    colours = {"accent": "main", "userMessageBg": 236, "error": ""}
    theme = theme_from({"vars": {"main": "blue", "blue": "#0af"}, "colors": colours})
    assert [theme[role] for role in colours] == ["38;2;0;170;255", "48;5;236", ""]
    monkeypatch.delenv("COLORTERM")
    assert theme_from({"colors": {"accent": "#0af"}})["accent"].startswith("38;5;")
    monkeypatch.setenv("NO_COLOR", "1")
    assert set(built_in_theme("dark").values()) == {"", "2"}


@pytest.mark.parametrize(
    ("file", "fault"),
    [
        ({}, "must be objects"),
        ({"colors": {"accent": "31m\x1b[2J"}}, "neither a colour"),
        ({"colors": {"accent": "a"}, "vars": {"a": "b", "b": "a"}}, "refers to itself"),
    ],
)
def test_a_bad_theme_file_says_why(file, fault):
    with pytest.raises(ValueError, match=fault):
        theme_from(file)


@pi.needs_pi
def test_pis_own_themes_have_the_colours_that_pi_gives_them():
    themes = pi.PI.parents[1] / "modes/interactive/theme"
    files = [json.loads((themes / f"{name}.json").read_text()) for name in ("dark", "light")]
    values = [v for file in files for v in (*file["vars"].values(), *file["colors"].values())]
    written = [value for value in values if "(" in value] + ["oklch(62% 0.1 200)"]
    script = """import {parseColor, colorToRgb} from "@earendil-works/pi-tui";
        console.log(JSON.stringify(process.argv.slice(1).map((c) => colorToRgb(parseColor(c)))))"""
    command = [pi.NODE, "--input-type=module", "-e", script, *written]
    theirs = json.loads(subprocess.check_output(command, cwd=pi.PEERS))
    for value, colour in zip(written, theirs, strict=True):
        assert parse_colour(value) == pytest.approx([colour[part] for part in "rgb"], abs=2)
    assert all(theme_from(file) for file in files)
