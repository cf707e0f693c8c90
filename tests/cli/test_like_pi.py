"""Pi's JSON stream and ours, for the same scripted run."""

import json
import os
import subprocess

import pytest

from pinfold.testing import call, fail, overflow, say, think
from tests.agent.helpers import with_summaries
from tests.support.pi import COMMANDS, needs_pi

pytestmark = needs_pi

# The number of updates depends on timing. Before a retry, Pi appends an entry that hides the
# failed answer, which both programs leave out of the context anyway.
UNCOMPARED = ("tool_execution_update", "entry_appended")


def shape(record):
    """A record's type and keys, and those of the message or the change in it."""
    inner = record.get("message") or record.get("assistantMessageEvent") or {}
    if record["type"] == "message_start":
        # When a request fails at once, Pi's start already has the error.
        inner = {"role": inner["role"], "content": inner["content"]}
    kind = (record["type"], inner.get("role") or inner.get("type"), inner.get("stopReason"))
    return kind, {*record, *(f".{key}" for key in inner)}


@pytest.mark.parametrize(
    "script",
    [
        [think("Hm") + call("read", path="a.txt"), fail(500), say("One"), say("Two")],
        [say("Long " * 400), overflow(), say("Fits")],
    ],
    ids=["tools and a retry", "overflow"],
)
def test_the_events_are_pis(model, configure, agent_dir, workspace, script):
    (workspace / "a.txt").write_text("alpha")
    configure(retry={"baseDelayMs": 1}, compaction={"keepRecentTokens": 1})
    environment = {key: os.environ[key] for key in ("PATH", "XDG_CACHE_HOME", "PINFOLD_DIR")}
    environment |= {"HOME": str(workspace.parent), "PI_CODING_AGENT_DIR": str(agent_dir)}
    streams = {}
    for who, command in COMMANDS.items():
        model.play(with_summaries(*script))
        command = [*command, "--offline", "--mode", "json", "first", "second"]
        output = subprocess.check_output(command, cwd=workspace, env=environment, input=b"")
        records = map(json.loads, output.splitlines())
        streams[who] = [shape(record) for record in records if record["type"] not in UNCOMPARED]

    def in_order(stream):
        return [kind for kind, _ in stream if kind[0] != "message_update"]

    assert in_order(streams["pinfold"]) == in_order(streams["pi"])
    ours = {
        kind: {k for same, keys in streams["pinfold"] if same == kind for k in keys}
        for kind, _ in streams["pi"]
    }
    assert {kind: keys - ours[kind] for kind, keys in streams["pi"] if keys - ours[kind]} == {}
