"""Why no summary was recorded. In every case the session is as it was."""


class CompactionError(Exception):
    """The model gave no summary that could stand in for the history."""


class NothingToCompact(CompactionError):
    """All of the context is recent enough to keep."""
