"""Starts commands, wires their stdio to the host, and reports how they end."""

from __future__ import annotations

import errno
import os
import signal

from . import lineage, wire
from .streams import Host, Sink, Source

# After a command exits, its children get this long to finish a line before output is cut off.
LINGER = 0.05
# Python ignores these, and a child would inherit that.
_IGNORED_HERE = (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGINT)


class Job:
    def __init__(self, number: int, pid: int) -> None:
        self.number, self.pid = number, pid
        self.input: Sink | None = None
        self.outputs: list[Source] = []

    def detach(self) -> None:
        for source in self.outputs:
            source.detach()


class Jobs:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._running: dict[int, Job] = {}
        self._newest = 0
        self._supervising = False
        self._nothing = os.open(os.devnull, os.O_RDWR)
        self._wake, waker = os.pipe()
        os.set_blocking(waker, False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.set_wakeup_fd(waker, warn_on_full_buffer=False)
        host.reactor.when_readable(self._wake, self._reap)

    def start(
        self,
        argv: list[str],
        cwd: str,
        environment: dict[str, str],
        *,
        job: int,
        stdin: int | None,
        stdout: int,
        stderr: int | None,
    ) -> None:
        """The numbers are the host's for the exit code and the streams. No `stderr` merges it."""
        self._newest = job
        if not self._supervising:
            lineage.become_supervisor()
            self._supervising = True
        # With one thread, this is a safe way to give `posix_spawn` a working folder.
        os.chdir(cwd)
        program = which(argv[0], environment)
        if program is None:
            raise FileNotFoundError(errno.ENOENT, "Command not found", argv[0])

        theirs: dict[int, int] = {}
        ours: dict[int, int] = {}
        try:
            if stdin is not None:
                theirs[0], ours[stdin] = os.pipe()
            ours[stdout], theirs[1] = os.pipe()
            if stderr is not None:
                ours[stderr], theirs[2] = os.pipe()
            stdio = {0: self._nothing, 2: theirs[1]} | theirs
            pid = os.posix_spawn(
                program,
                argv,
                environment | {lineage.JOB_VARIABLE: str(job)},
                file_actions=[(os.POSIX_SPAWN_DUP2, fd, target) for target, fd in stdio.items()],
                setsid=True,
                setsigdef=_IGNORED_HERE,
            )
        except Exception:
            _close(ours)
            raise
        finally:
            _close(theirs)

        started = self._running[pid] = Job(job, pid)
        if stdin is not None:
            input_fd = ours.pop(stdin)
            started.input = Sink(self._host, stdin, input_fd, lambda: os.close(input_fd))
        started.outputs = [Source(self._host, number, fd) for number, fd in ours.items()]

    def kill(self, number: int) -> None:
        if job := self._find(number):
            lineage.kill_job(job.pid, job.number)

    def send_signal(self, number: int, signal_number: int) -> None:
        if job := self._find(number):
            os.killpg(job.pid, signal_number)

    def kill_all(self) -> None:
        if self._supervising:
            lineage.kill_all(list(self._running))

    def _find(self, number: int) -> Job | None:
        return next((job for job in self._running.values() if job.number == number), None)

    def _reap(self) -> None:
        os.read(self._wake, 4096)
        ended = []
        try:
            while (child := os.waitpid(-1, os.WNOHANG))[0]:
                ended.append(child)
        except ChildProcessError:
            self._host.send(wire.IDLE, self._newest)
        for pid, status in ended:
            if job := self._running.pop(pid, None):
                code = os.waitstatus_to_exitcode(status)
                self._host.send(wire.REPLY, job.number, code if code >= 0 else 128 - code)
                if job.input:
                    job.input.stop()
                if any(source.is_open for source in job.outputs):
                    self._host.reactor.after(LINGER, job.detach)


def which(name: str, environment: dict[str, str]) -> str | None:
    if "/" in name:
        return name
    for folder in environment.get("PATH", os.defpath).split(os.pathsep):
        path = os.path.join(folder, name)
        if os.access(path, os.X_OK) and not os.path.isdir(path):
            return path
    return None


def _close(descriptors: dict[int, int]) -> None:
    for fd in descriptors.values():
        os.close(fd)
