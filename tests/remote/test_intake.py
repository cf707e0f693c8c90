"""What comes home is untrusted. Here a recorded transfer stands in for the courier."""

import socket
import stat
from dataclasses import replace

import pytest

from pinfold.isolation import Policy
from pinfold.isolation.backends.containers import Account
from pinfold.isolation.mirror import exchange, wire
from pinfold.isolation.mirror.layout import Layout
from pinfold.isolation.mirror.wire import Change
from pinfold.isolation.plan import make_plan

FILE, LINK = stat.S_IFREG | 0o644, stat.S_IFLNK | 0o777
GOOD = Change("0/good", FILE | stat.S_ISUID, 0, [b"a", 2])


@pytest.fixture
def copy(tmp_path):
    (folder := tmp_path.resolve() / "copy").mkdir()
    return folder


@pytest.fixture
def fetch(workspace, copy, monkeypatch):
    monkeypatch.setattr(exchange, "LIMITS", exchange.LIMITS._replace(workspace_bytes=1000))

    def run(*changes, cut=None):
        plan = make_plan(workspace, workspace, Policy(hide=("hidden",)), print)
        plan, recorded = replace(plan, sources={workspace: copy}), bytearray()
        for word in ("taken", "coming"):
            wire.write_message(recorded.extend, word)
        wire.write_changes(recorded.extend, changes)
        ours, theirs = socket.socketpair()
        with ours, theirs:
            theirs.sendall(recorded[:cut])
            theirs.shutdown(socket.SHUT_WR)
            near_end = exchange.Exchange(plan, Layout(plan, Account(1, 1), {}), ours)
            near_end.send()
            near_end.fetch()

    return run


def test_only_what_may_be_written_arrives(fetch, copy):
    fetch(GOOD, Change("0/hidden", FILE), Change("0"))
    assert [(p.name, p.read_bytes(), p.stat().st_mode) for p in copy.iterdir()] == [
        ("good", b"a\0\0", FILE)
    ]


@pytest.mark.parametrize(
    "changes",
    [
        [Change("0/../escaped", FILE)],
        [Change("/escaped", FILE)],
        [Change("1/escaped", FILE)],
        [Change("0/up", LINK, 0, [b".."]), Change("0/up/escaped", FILE)],
        [Change("0", LINK, 0, [b".."])],
        [Change("0/device", stat.S_IFCHR)],
        [Change("0/huge", FILE, 0, [2000])],
        [Change("0/" + "x" * 300, FILE)],
    ],
)
def test_a_bad_transfer_changes_nothing(fetch, copy, changes):
    with pytest.raises(wire.Malformed):
        fetch(GOOD, *changes)
    assert not list(copy.iterdir()) and not (copy.parent / "escaped").exists()


def test_half_a_transfer_changes_nothing(fetch, copy):
    with pytest.raises(ConnectionError):
        fetch(GOOD, Change("0/second", FILE, 0, [b"x" * 100]), cut=-50)
    assert not list(copy.iterdir())
