"""The error that a user can put right before anything runs."""

from collections.abc import Iterable


class SetupError(Exception):
    """Bad usage or set-up. The message names the cause and the fix; the command exits with 2."""


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence, with a space before it, that offers the nearest known name; or nothing."""
    import difflib

    by_lower_case = {candidate.lower(): candidate for candidate in known}
    nearest = difflib.get_close_matches(name.lower(), by_lower_case, n=1, cutoff=0.5)
    return f" Did you mean {by_lower_case[nearest[0]]}?" if nearest else ""
