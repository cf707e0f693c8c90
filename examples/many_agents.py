"""One read-only agent for each project, all at once in one process. It uses your default model.

python examples/many_agents.py "Which licence does this have?" ~/code/one ~/code/two
"""

import asyncio
import sys

from pinfold import Policy, open_agent


async def ask(question: str, project: str) -> str:
    async with open_agent(project, policy=Policy(read_only=True), session=False) as agent:
        outcome = await agent.prompt(question)
    return f"{project}: {outcome.error or outcome.text}"


async def main(question: str, *projects: str) -> None:
    for answer in await asyncio.gather(*(ask(question, project) for project in projects)):
        print(answer)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
