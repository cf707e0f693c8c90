"""What the worker's Python does inside, before it takes the worker's code."""

from pinfold.isolation.backends.bwrap.limits import process_rlimit
from pinfold.isolation.backends.local import worker_command
from pinfold.isolation.mounts import is_socket
from pinfold.isolation.plan import Plan

# Masks cover only the sockets that are there at the start. From its ninth version, Landlock
# refuses every socket that was made outside. It also refuses renames between folders unless
# they are granted. The last line tells the host that all mounts are in place.
_PRELUDE = """\
import ctypes, os, struct, sys
processes, *sockets = sys.argv[1:]
if int(processes):
    import resource
    most = resource.getrlimit(resource.RLIMIT_NPROC)[1]
    most = int(processes) if most < 0 else min(most, int(processes))
    resource.setrlimit(resource.RLIMIT_NPROC, (most, most))
call = ctypes.CDLL(None).syscall
CREATE_RULESET, ADD_RULE, RESTRICT_SELF, REFER, RESOLVE_UNIX = 444, 445, 446, 1 << 13, 1 << 16
if call(CREATE_RULESET, None, 0, 1) >= 9:
    ruleset = call(CREATE_RULESET, struct.pack("=Q", REFER | RESOLVE_UNIX), 8, 0)
    for path, right in [("/", REFER), *((path, RESOLVE_UNIX) for path in sockets)]:
        place = os.open(path, os.O_PATH)
        call(ADD_RULE, ruleset, 1, struct.pack("=Qi", right, place), 0)
        os.close(place)
    if call(RESTRICT_SELF, ruleset, 0):
        sys.exit("Landlock refused its rules")
    os.close(ruleset)
os.write(1, b".")
"""


def confined_worker(plan: Plan) -> list[str]:
    """The command for bubblewrap to run. It prints one byte before it becomes the worker."""
    *python, loader = worker_command()
    sockets = [str(p) for p, access in plan.paths.items() if access != "hide" and is_socket(p)]
    return [*python, _PRELUDE + loader, str(process_rlimit(plan.policy)), *sockets]
