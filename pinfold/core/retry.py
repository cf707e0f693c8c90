"""Trying a failed request again: whether, and after how long."""

import asyncio
from contextlib import suppress

from pydantic import NonNegativeInt

from pinfold.core.events import AutoRetryEnd, AutoRetryStart, Emit
from pinfold.core.messages import Record
from pinfold.core.model import ProviderError

LONGEST_RETRY_AFTER = 15 * 60
"""In seconds. A server that asks for more is not tried again: waiting would look like a hang."""


class RetrySettings(Record):
    """The `retry` key of settings.json."""

    enabled: bool = True
    max_retries: NonNegativeInt = 3
    base_delay_ms: NonNegativeInt = 2_000
    max_agent_delay_ms: NonNegativeInt = 60_000


class Retrier:
    """Counts the failures of one request at a time, and waits between its attempts."""

    def __init__(self, settings: RetrySettings, emit: Emit) -> None:
        self.settings = settings
        self._emit = emit
        self._attempt = 0
        self._given_up = asyncio.Event()

    def will_retry(self, error: ProviderError | None) -> bool:
        return (
            error is not None
            and error.kind == "transient"
            and self.settings.enabled
            and self._attempt < self.settings.max_retries
        )

    async def wait(self, error: ProviderError) -> bool:
        """Pause for the server's `Retry-After`, else a doubling delay. False means: give up."""
        if not self.will_retry(error):
            return False
        settings = self.settings
        delay_ms = min(settings.base_delay_ms << self._attempt, settings.max_agent_delay_ms)
        if error.retry_after is not None:
            delay_ms = round(error.retry_after * 1000)
        self._attempt += 1
        self._given_up.clear()
        self._emit(AutoRetryStart(self._attempt, settings.max_retries, delay_ms, str(error)))
        with suppress(TimeoutError):
            async with asyncio.timeout(delay_ms / 1000):
                await self._given_up.wait()
        return not self._given_up.is_set()

    def give_up(self) -> None:
        """End the present pause, if there is one, so that the last failure stands."""
        self._given_up.set()

    def settle(self, final_error: str | None) -> None:
        """The request has its answer, or will get none."""
        attempts, self._attempt = self._attempt, 0
        if attempts:
            self._emit(AutoRetryEnd(final_error is None, attempts, final_error))


def as_failure(error: Exception) -> ProviderError:
    """Whatever a provider raised, as an error whose kind says whether to try again."""
    if not isinstance(error, ProviderError):
        return ProviderError(str(error) or repr(error))
    if (seconds := error.retry_after or 0) > LONGEST_RETRY_AFTER:
        return ProviderError(
            f"{error} (the server says to try again in {seconds / 60:.0f} minutes)"
        )
    return ProviderError(str(error), error.kind, error.retry_after)
