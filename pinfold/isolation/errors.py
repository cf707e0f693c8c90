"""How a sandbox fails, beyond the standard kinds of `OSError`."""

import errno


class SandboxError(OSError):
    """The sandbox itself failed, not the operation."""


class SandboxUnavailable(SandboxError):
    """The backend cannot start here, or cannot enforce the policy. The message has the fix."""


class SandboxLost(SandboxError):
    """The sandbox ended under a call. The next call starts a new one."""

    def __init__(self, cause: str) -> None:
        super().__init__(
            f"The sandbox was lost: {cause}. Its processes and temporary files are gone; "
            "the next call starts a new one on the same workspace."
        )
        self.cause = cause


class Denied(PermissionError):
    """The policy forbids this. The message names the rule and the flag that lifts it."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.errno = errno.EACCES


class CommandTimeout(TimeoutError):
    """A command ran out of time, and was ended with all that it had started."""

    def __init__(self, seconds: float, stdout: bytes, stderr: bytes) -> None:
        super().__init__(f"The command was ended after {seconds:g} seconds")
        self.stdout, self.stderr = stdout, stderr
