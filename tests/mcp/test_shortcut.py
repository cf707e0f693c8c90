"""What the quick JSON library refuses still crosses the wire."""

import json

from tests.mcp.support import data_of, toy


async def test_lone_surrogates_and_deep_nesting_make_the_round_trip(servers, agent_with):
    servers(toy=toy())
    async with agent_with() as agent:
        for odd in ("caf\udce9 \ud800", json.loads("[" * 300 + "]" * 300)):
            assert (await data_of(agent, "mcp__toy__echo", text=odd))["text"] == odd
