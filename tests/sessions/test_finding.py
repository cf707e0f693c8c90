"""Where sessions live, and finding one."""

import os
from pathlib import Path

import pytest

from pinfold.core.session import SessionError
from pinfold.harness.sessions import SessionFolder
from tests.sessions.builders import add, answer, texts


@pytest.fixture
def folder(agent_dir, workspace):
    return SessionFolder(agent_dir, workspace)


def save(folder, session_id, modified=0):
    with folder.create(session_id) as session:
        add(session, f"about {session_id}", answer("ok"))
        session.append_name(session_id.upper())
    os.utime(session.path, (modified, modified))
    return session.path


def test_the_layout_is_pis(agent_dir):
    session = SessionFolder(agent_dir, Path("/home/me/a:b")).create()
    assert session.path.parent == agent_dir / "sessions" / "--home-me-a-b--"
    assert session.path.name.endswith(f"Z_{session.id}.jsonl")


def test_most_recent_and_listing_go_by_last_change_and_skip_other_files(folder):
    assert folder.most_recent() is None
    newer, older = save(folder, "one", 20), save(folder, "two", 10)
    (folder.path / "notes.jsonl").write_text("{}\n")
    (folder.path / "empty.jsonl").touch()
    assert folder.most_recent() == newer
    assert [(i.path, i.name, i.first_message, i.message_count) for i in folder.listing()] == [
        (newer, "ONE", "about one", 2),
        (older, "TWO", "about two", 2),
    ]


def test_a_session_with_a_damaged_header_is_still_the_most_recent(folder):
    save(folder, "older")
    path = save(folder, "newer")
    path.write_bytes(b"?" + path.read_bytes())
    assert folder.most_recent() == folder.find("newer") == path


def test_by_id_or_its_start_here_before_elsewhere(folder, agent_dir, tmp_path):
    far = save(SessionFolder(agent_dir, tmp_path), "abc-far")
    exact, longer = save(folder, "abc"), save(folder, "abcd1")
    assert [folder.find(each) for each in ("abc", "ABCD", "abc-")] == [exact, longer, far]
    assert folder.with_id("abcd") is None
    assert len(list(folder.listing(everywhere=True))) == 3
    with pytest.raises(SessionError, match="2 sessions start with 'ab', among them abc, abcd1"):
        folder.find("ab")
    with pytest.raises(SessionError, match="No session matches 'z'"):
        folder.find("z")


def test_a_path_starts_a_session_and_then_resumes_it(folder, workspace):
    for prompt in ("one", "two"):
        with folder.open("logs/run.jsonl") as session:
            add(session, prompt)
    assert (session.path, texts(session)) == (workspace / "logs/run.jsonl", ["one", "two"])


def test_a_session_that_is_open_can_be_forked(folder):
    with folder.open(str(save(folder, "busy"))), folder.fork("busy", "copy") as fork:
        assert (fork.id, texts(fork)) == ("copy", ["about busy", "ok"])
    with pytest.raises(SessionError, match="already a session copy"):
        folder.fork("busy", "copy")


@pytest.mark.parametrize("shared", [False, True])
def test_projects_that_share_a_folder_do_not_see_each_others_sessions(agent_dir, tmp_path, shared):
    session_dir = tmp_path / "all" if shared else None
    projects = [tmp_path / "a-b", tmp_path / "a" / "b"]
    for project in projects:
        project.mkdir(parents=True)
    one, other = (SessionFolder(agent_dir, project, session_dir) for project in projects)
    path = save(one, "mine")
    assert one.path == other.path
    assert (one.most_recent(), other.most_recent()) == (path, None)


def test_a_link_in_the_workspace_does_not_lead_to_a_session_outside(agent_dir, workspace, tmp_path):
    outside = save(SessionFolder(agent_dir, workspace, tmp_path / "private"), "canary")
    (workspace / "run.jsonl").symlink_to(outside)
    (workspace / "logs").symlink_to(outside.parent)
    folder = SessionFolder(agent_dir, workspace, workspace)
    assert folder.most_recent() is None
    with pytest.raises(SessionError, match="leads out of the workspace"):
        folder.find("run.jsonl")
    with pytest.raises(SessionError, match="leads out of the workspace"):
        SessionFolder(agent_dir, workspace, workspace / "logs")
    assert folder.find(str(outside)) == outside


def test_a_very_long_working_folder(agent_dir, tmp_path):
    deep = tmp_path.joinpath(*["é" * 100] * 3)
    deep.mkdir(parents=True)
    folder = SessionFolder(agent_dir, deep)
    path = save(folder, "deep")
    assert folder.most_recent() == path


def test_an_id_cannot_be_a_path(folder):
    with pytest.raises(SessionError, match="cannot be a session id"):
        folder.create("../escape")
