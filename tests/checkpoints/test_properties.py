"""Random changes to random trees."""

import asyncio
import os
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from pinfold.isolation.checkpoints.history import History
from pinfold.isolation.home import remove_tree
from tests.checkpoints.helpers import Desk, state

NAMES = st.sampled_from(["a", "b", "c", "d e", "é\n", os.fsdecode(b"\xff"), '-"\\', ".env"])
PATHS = st.lists(NAMES, min_size=1, max_size=3)
LINES = st.lists(st.sampled_from([b"x\n", b"y\r\n", b"z", b"\n", b"\xe9\n", b"-- \n"]), max_size=12)
STEP = st.one_of(
    st.tuples(st.just("write"), PATHS, st.binary(max_size=80) | LINES.map(b"".join)),
    st.tuples(st.just("link"), PATHS, NAMES),
    st.tuples(st.just("chmod"), PATHS, st.sampled_from([0o700, 0o755, 0o500, 0o750, 0o555])),
    st.tuples(st.just("move"), PATHS, PATHS),
    st.tuples(st.sampled_from(["remove", "folder", "pipe"]), PATHS, st.none()),
)
STEPS = st.lists(STEP, min_size=3, max_size=14)
quick = settings(
    max_examples=30, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck)
)


def clear(path):
    if path.is_dir() and not path.is_symlink():
        path.chmod(0o700)
        remove_tree(path)
    elif os.path.lexists(path):
        path.unlink()


def reach(root, names):
    """Whatever is in the way becomes a folder."""
    for name in names[:-1]:
        root = root / name
        if root.is_symlink() or not root.is_dir():
            clear(root)
            root.mkdir()
    return root / names[-1]


def play(root, steps):
    for verb, names, argument in steps:
        with suppress(OSError):  # A read-only folder, or a move into itself.
            path = reach(root, names)
            if verb == "move":
                path.rename(reach(root, argument))
            elif verb == "chmod":
                if not path.is_symlink():
                    path.chmod(argument)
            elif verb == "write" and path.is_file() and not path.is_symlink():
                path.write_bytes(argument)
            else:
                clear(path)
                make(path, verb, argument)


def make(path, verb, argument):
    if verb == "write":
        path.write_bytes(argument)
    elif verb == "link":
        path.symlink_to(argument)
    elif verb == "folder":
        path.mkdir()
    elif verb == "pipe":
        os.mkfifo(path)


@contextmanager
def scene(steps):
    root = Path(tempfile.mkdtemp()).resolve()
    try:
        (root / "work").mkdir()
        play(root / "work", steps)
        yield Desk(History(root / "work", root / "agent"))
    finally:
        remove_tree(root)


@quick
@given(STEPS, st.lists(STEPS, min_size=1, max_size=2))
def test_undo_and_redo_restore_every_byte(start, runs):
    with scene(start) as desk:
        states = [state(desk.workspace)]
        for steps in runs:
            with desk.recording():
                play(desk.workspace, steps)
            if (now := state(desk.workspace)) != states[-1]:
                states.append(now)
        for expected in states[-2::-1]:
            desk.undo()
            assert state(desk.workspace) == expected
        for expected in states[1:]:
            desk.undo(redo=True)
            assert state(desk.workspace) == expected


@quick
@given(STEPS, STEPS)
def test_apply_takes_every_byte_over(start, steps):
    async def attempt(desk):
        async with desk.copy() as copy:
            assert state(copy.folder) == state(desk.workspace)
            play(copy.folder, [*steps, ("write", ["done"], b"")])
            return state(copy.folder)

    with scene(start) as desk:
        before = state(desk.workspace)
        result = asyncio.run(attempt(desk))
        assert state(desk.workspace) == before
        desk.apply()
        assert state(desk.workspace) == result
        desk.undo()
        assert state(desk.workspace) == before


@quick
@given(STEPS, STEPS)
def test_git_applies_the_patch(start, steps):
    def as_git_sees(folder):
        files = {name: found for name, found in state(folder).items() if found[1] is not None}
        return {name: (int(mode, 8) & 0o170100, data) for name, (mode, data) in files.items()}

    async def attempt(desk):
        async with desk.copy() as copy:
            play(copy.folder, [*writable(steps), ("write", ["done"], b"")])
            return as_git_sees(copy.folder), await copy.patch()

    def writable(steps):
        # A patch knows no pipes or empty folders, and git cannot write into read-only ones.
        # Nor can it replace a link that leads in a circle by a folder.
        is_plain = lambda verb, mode: verb in ("write", "link") or mode in (0o755, 0o700)  # noqa: E731
        plain = [step for step in steps if is_plain(step[0], step[2])]
        return [(verb, path, "nowhere" if verb == "link" else more) for verb, path, more in plain]

    with scene(writable(start)) as desk:
        result, patch = asyncio.run(attempt(desk))
        subprocess.run(["git", "apply"], input=patch, cwd=desk.workspace, check=True)
        assert as_git_sees(desk.workspace) == result
