"""Sessions under the real command, against a model on loopback."""

import json
import os
import random
import subprocess
import sys
import time
from pathlib import Path

from pinfold.core.session import Session
from pinfold.testing import ScriptedModel, call, overflow
from tests.sessions.builders import add, answer, assert_calls_are_paired

PINFOLD = [Path(sys.executable).parent / "pinfold", "--sandbox", "wasm"]
KILLS = int(os.environ.get("PINFOLD_TEST_KILLS", "4"))


def test_a_run_killed_at_any_moment_resumes_with_every_finished_entry(agent_dir, workspace, file):
    (workspace / "a.txt").write_text("alpha\n")
    command = [*PINFOLD, "--mode", "json", "--session", file, "Go on."]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE}
    finished, chance = [], random.Random(1)
    with ScriptedModel(lambda _: call("read", path="a.txt"), record=False) as model:
        model.install(agent_dir, contextWindow=10**8)
        for _ in range(KILLS):
            with subprocess.Popen(command, cwd=workspace, **pipes) as run:
                lines = []
                for line in run.stdout:
                    lines.append(line)
                    if b"toolResult" in line:
                        break
                time.sleep(chance.uniform(0, 0.03))
                run.kill()
                lines += run.stdout
            assert run.returncode == -9
            events = [json.loads(line) for line in lines if line.endswith(b"\n")]
            finished += [each["message"] for each in events if each["type"] == "message_end"]
            with Session.open(file) as session:
                kept = (item.message.to_json() for item in session.context.items)
                assert all(message in kept for message in finished)  # In order: `in` consumes.
                assert_calls_are_paired(session.context.messages)
    assert len(finished) >= 3 * KILLS


def test_resuming_with_a_model_whose_window_is_a_third_of_the_history(agent_dir, workspace, file):
    with Session.create(workspace, path=file) as session:
        for n in range(48):
            add(session, f"fact {n}. " + "filler " * 280, answer("Noted."))

    def reply(request):
        if len(request.body) > 8000 * 4:
            return overflow()
        return "Answered." if request.tool_names else "The gist."

    with ScriptedModel(reply) as model:
        model.install(agent_dir, contextWindow=8000)
        command = [*PINFOLD, "-p", "--session", file, "Go on."]
        done = subprocess.run(command, cwd=workspace, input="", capture_output=True, text=True)
    assert (done.returncode, done.stdout.strip()) == (0, "Answered.")
    seen = "".join(prompt for request in model.requests for prompt in request.prompts)
    assert [seen.count(f"fact {n}.") for n in range(48)] == [1] * 48
    assert "The gist." in model.requests[-1].prompts[0]
