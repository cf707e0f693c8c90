"""An agent with a tool of your own, watched as it works. It uses your default model.

python examples/custom_tool.py "Write up ticket 7 in NOTES.md"
"""

import asyncio
import sys

from pinfold import ToolError, open_agent
from pinfold.core.events import ToolExecutionStart

TICKETS = {7: "Dates before 1970 are shown as blank.", 8: "The export ignores the filter."}


async def read_ticket(number: int) -> str:
    """The text of a ticket in our tracker."""
    if number not in TICKETS:
        raise ToolError(f"There is no ticket {number}. The open ones: {list(TICKETS)}.")
    return TICKETS[number]


async def main(task: str) -> int:
    async with open_agent(tools=[read_ticket], max_turns=20) as agent:
        run = agent.prompt(task)
        async for event in run:
            if isinstance(event, ToolExecutionStart):
                print(f"calls {event.tool_name!r}", file=sys.stderr)
        outcome = await run
    print(outcome.error or outcome.text)
    return 0 if outcome.ok else 1


if __name__ == "__main__":
    sys.exit(asyncio.run(main(sys.argv[1])))
