"""Compaction and branch summaries."""

import asyncio
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from pinfold.core.compaction import (
    CompactionError,
    CompactionSettings,
    NothingToCompact,
    compact,
    move,
    plan_compaction,
)
from pinfold.core.messages import Thinking
from pinfold.core.model import Model, ProviderError
from pinfold.core.session import Session
from tests.sessions.builders import add, answer, call, result, texts


def model(window=128_000, name="m"):
    return Model(id=name, provider="p", api="a", base_url="", context_window=window)


def keeping(tokens):
    return CompactionSettings(keep_recent_tokens=tokens)


class Writer:
    """Answers "summary 1", "summary 2" and so on, and refuses more than `limit` characters."""

    def __init__(self, limit=10**9):
        self.asked = []
        self.limit = limit

    async def __call__(self, request):
        [message] = request.messages
        assert not request.tools
        if len(request.system + message.content) > self.limit:
            raise ProviderError("too long", "overflow")
        self.asked.append(message.content)
        return answer(f"summary {len(self.asked)}", tokens=10)


async def test_old_turns_become_a_summary_and_nothing_is_deleted(session):
    thought = Thinking(thinking="private musing")
    output = "first line" + "x" * 50_000 + "last line"
    add(session, "fix it", answer(thought, call("1", path="a.py")), result("1", output))
    _, kept, _ = add(session, answer("fixed"), "now this " * 50, answer("ok", tokens=90_000))
    before, writer = session.path.read_bytes(), Writer()

    done = await compact(session, model(), keeping(100), writer, "Mind the tests")

    [asked] = writer.asked
    assert all(part in asked for part in ("fix it", "a.py", "first line", "last line", "Mind the"))
    assert "musing" not in asked and "now this" not in asked and len(asked) < 4000
    assert (done.first_kept_entry_id, done.tokens_before, done.usage.input) == (kept, 90_000, 10)
    assert done.summary == "summary 1\n\n<read-files>\na.py\n</read-files>"
    assert done.summary in texts(session)[0] and texts(session)[2:] == ["ok"]
    assert done.estimated_tokens_after < 200
    assert session.path.read_bytes().startswith(before)


async def test_an_oversized_turn_is_split_into_two_summaries(session):
    add(session, "earlier", answer("yes"), "the big job")
    for n in "123":
        add(session, answer(call(n, "bash")), result(n, f"output {n} " * 100, "bash"))
    writer = Writer()
    done = await compact(session, model(), keeping(300), writer)
    history, turn = writer.asked
    assert "earlier" in history and "the big job" not in history
    assert "the big job" in turn and "output 2" in turn and "output 3" not in turn
    assert re.fullmatch("summary 1.+summary 2", done.summary, re.S)
    assert done.usage.input == 20
    assert [each.role for each in session.context.messages] == ["user", "assistant", "toolResult"]


async def test_the_summary_and_file_lists_carry_over(session):
    nested = [
        {"name": "write", "status": "ok", "arguments": {"path": "script.txt"}},
        {"name": "read", "status": "error", "arguments": {"path": "absent"}},
    ]
    add(
        session,
        "one",
        answer(call("1", path="a"), call("2", path="b"), call("3", "codemode")),
        result("1", ""),
        result("2", ""),
        result("3", "", "codemode", nested_calls={"calls": nested}),
        "two",
    )
    writer = Writer()
    await compact(session, model(), keeping(1), writer)
    add(session, answer(call("4", "edit", path="a"), call("5", "edit", path="b")))
    add(session, result("4", "", "edit"), result("5", "no match", "edit", is_error=True), "three")
    done = await compact(session, model(), keeping(1), writer)
    assert "summary 1" in writer.asked[1] and "[user] two" in writer.asked[1]
    assert "<read-files>" not in writer.asked[1]
    assert done.details == {"readFiles": ["b"], "modifiedFiles": ["a", "script.txt"]}
    assert "summary 1" not in texts(session)[0] and texts(session)[1:] == ["three"]


@pytest.mark.parametrize("real_window", [8000, 2000], ids=["as stated", "smaller than stated"])
@pytest.mark.parametrize("messages", [1, 60])
async def test_a_history_three_times_the_window_is_summarised_in_pieces(
    session, real_window, messages
):
    size = 3 * 8000 * 4 // messages
    for _ in range(messages):
        add(session, "~" * size, answer("ok"))
    add(session, "latest")
    writer = Writer(limit=real_window * 4)
    done = await compact(session, model(8000), keeping(1), writer)
    assert sum(asked.count("~") for asked in writer.asked) == size * messages
    assert all(f"summary {n}\n" in asked for n, asked in enumerate(writer.asked[1:], 1))
    assert done.summary == f"summary {len(writer.asked)}"


async def test_one_huge_message_is_summarised_and_not_kept_to_fill_the_quota(session):
    add(session, "x" * 400_000, answer("ok"), "next")
    await compact(session, model(), CompactionSettings(), Writer())
    assert texts(session)[1:] == ["ok", "next"]


async def test_a_result_too_big_for_the_window_is_not_kept(session):
    add(session, "read it", answer(call("1")), result("1", "x" * 51_200))

    async def ask(request):
        add(session, "typed meanwhile")
        return answer("gist")

    await compact(session, model(8000), CompactionSettings(), ask)
    assert texts(session)[1:] == ["typed meanwhile"]


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (answer(" \n"), "empty"),
        (answer(Thinking(thinking="hm")), "empty"),
        (answer("It beg", stop="length"), "cut short"),
        (answer("Let me look", call("1"), stop="stop"), "called a tool"),
        (answer("It beg", stop="aborted"), "aborted"),
        (ProviderError("no credit"), "no credit"),
        (ProviderError("too long", "overflow"), "too long"),
    ],
)
async def test_a_bad_summary_is_rejected_and_the_history_stays(session, reply, reason):
    first, *_ = add(session, "one" * 5000, answer("two"), "three")
    before = session.path.read_bytes(), texts(session)

    async def ask(request):
        if isinstance(reply, Exception):
            raise reply
        return reply

    with pytest.raises(CompactionError, match=reason):
        await compact(session, model(), keeping(1), ask)
    with pytest.raises(CompactionError, match=reason):
        await move(session, first, model(), ask)
    assert (session.path.read_bytes(), texts(session)) == before


async def test_a_cancelled_compaction_leaves_no_trace(session):
    add(session, "one", answer("two"), "three")
    with pytest.raises(TimeoutError):
        async with asyncio.timeout(0):
            await compact(session, model(), keeping(1), lambda _: asyncio.Future())
    assert texts(session) == ["one", "two", "three"]


async def test_nothing_to_compact_is_said_without_asking_the_model(session):
    writer = Writer()
    add(session, "x" * 1_000_000)
    with pytest.raises(NothingToCompact, match="Nothing to compact"):
        await compact(session, model(), CompactionSettings(), writer)
    assert not writer.asked
    add(session, answer("ok"), "next")
    await compact(session, model(), keeping(1), writer)
    with pytest.raises(NothingToCompact, match="Already compacted"):
        await compact(session, model(), keeping(1), writer)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.lists(st.integers(0, 900), max_size=3), max_size=8), st.integers(0, 600))
def test_a_cut_loses_nothing_and_never_parts_a_call_from_its_result(turns, keep):
    session = Session.create("/project")
    add(session, "old", answer("x" * 4000), "go")
    for sizes in turns:
        add(session, answer("next", *(call(str(n)) for n in range(len(sizes)))), "meanwhile")
        add(session, *(result(str(n), "x" * size) for n, size in enumerate(sizes)))
    plan = plan_compaction(session.context, model(), keeping(keep))
    assert plan.history + plan.turn_start + plan.kept == session.context.items
    roles = [item.message.role for item in plan.kept if item.message.role != "user"]
    assert roles[:1] != ["toolResult"]


async def test_moving_summarises_only_the_branch_that_is_left(session):
    _, shared = add(session, "shared start", answer("ok"))
    _, hidden, *_ = add(
        session,
        "plan A",
        "a secret",
        answer(call("1", "write", path="a")),
        result("1", "", "write"),
    )
    session.append_context_edit(hidden)
    writer = Writer()
    summary = await move(session, shared, model(), writer)
    [asked] = writer.asked
    assert "plan A" in asked and "shared start" not in asked and "secret" not in asked
    assert summary["details"]["modifiedFiles"] == ["a"]
    assert texts(session)[:2] == ["shared start", "ok"] and "summary 1" in texts(session)[2]
    assert await move(session, session.leaf_id, model(), writer) is None


def test_each_budget_falls_back_from_the_model_to_the_setting_to_the_default():
    chosen = CompactionSettings.model_validate(
        {"keepRecentTokens": 5, "modelOverrides": {"p/big": {"reserveTokens": 400_000}}}
    )
    big = model(1_000_000, "big")
    assert (chosen.is_due(600_000, big), chosen.is_due(600_001, big)) == (False, True)
    assert (chosen.threshold(model()), chosen.tokens_to_keep(big)) == (128_000 - 16_384, 5)
    assert not CompactionSettings(enabled=False).is_due(10**9, big)
    with pytest.raises(ValidationError, match="reserveTokens"):
        CompactionSettings.model_validate({"reserveTokens": -1})


def test_the_defaults_leave_room_in_a_small_window():
    defaults, small = CompactionSettings(), model(4096)
    assert 0 < defaults.tokens_to_keep(small) < defaults.threshold(small) < 4096
