"""The file: when it appears, who may read and write it, and what it survives."""

import json
import os
import random
import signal
import subprocess
import sys
import time
import tracemalloc

import pytest

from pinfold.core.session import Session, SessionError, SessionLocked
from tests.sessions.builders import HEADER, TIME, add, answer, chain, entry, saved, texts, write

PRELUDE = """
import os, sys, time
from pathlib import Path
from pinfold.core.messages import UserMessage
from pinfold.core.session import Session, SessionError
session = Session.open(Path(sys.argv[1]))
"""


def start(program, path):
    command = [sys.executable, "-u", "-c", PRELUDE + program, path]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def test_there_is_no_file_until_the_first_prompt_and_then_a_private_one(tmp_path):
    with Session.create(tmp_path, tmp_path / "a" / "b") as session:
        session.append_model_change("p", "m")
        session.record_prompt("Be good.", [])
        assert not (tmp_path / "a").exists()
        add(session, "hello")
        kinds = [each["type"] for each in saved(session.path)]
    assert kinds == ["session", "model_change", "message", "message"]
    modes = [path.stat().st_mode & 0o777 for path in (session.path, *session.path.parents[:2])]
    assert modes == [0o600, 0o700, 0o700]
    assert os.listdir(session.path.parent) == [session.path.name]


def test_a_session_in_memory_works_the_same(tmp_path):
    session = Session.create(tmp_path)
    first, _ = add(session, "one", answer("two"))
    assert texts(session.fork(first, None)) == ["one"]
    assert session.path is None
    assert not os.listdir(tmp_path)


def test_a_second_opener_is_refused_but_can_fork(session):
    add(session, "one")
    with pytest.raises(SessionLocked, match="--fork"):
        Session.open(session.path)
    with Session.open(session.path, read_only=True) as reader:
        assert texts(reader.copy(None)) == ["one"]
        with pytest.raises(SessionError, match="not open for writing"):
            add(reader, "two")
    session.close()
    Session.open(session.path).close()


def test_two_new_sessions_cannot_take_one_path(tmp_path, file):
    with Session.create(tmp_path, path=file) as one, Session.create(tmp_path, path=file) as two:
        add(one, "mine")
        with pytest.raises(SessionLocked):
            add(two, "no, mine")
    assert saved(file)[1]["message"]["content"] == "mine"


@pytest.mark.parametrize("child", ["os.read(0, 1); os._exit(0)", "os.execlp('cat', 'cat')"])
def test_the_lock_dies_with_its_process_though_a_child_lives_on(file, child):
    write(file, *chain("a"))
    with start(f"if not os.fork(): print(); {child}\ntime.sleep(60)", file) as holder:
        holder.stdout.readline()
        with pytest.raises(SessionLocked):
            Session.open(file)
        holder.kill()
        holder.wait()
        Session.open(file).close()


def test_a_kill_at_any_moment_loses_no_finished_entry(file):
    write(file)
    program = "while True: print(session.append_message(UserMessage(content='x' * 70000))['id'])"
    finished, chance = [], random.Random(1)
    for _ in range(6):
        with start(program, file) as writer:
            finished.append(writer.stdout.readline().strip())
            time.sleep(chance.uniform(0, 0.01))
            writer.send_signal(signal.SIGKILL)
            finished += writer.stdout.read().split()
        with Session.open(file) as session:
            assert set(finished) <= {item.entry_id for item in session.context.items}


def test_a_failed_append_changes_nothing(file):
    write(file, *chain("a"))
    program = """
import resource
resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))
try:
    session.append_message(UserMessage(content="x" * 5000))
except SessionError as error:
    print(error, len(session.context.messages))
session.append_message(UserMessage(content="fits"))
"""
    with start(program, file) as writer:
        report = writer.stdout.read()
    assert "File too large" in report and report.endswith(" 1\n")
    with Session.open(file) as session:
        assert (texts(session), session.damage) == (["a", "fits"], None)


def test_a_file_deleted_in_mid_run_comes_back_whole(session):
    add(session, "one")
    session.path.unlink()
    add(session, "two")
    with Session.open(session.path, read_only=True) as reread:
        assert texts(reread) == ["one", "two"]


def test_a_file_replaced_in_mid_run_is_not_written_past(session, file):
    add(session, "one")
    write(file).replace(session.path)
    with pytest.raises(SessionError, match="replaced"):
        add(session, "two")


def test_a_writer_that_takes_no_lock_does_not_confuse_ours(session):
    add(session, "one")
    with session.path.open("ab") as foreign:
        foreign.write(b'{"type":"mess')
    [second] = add(session, "two")
    assert session.entry(second)["message"]["content"] == "two"
    with Session.open(session.path, read_only=True) as reread:
        assert texts(reread) == ["one", "two"]


def test_odd_characters_and_numbers_stay_on_one_valid_line(session):
    odd = "a\u2028b\u2029c\x85d\x00e\ud800f\r\n😀"
    add(session, odd)
    session.append_custom("numbers", {"n": float("nan")})
    lines = session.path.read_text().splitlines()
    assert len(lines) == 3 and json.loads(lines[2])["data"] == {"n": None}
    with Session.open(session.path, read_only=True) as reread:
        assert texts(reread) == [odd]


@pytest.mark.parametrize(
    "resave",
    [
        lambda data: b"\xef\xbb\xbf" + data,
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: b"\xef\xbb\xbf\n \n" + data.replace(b"\n", b"\n\n"),
        lambda data: data.rstrip(),
        lambda data: data.replace(b'"content": "b"', b'"content": "b", "x": "\xe2\x80\xa8\xe9"'),
    ],
    ids=["bom", "crlf", "blank lines", "no last newline", "raw U+2028 and Latin-1"],
)
def test_a_file_as_editors_save_it(file, resave):
    file.write_bytes(resave(write(file, *chain("abc")).read_bytes()))
    with Session.open(file) as session:
        add(session, "d")
    with Session.open(file) as session:
        assert (session.id, texts(session), session.damage) == ("abc", list("abcd"), None)


def test_unknown_entries_and_fields_survive_a_resume_and_a_fork(file, tmp_path):
    blocks = [{"type": "audio", "data": "AA"}, {"type": "text", "text": "heard"}]
    entries = [
        entry("a", None, mood="fine"),
        entry("b", "a", "hologram", depth=[1, None]),
        entry("c", "b", message={"role": "narrator", "content": "Meanwhile"}),
        entry("d", "c", message={"role": "user", "content": blocks, "via": None}),
    ]
    before = write(file, *entries, header=HEADER | {"team": "x"}).read_bytes()
    with Session.open(file) as session, session.clone(tmp_path / "forks") as fork:
        add(session, "e")
        assert texts(fork) == ["a", "heard"]
    assert file.read_bytes().startswith(before)
    header, *copied = saved(fork.path)
    assert copied == entries
    assert (header["team"], header["parentSession"]) == ("x", str(file.resolve()))


def old_message(role, text):
    return {"type": "message", "timestamp": TIME, "message": {"role": role, "content": text}}


def test_version_1_is_upgraded_with_nothing_lost(file):
    compaction = {"type": "compaction", "summary": "gist", "firstKeptEntryIndex": 2}
    lines = [old_message("user", "a"), b"not json", old_message("user", "b") | {"x": 1}, compaction]
    header = {key: value for key, value in HEADER.items() if key != "version"}
    before = write(file, *lines, old_message("hookMessage", "c"), header=header).read_bytes()
    with Session.open(file, read_only=True) as reader:
        assert texts(reader)[1:] == ["b", "c"]
    assert file.read_bytes() == before
    with Session.open(file) as session:
        add(session, "d")
        with pytest.raises(SessionLocked):
            Session.open(file)
    with Session.open(file) as session:
        assert "gist" in texts(session)[0] and texts(session)[1:] == ["b", "c", "d"]
        assert [each.get("x") for each in session.entries()] == [None, 1, None, None, None]
    assert b"\nnot json\n" in file.read_bytes()


def test_version_2_keeps_its_ids(file):
    hook = entry("b", "a", message={"role": "hookMessage", "customType": "t", "content": "b"})
    write(file, entry("a", None), hook, header=HEADER | {"version": 2})
    with Session.open(file) as session:
        assert (texts(session), session.leaf_id) == (["a", "b"], "b")
    assert saved(file)[0]["version"] == 3


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"# Notes\n", "is not a session"),
        (b'{"type": "event", "id": "1"}\n', "is not a session"),
        (json.dumps(HEADER | {"version": 4}).encode(), "version 4"),
    ],
)
def test_another_kind_of_file_is_refused_and_left_alone(file, content, message):
    file.write_bytes(content)
    file.chmod(0o644)
    with pytest.raises(SessionError, match=message):
        Session.open(file)
    assert (file.read_bytes(), file.stat().st_mode & 0o777) == (content, 0o644)


def test_a_session_that_others_could_read_becomes_private(file):
    write(file).chmod(0o644)
    with Session.open(file) as session:
        add(session, "a secret")
    assert file.stat().st_mode & 0o777 == 0o600


def test_a_missing_file_or_a_folder_is_named(file):
    with pytest.raises(SessionError, match=r"old\.jsonl: No such file.* Check the path"):
        Session.open(file)
    with pytest.raises(SessionError, match="not a regular file"):
        Session.open(file.parent)


def test_an_empty_file_starts_a_session(file):
    file.touch()
    with Session.open(file) as session:
        add(session, "a")
    assert [each["type"] for each in saved(file)] == ["session", "message"]


def test_resuming_does_not_hold_compacted_history(session):
    *_, last = add(session, *["x" * 100_000] * 200, "kept")
    session.append_compaction("gist", last, 1)
    tracemalloc.start()
    with Session.open(session.path, read_only=True) as resumed:
        assert texts(resumed)[1:] == ["kept"]
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < session.path.stat().st_size / 5
