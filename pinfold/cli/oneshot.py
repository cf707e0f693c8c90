"""Print mode and JSON mode: run the prompts in turn, and exit."""

import asyncio
from collections.abc import Sequence

from pinfold.cli.console import show, show_json, tell
from pinfold.cli.prompts import Prompt
from pinfold.core.events import AutoRetryStart, CompactionEnd, Event
from pinfold.harness.agent import Agent
from pinfold.harness.runs import Outcome
from pinfold.isolation import SandboxUnavailable


async def print_answer(agent: Agent, prompts: Sequence[Prompt]) -> int:
    """Print the last answer, even one that was cut short, but not what a failed request left."""
    agent.subscribe(_explain_delay)
    outcome = await _run_all(agent, prompts)
    if outcome.text and outcome.answer and outcome.answer.stop_reason in ("stop", "length"):
        show(outcome.text)
    return _exit_code(outcome)


async def print_events(agent: Agent, prompts: Sequence[Prompt]) -> int:
    """Print the session's header, and then each event. With no reader left, the run is aborted."""
    show_json(agent.session.header)
    work = asyncio.create_task(_run_all(agent, prompts))
    failures: list[OSError] = []

    def print_event(event: Event) -> None:
        try:
            show_json(event.to_json())
        except OSError as error:
            failures.append(error)
            unsubscribe()
            work.cancel()

    unsubscribe = agent.subscribe(print_event)
    try:
        return _exit_code(await work)
    finally:
        if failures:
            raise failures[0]


async def _run_all(agent: Agent, prompts: Sequence[Prompt]) -> Outcome:
    try:
        await agent.idle()
        for prompt in prompts:
            run = (await agent.submit(*prompt)).run
            await agent.idle()
            if run:
                run.result()
            if not agent.outcome.ok:
                break
    finally:
        await agent.abort()
    return agent.outcome


def _exit_code(outcome: Outcome) -> int:
    if outcome.error:
        tell(f"pinfold: {outcome.error}")
    return 0 if outcome.ok else 2 if isinstance(outcome.error, SandboxUnavailable) else 1


def _explain_delay(event: Event) -> None:
    if isinstance(event, AutoRetryStart):
        retry = f"Retry {event.attempt} of {event.max_attempts} in {event.delay_ms / 1000:g} s"
        tell(f"pinfold: {event.error_message.removesuffix('.')}. {retry}.")
    elif isinstance(event, CompactionEnd) and event.reason == "threshold" and event.error_message:
        tell(f"pinfold: Could not compact the session. {event.error_message}")
