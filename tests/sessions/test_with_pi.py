"""The real Pi and Pinfold each carry on the other's sessions, with the same conversation."""

import asyncio
import json
import re
import shutil
from pathlib import Path

import pytest

from pinfold import open_agent
from pinfold.core.session import Session, totals, tree_json, user_messages
from pinfold.testing import ScriptedModel, call, say
from tests.sessions.builders import saved
from tests.support.pi import COMMANDS, Agents, needs_pi

pytestmark = needs_pi

# No RPC command moves in the tree, so Pi gets one from an extension.
GO_BACK = """export default (pi) => pi.registerCommand("back", {
  handler: (id, context) => context.navigateTree(id, { summarize: true, label: "second try" }),
});"""


@pytest.fixture
def agents(agent_dir, workspace):
    with ScriptedModel() as model:
        yield Agents(agent_dir, workspace, model)


def conversation(request):
    """Roles, texts, calls and results. Each program introduces a summary in its own words."""
    turns = []
    for message in request.messages[1:]:
        text = message.get("content") or ""
        text = text if isinstance(text, str) else "\n".join(part["text"] for part in text)
        calls = [
            (each["id"], each["function"]["name"], json.loads(each["function"]["arguments"]))
            for each in message.get("tool_calls", ())
        ]
        summary = re.search(r"<summary>(.*)</summary>", text, re.S)
        text = summary[1].strip() if summary else text
        turns.append((message["role"], text, calls, message.get("tool_call_id")))
    return turns


def prompts_for(shape):
    """Each prompt, with the model's replies to it."""
    reads = say("Looking.") + call("read", path="a.txt") + call("read", path="absent.txt")
    yield "First prompt", [reads, "It says alpha."]
    if shape == "codemode":
        code = 'store("size", (await tools.read({path: "a.txt"})).length); return "stored"'
        yield "Measure it", [call("codemode", code=code), "Stored."]
    yield "Second prompt " * 30, ["Plan A."]


def written_by_pi(agents, shape):
    extension = agents.folder / "back.js"
    extension.write_text(GO_BACK)
    with agents.pi_rpc("-e", extension) as send:
        for prompt, replies in prompts_for(shape):
            send("prompt", *replies, message=prompt)
        if shape == "compacted":
            send("compact", "The gist.")
        if shape == "branched":
            second = send("get_fork_messages")["messages"][-1]["entryId"]
            send("prompt", "The gist.", message=f"/back {second}")
        return Path(send("get_state")["sessionFile"])


def written_by_pinfold(agents, shape):
    async def write():
        async with open_agent(agents.workspace, sandbox="wasm") as agent:
            for prompt, replies in prompts_for(shape):
                agents.model.play(replies)
                outcome = await agent.prompt(prompt)
                assert agent.last_text == replies[-1], outcome
            agents.model.play(["The gist."])
            if shape == "compacted":
                await agent.compact()
            if shape == "branched":
                second, _ = user_messages(agent.session)[-1]
                await agent.navigate(second, summarise=True)
                agent.session.append_label(agent.session.leaf_id, "second try")
            return agent.session.path

    return asyncio.run(write())


@pytest.mark.parametrize("shape", ["linear", "branched", "compacted", "codemode"])
@pytest.mark.parametrize("write", [written_by_pi, written_by_pinfold])
def test_both_carry_on_with_the_same_conversation(agents, tmp_path, write, shape):
    path = write(agents, shape)
    script = [call("codemode", code='return `size ${load("size")}`')] * (shape == "codemode")
    seen = {}
    for who in COMMANDS:
        request = agents.carry_on(who, shutil.copy(path, tmp_path / f"{who}.jsonl"), *script)
        assert sorted(request.tool_names) == ["codemode", "read", "write"]
        seen[who] = conversation(request)
        if script:
            assert "size 13" in request.tool_results[-1]
            del seen[who][-2:]
    assert seen["pinfold"] == seen["pi"]
    text = str(seen["pi"])
    assert ("It says alpha." in text) == (shape != "compacted")
    assert ("Plan A." in text) == (shape != "branched")
    assert ("The gist." in text) == (shape in ("branched", "compacted"))


def test_taking_turns_each_sends_only_its_own_system_prompt(agents, tmp_path):
    path = tmp_path / "shared.jsonl"
    alone = {who: agents.carry_on(who, tmp_path / f"{who}.jsonl") for who in COMMANDS}
    for turn, who in enumerate(["pinfold", "pi", "pinfold", "pi"]):
        request = agents.carry_on(who, path)
        assert request.system == alone[who].system
        assert request.json["tools"] == alone[who].json["tools"]
        assert request.prompts == ["Carry on."] * (turn + 1)


def test_entries_tree_and_totals_are_what_pi_reports(agents):
    path = written_by_pi(agents, "branched")
    with agents.pi_rpc("--session", path) as send:
        entries, tree, stats = send("get_entries"), send("get_tree"), send("get_session_stats")
    with Session.open(path) as session:
        assert list(session.entries()) == entries["entries"] == saved(path)[1:]
        assert (json.loads(tree_json(session)), session.leaf_id) == (tree["tree"], tree["leafId"])
        assert totals(session).to_json().items() <= stats.items()
