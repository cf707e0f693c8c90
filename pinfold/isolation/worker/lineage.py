"""Finds and ends everything that a command started, even what left its process group."""

from __future__ import annotations

import os
import signal
import sys

JOB_VARIABLE = "PINFOLD_JOB"
_PR_SET_DUMPABLE, _PR_SET_CHILD_SUBREAPER = 4, 36


def become_supervisor() -> None:
    """Inherit orphans, so that they stay findable, and close our descriptors to commands."""
    if sys.platform == "linux":
        import ctypes

        prctl = ctypes.CDLL(None).prctl
        prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0)


def kill_job(leader: int, job: int) -> None:
    """An orphan is known by its session or, if it made its own, by the mark in its environment."""
    mark = f"{JOB_VARIABLE}={job}".encode()

    def belongs(pid: int) -> bool:
        return _session(pid) == leader or mark in _read(f"/proc/{pid}/environ").split(b"\0")

    _signal(-leader, signal.SIGSTOP)
    frozen: set[int] = set()
    while found := [pid for pid in _children(os.getpid()) if pid not in frozen and belongs(pid)]:
        _freeze(found, frozen)
    for pid in (-leader, *frozen):
        _signal(pid, signal.SIGKILL)


def kill_all(leaders: list[int]) -> None:
    """End every descendant. Where there is no /proc, the leaders' process groups must do."""
    frozen: set[int] = set()
    while found := [pid for pid in _children(os.getpid()) if pid not in frozen]:
        _freeze(found, frozen)
    for pid in (*(-leader for leader in leaders), *frozen):
        _signal(pid, signal.SIGKILL)


def _freeze(roots: list[int], frozen: set[int]) -> None:
    """Stop each process before listing its children, so that none forks its way out."""
    while roots:
        pid = roots.pop()
        frozen.add(pid)
        _signal(pid, signal.SIGSTOP)
        roots.extend(child for child in _children(pid) if child not in frozen)


def _children(pid: int) -> list[int]:
    try:
        threads = os.listdir(f"/proc/{pid}/task")
    except OSError:
        return []
    lists = (_read(f"/proc/{pid}/task/{thread}/children") for thread in threads)
    return [int(child) for children in lists for child in children.split()]


def _session(pid: int) -> int | None:
    try:
        return os.getsid(pid)
    except OSError:
        return None


def _read(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError:
        return b""


def _signal(pid: int, number: int) -> None:
    try:
        os.kill(pid, number)
    except OSError:
        return  # It has ended by itself.
