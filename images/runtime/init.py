"""A container's first process: it runs the worker's loader in a child, and says how that ended.

The container removes itself at once, so the engine cannot be asked afterwards.
"""

import os
import sys

COUNTERS = ("/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control")


def kills_for_memory():
    for path in filter(os.path.exists, COUNTERS):
        with open(path) as counters:
            return dict(line.split() for line in counters).get("oom_kill")
    return None


def outlive(worker):
    """Wait for the worker. Give its exit code, and whether memory ran out in its last moments."""
    import signal

    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])
    earlier = latest = kills_for_memory()
    while True:
        pid, status = os.waitpid(-1, os.WNOHANG)
        if pid == worker:
            return os.waitstatus_to_exitcode(status), kills_for_memory() != earlier
        if not pid and not signal.sigtimedwait([signal.SIGCHLD], 0.5):
            earlier, latest = latest, kills_for_memory()


if __name__ == "__main__":
    # Commands get only the variables that the host names.
    os.environ.clear()
    if child := os.fork():
        # The worker closes its own descriptors to commands. Ours would be open to them.
        os.closerange(0, 2)
        code, lacked_memory = outlive(child)
        os.write(2, f"\n{'out-of-memory' if code == -9 and lacked_memory else code}".encode())
        os._exit(0)
    exec(sys.argv[1], {})
