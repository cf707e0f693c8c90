"""The HTML page."""

import os
import shutil
import subprocess
from html.parser import HTMLParser

import pytest

from pinfold.core.messages import Image, Thinking, UserMessage
from pinfold.core.session import BashExecution, CustomMessage, Session, SessionError
from pinfold.harness.export import export_html
from tests.sessions.builders import add, answer, call, chain, result, write

MARKUP = "\"'></pre></title></script><marquee onstart=x>&amp;"


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(source)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data

    def all(self, name):
        return [attributes for tag, attributes in self.tags if tag == name]


def exported(session, tmp_path):
    return Page(export_html(session, tmp_path / "out" / "page.html").read_text())


def test_everything_is_on_the_page(session, tmp_path):
    picture = Image(data="AAAA", mime_type="image/png")
    first, *_ = add(
        session,
        UserMessage(content=[picture]),
        answer(Thinking(thinking="pondering"), "**bold**", call("1", "edit", path="a.py")),
        result("1", "edited", "edit", details={"diff": "-1 old\n+1 new"}),
        answer(call("2", "bash", command="sleep 9")),
    )
    session.append_compaction("the gist", None, 5)
    session.branch(first)
    add(session, "another way \ud800 \x1b[31mred")
    page = exported(session, tmp_path)
    for part in ("pondering", "a.py", "+1 new", "sleep 9", "no result", "the gist", "2 of 2"):
        assert part in page.text
    assert "another way \\ud800 red" in page.text
    assert page.all("strong") and {"class": "added"} in page.all("span")
    assert [image["src"] for image in page.all("img")] == ["data:image/png;base64,AAAA"]
    assert (tmp_path / "out" / "page.html").stat().st_mode & 0o777 == 0o600


def test_all_text_stays_text(tmp_path):
    session = Session.create(tmp_path / MARKUP)
    session.record_prompt(MARKUP, [])
    pictures = [Image(data=MARKUP, mime_type="image/png"), Image(data="", mime_type=MARKUP)]
    links = "[a](javascript:alert(1)) ![b](https://example.com/b.png)"
    nested = {"calls": [{"name": MARKUP, "status": MARKUP, "arguments": MARKUP}]}
    first, *_ = add(
        session,
        MARKUP,
        UserMessage(content=pictures),
        answer(Thinking(thinking=MARKUP), MARKUP, links, call("1", MARKUP, **{MARKUP: MARKUP})),
        result("1", MARKUP, MARKUP, details={"diff": MARKUP}, nested_calls=nested),
        answer(stop="error").model_copy(update={"error_message": MARKUP, "model": MARKUP}),
        BashExecution(command=MARKUP, output=MARKUP),
        CustomMessage(custom_type=MARKUP, content=MARKUP),
    )
    session.append_name(MARKUP)
    session.append_label(first, MARKUP)
    session.append_model_change(MARKUP, MARKUP)
    session.append_custom(MARKUP, MARKUP)
    session.append_compaction(MARKUP, None, 1)
    page = exported(session, tmp_path)
    assert page.text.count(MARKUP) > 20
    assert not page.all("marquee") and len(page.all("script")) == 1
    assert all(each["src"].startswith("data:image/png;") for each in page.all("img"))
    assert all(each["href"].startswith(("#", "https:")) for each in page.all("a"))


def test_a_long_session(file, tmp_path):
    with Session.open(write(file, *chain([f"e{n}" for n in range(3000)]))) as session:
        assert len(exported(session, tmp_path).all("article")) == 3000


def test_neither_a_session_nor_a_links_target_is_overwritten(session, tmp_path):
    add(session, "one")
    canary = tmp_path / "canary"
    canary.write_text("whole")
    (tmp_path / "page.html").symlink_to(canary)
    with pytest.raises(SessionError, match="symbolic link"):
        export_html(session, tmp_path / "page.html")
    with pytest.raises(SessionError, match="could replace a session"):
        export_html(session, session.path)
    assert canary.read_text() == "whole"


@pytest.mark.skipif(not shutil.which("chromium"), reason="install chromium")
def test_a_browser_shows_the_current_branch_or_the_one_linked_to(session, tmp_path):
    start, _ = add(session, "start", "left")
    session.branch(start)
    add(session, "current")
    address = export_html(session, tmp_path / "page.html").as_uri()
    offline = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    command = ["chromium", "--headless", "--disable-gpu", "--no-first-run", "--dump-dom", *offline]
    command += ["--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={tmp_path / 'profile'}"]
    command += ["--no-sandbox"] if os.geteuid() == 0 else []
    for fragment, hidden in (("", [False, True, False]), ("#e1", [False, False, True])):
        shown = subprocess.run([*command, address + fragment], capture_output=True, text=True)
        assert ["hidden" in each for each in Page(shown.stdout).all("section")] == hidden
