"""How recording and restoring fail."""


class CheckpointError(OSError):
    """The message names the cause and what to do next."""
