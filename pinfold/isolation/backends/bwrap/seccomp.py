"""A system call filter for the few ways out that namespaces leave open.

| Refused | Because |
|---|---|
| new user namespaces | from another mount namespace, a read-only file's mount can be unlinked |
| the kernel's keyrings | the session's is inherited, with Kerberos tickets and the like |
| `AF_VSOCK` | it reaches a virtual machine's host from any network namespace |
| `clone3`, `io_uring`, other ABIs | they do the same where the filter cannot look |
"""

import errno
import os
import struct
from typing import NamedTuple


class _Calls(NamedTuple):
    architecture: int
    clone: int
    unshare: int
    socket: int
    keyrings: tuple[int, ...]


_MACHINES = {
    "x86_64": _Calls(0xC000003E, 56, 272, 41, (248, 249, 250)),
    "aarch64": _Calls(0xC00000B7, 220, 97, 198, (217, 218, 219)),
}
_IO_URING_SETUP, _CLONE3, _FIRST_X32_CALL = 425, 435, 0x40000000
_CLONE_NEWUSER, _AF_VSOCK = 0x10000000, 40

_LOAD, _IF_EQUAL, _IF_AT_LEAST, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x35, 0x45, 0x06
_NUMBER, _ARCHITECTURE, _FIRST_ARGUMENT = 0, 4, 16
_ALLOW, _FAIL = 0x7FFF0000, 0x00050000


def program() -> bytes | None:
    """The filter in classic BPF; None on a processor whose calls are not listed here."""
    calls = _MACHINES.get(os.uname().machine)
    if calls is None:
        return None
    # Programs take ENOSYS for an old kernel, and do without.
    steps = [
        _step(_LOAD, _ARCHITECTURE),
        _step(_IF_EQUAL, calls.architecture, skip_if_true=1),
        _step(_RETURN, _FAIL | errno.ENOSYS),
        _step(_LOAD, _NUMBER),
        _fail_if(_IF_AT_LEAST, _FIRST_X32_CALL, errno.ENOSYS),
    ]
    for number in (*calls.keyrings, _IO_URING_SETUP, _CLONE3):
        steps.append(_fail_if(_IF_EQUAL, number, errno.ENOSYS))
    for number, refusal in (
        (calls.clone, _fail_if(_IF_ANY_BIT, _CLONE_NEWUSER, errno.EPERM)),
        (calls.unshare, _fail_if(_IF_ANY_BIT, _CLONE_NEWUSER, errno.EPERM)),
        (calls.socket, _fail_if(_IF_EQUAL, _AF_VSOCK, errno.EAFNOSUPPORT)),
    ):
        steps += [_step(_IF_EQUAL, number, skip_if_false=4), _step(_LOAD, _FIRST_ARGUMENT)]
        steps += [refusal, _step(_RETURN, _ALLOW)]
    return b"".join([*steps, _step(_RETURN, _ALLOW)])


def _step(code: int, value: int, *, skip_if_true: int = 0, skip_if_false: int = 0) -> bytes:
    return struct.pack("=HBBI", code, skip_if_true, skip_if_false, value)


def _fail_if(test: int, value: int, code: int) -> bytes:
    return _step(test, value, skip_if_false=1) + _step(_RETURN, _FAIL | code)
