import asyncio


def of_type(agent, kind):
    return [event for event in agent.events if event.type == kind]


def types(agent, *prefixes):
    return [event.type for event in agent.events if event.type.startswith(prefixes or "")]


def roles(agent):
    return [message.role for message in agent.messages if message.role != "system"]


def with_summaries(*replies, summary="THE SUMMARY"):
    """The summariser's requests are those without tools."""
    remaining = iter(replies)
    return lambda request: next(remaining) if request.tool_names else summary


async def until(agent, kind):
    """The next event of that type."""
    seen = asyncio.get_running_loop().create_future()

    def watch(event):
        if event.type == kind and not seen.done():
            seen.set_result(event)

    stop = agent.subscribe(watch)
    try:
        return await asyncio.wait_for(seen, 60)
    finally:
        stop()


class Gate:
    """A tool that runs until the test lets it finish."""

    def __init__(self):
        self.entered, self.opened = asyncio.Event(), asyncio.Event()
        self.cancelled = False

    async def wait(self) -> str:
        self.entered.set()
        try:
            await self.opened.wait()
        except asyncio.CancelledError:
            self.cancelled = True
            raise
        return "through"
