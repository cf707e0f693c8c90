"""Lets the model hand questions to sub-agents, each with its own context and read-only sandbox."""

import asyncio

from pinfold import open_agent
from pinfold.extensions import Extension, ToolError

MAX_TURNS = 30
TOOLS = ("read", "grep", "find", "ls", "bash")


def setup(pinfold: Extension) -> None:
    room = asyncio.Semaphore(4)

    @pinfold.tool(read_only=True)
    async def subagent(task: str) -> str:
        """Have another agent study the project, and get its report. It sees only `task`, and
        cannot change the project. Several calls run at once."""
        if pinfold.sandbox.copy:
            raise ToolError("A sub-agent would not see this private copy. Look for yourself.")
        parent, project, plan = pinfold.agent, pinfold.project, pinfold.sandbox.plan
        less = {"read_only": True, "allow_write": (), "publish": ()}
        opening = open_agent(
            project.cwd,
            model=parent.model.ref,
            agent_dir=project.agent_dir,
            sandbox=project.backend,
            image=plan.image,
            runtime=plan.runtime,
            policy=plan.policy.model_copy(update=less),
            trust=False,
            only_tools=[name for name in TOOLS if name in pinfold.dispatcher.tools],
            discover_extensions=False,
            session=False,
            max_turns=MAX_TURNS,
        )
        async with room, opening as child:
            # What the parent's guards forbid, its sub-agents may not do either.
            child.tools.dispatcher.call_hooks += pinfold.dispatcher.call_hooks
            child.tools.dispatcher.result_hooks += pinfold.dispatcher.result_hooks
            try:
                outcome = await child.prompt(task)
            finally:
                parent.budget.cost += child.budget.cost
        if not outcome.ok:
            raise ToolError(f"The sub-agent failed: {outcome.error}")
        return outcome.text
