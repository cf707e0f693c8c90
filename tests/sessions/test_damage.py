"""All good entries stay in the context, and damage is reported."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from pinfold.core.session import Session, tree
from tests.sessions.builders import (
    add,
    answer,
    assert_calls_are_paired,
    call,
    chain,
    entry,
    line,
    result,
    saved,
    texts,
    write,
)


@pytest.fixture(autouse=True, params=["parsed", "indexed by their start"])
def lines_are(request, monkeypatch):
    """Each test runs as on a small file, and as on the early part of a large one."""
    if request.param != "parsed":
        monkeypatch.setattr(tree, "CHECKED_BYTES", 0)


def read(file):
    with Session.open(file) as session:
        return texts(session), session.damage


def test_a_torn_last_line_is_reported_and_never_becomes_a_parent(file):
    before = write(file, *chain("abc")).read_bytes()[:-20]
    file.write_bytes(before)
    with Session.open(file) as session:
        assert "line 4" in session.damage
        [added] = add(session, "d")
        assert session.entry(added)["parentId"] == "b"
    assert file.read_bytes().startswith(before)
    assert read(file)[0] == list("abd")


@pytest.mark.parametrize(
    "spoil",
    [
        lambda text: text[:70],
        lambda text: text[:70] + b'"' + text[70:],
        lambda text: b"\0" * len(text),
        lambda text: b"[1, 2]",
        lambda text: b"[" * 100_000,
        lambda text: b"",
        lambda text: text.replace(b'"message": {', b'"message": 7, "was": {'),
    ],
    ids=["cut", "garbled", "zeroed", "not an entry", "too deep", "deleted", "no message"],
)
@pytest.mark.parametrize("lost", ["a", "c", "bc"])
def test_damaged_middle_lines(file, spoil, lost):
    write(file, *(spoil(line(each)) if each["id"] in lost else each for each in chain("abcde")))
    found, damage = read(file)
    assert found == [each for each in "abcde" if each not in lost]
    assert str(file) in damage


def test_a_damaged_line_that_began_a_branch_does_not_bring_back_the_old_one(file):
    write(file, *chain("abc"), line(entry("x", "a"))[:70], entry("y", "x"))
    assert read(file)[0] == ["a", "y"]


@pytest.mark.parametrize("after", ["", "e"])
def test_an_entry_glued_to_a_torn_one_is_saved(file, after):
    a, b, c, d, *rest = chain("abcd" + after)
    write(file, a, b, line(c)[:70] + line(d), *rest)
    assert read(file)[0] == list("abd" + after)


def test_a_damaged_header_is_reported(file):
    found, damage = read(write(file, *chain("ab"), header=b'{"type":"sess'))
    assert found == ["a", "b"] and "line 1" in damage


@pytest.mark.parametrize(
    ("links", "expected"),
    [
        (["ab", "ba", "cb"], "abc"),
        (["a", "bb", "cb"], "abc"),
        (["a", "ba", "ab", "ca"], "abac"),
        (["a", "ba", "ba", "cb"], "abc"),
        (["a", "cb", "ba", "dc"], "abcd"),
    ],
    ids=["cycle", "own parent", "id used twice", "line repeated", "lines swapped"],
)
def test_broken_links(file, links, expected):
    found, damage = read(write(file, *(entry(link[0], link[1:] or None) for link in links)))
    assert found == list(expected)
    assert damage


def compaction(entry_id, parent, first_kept):
    return entry(entry_id, parent, "compaction", summary="gist", firstKeptEntryId=first_kept)


@pytest.mark.parametrize("lost", ["b", "bc"])
def test_losing_the_first_kept_entry_keeps_the_rest(file, lost):
    entries = [b"?" if each["id"] in lost else each for each in chain("abcd")]
    found, _ = read(write(file, *entries, compaction("k", "d", "b")))
    assert found[1:] == [each for each in "cd" if each not in lost]


def test_losing_a_compaction_brings_back_the_history(file):
    garbled = line(compaction("k", "b", "b")).replace(b"gist", b'gi"st')
    found, damage = read(write(file, *chain("ab"), garbled, entry("c", "k")))
    assert found == list("abc") and damage


def test_losing_a_call_or_a_result_leaves_a_request_that_servers_accept(session):
    add(session, "go", answer(call("1")), result("1", "one"), answer(call("2")), result("2", "two"))
    add(session, answer("done"))
    session.close()
    lines = session.path.read_bytes().splitlines(keepends=True)
    lines[2] = lines[5] = b"?\n"
    session.path.write_bytes(b"".join(lines))
    with Session.open(session.path) as resumed:
        assert_calls_are_paired(resumed.context.messages)
        assert "one" in texts(resumed)[1] and "interrupted" in texts(resumed)[3]


def test_a_fork_of_a_damaged_session_is_sound(file, tmp_path):
    a, _, c = chain("abc")
    with Session.open(write(file, a, b"?", c)) as session, session.clone(tmp_path) as fork:
        assert (texts(fork), fork.damage) == (["a", "c"], None)
    assert [each["parentId"] for each in saved(fork.path)[1:]] == [None, "a", "b"]


@settings(derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.dictionaries(st.integers(0, 7), st.tuples(st.integers(0, 150), st.binary(max_size=4))))
def test_whatever_is_cut_from_some_lines_the_others_stay_in_order(file, cuts):
    lines = [line(each) for each in chain("abcdefgh")]
    for at, (size, junk) in cuts.items():
        lines[at] = lines[at][: min(size, len(lines[at]) - 3)] + junk
    with Session.open(write(file, *lines)) as session:
        add(session, "z")
    whole = [each for at, each in enumerate("abcdefgh") if at not in cuts]
    assert read(file)[0] == [*whole, "z"]
