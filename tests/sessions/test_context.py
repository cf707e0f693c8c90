"""What the model sees, and the operations on the tree."""

import json
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pinfold.core.messages import Cost, ToolSpec, Usage
from pinfold.core.session import (
    BashExecution,
    CustomMessage,
    Session,
    SessionError,
    rewind_point,
    totals,
    tree_json,
    user_messages,
    walk_tree,
)
from tests.sessions.builders import (
    add,
    answer,
    assert_calls_are_paired,
    call,
    chain,
    result,
    texts,
    write,
)

READ = ToolSpec(name="read", description="Reads.", parameters={"type": "object"})
BASH = ToolSpec(name="bash", description="Runs.", parameters={"type": "object"})


def resumed(session):
    return Session.open(session.path, read_only=True)


def test_other_roles_reach_the_model_as_the_users_words_or_not_at_all(session):
    add(
        session,
        BashExecution(command="make", output="broken", exit_code=2),
        BashExecution(command="cat key", output="secret", exclude_from_context=True),
        CustomMessage(custom_type="hint", content="Mind the gap", details={"n": 1}),
        answer("half an ans", call("1"), stop="aborted"),
        result("1", "never ran"),
        answer(stop="error"),
    )
    session.append_custom("notes", {"secret": 1})
    for each in (session, resumed(session)):
        command, hint = texts(each)
        assert all(part in command for part in ("make", "broken", "code 2"))
        assert hint == "Mind the gap"
        assert {message.role for message in each.context.messages} == {"user"}


def test_calls_cut_off_by_a_kill_get_an_interrupted_result_once(session):
    add(session, "go", answer(call("1"), call("2"), call("3")), result("2", "done"))
    session.close()
    with Session.open(session.path) as again:
        recorded = again.record_interrupted_calls()
        assert [(each.tool_call_id, each.is_error) for each in recorded] == [
            ("1", True),
            ("3", True),
        ]
        assert_calls_are_paired(again.context.messages)
    with Session.open(session.path) as again:
        assert again.record_interrupted_calls() == []


def test_a_message_between_a_call_and_its_result_goes_after_both(session):
    add(session, "go", answer(call("1")), "meanwhile", result("1", "late"))
    assert texts(session) == ["go", "", "late", "meanwhile"]


def test_the_latest_edit_on_the_branch_wins(session):
    one, two, three = add(session, "one", answer("two"), "three")
    session.append_context_edit(one)
    session.append_context_edit(two)
    session.append_context_edit(two, "2")
    assert texts(session) == texts(resumed(session)) == ["2", "three"]
    session.branch(three)
    assert texts(session) == ["one", "two", "three"]
    session.branch(one)
    with pytest.raises(SessionError, match="not on the current branch"):
        session.append_context_edit(two)


def test_messages_stay_the_same_objects(session):
    _, kept, _, failed = add(
        session, "old", BashExecution(command="ls"), answer("a"), answer(stop="error")
    )
    before = session.context.messages[1:]
    session.append_context_edit(failed)
    session.append_compaction("gist", kept, 9)
    add(session, "new")
    assert list(map(id, session.context.messages[1:3])) == list(map(id, before))


def test_a_late_turn_does_no_more_work_than_an_early_one(session):
    def steps_of_a_turn():
        steps = 0

        def count(*_):
            nonlocal steps
            steps += 1
            return count

        tracer = sys.gettrace()
        sys.settrace(count)
        turn()
        sys.settrace(tracer)
        return steps

    def turn():
        session.record_prompt("Be good.", [READ])
        add(session, answer(call("1"), tokens=5), result("1", "text"))
        return session.context.tokens, session.store, totals(session)

    costs = []
    for turns in (20, 2000):
        for _ in range(turns):
            turn()
        costs.append(steps_of_a_turn())
    assert costs[1] <= costs[0] * 1.1


def test_tokens_are_the_last_report_plus_an_estimate_until_a_compaction(session):
    session.record_prompt("p" * 400, [])
    add(session, "x" * 400)
    assert (session.context.tokens, session.context.is_measured) == (200, False)
    kept, *_ = add(session, answer("y" * 40, tokens=5000), "z" * 400, answer("no usage"))
    assert session.context.tokens == resumed(session).context.tokens == 5102
    session.append_compaction("gist", kept, 5102)
    assert session.context.tokens == resumed(session).context.tokens < 300
    assert not session.context.is_measured


def test_the_prompt_and_tools_are_recorded_only_when_they_change(session):
    assert session.record_prompt("Be good.", [READ, BASH])
    [first] = add(session, "go")
    assert session.record_prompt("Be good.", [READ, BASH]) is None
    change = session.record_prompt("Be good.", [READ])
    assert change.to_json().keys() == {"role", "content", "timestamp", "toolsRemoved"}
    session.append_compaction("gist", first, 1)
    prompt = resumed(session).context.prompt
    assert (prompt.text, list(prompt.tools)) == ("Be good.", ["read"])
    assert session.record_prompt("Be good.", [READ]) is None


def test_model_thinking_and_store_follow_the_branch_past_compactions(session):
    session.append_thinking_level("high")
    session.append_store({"a": 1, "b": 2})
    _, early = add(session, "go", answer("ok"))
    assert session.store == {"a": 1, "b": 2}
    session.append_store({"c": 3}, ["a"])
    session.append_model_change("other", "big")
    session.append_thinking_level("low")
    session.append_compaction("gist", None, 1)
    for each in (session, resumed(session)):
        assert (each.model, each.thinking_level) == (("other", "big"), "low")
        assert each.store == {"b": 2, "c": 3}
    session.branch(early)
    assert (session.model, session.thinking_level) == (("scripted", "scripted"), "high")
    assert session.store == {"a": 1, "b": 2}


def test_branches_labels_and_names(session):
    one, two, three = add(session, "one", answer("two"), "three")
    assert rewind_point(session, three) == (two, "three")
    assert rewind_point(session, two) == (two, None)
    summary = session.branch_with_summary(two, "tried three")
    assert (summary["parentId"], summary["fromId"]) == (two, three)
    session.append_label(one, "start")
    session.append_label(two, "gone")
    session.append_label(two, None)
    session.append_name(" My\nwork ")
    again = resumed(session)
    assert texts(again)[:2] == ["one", "two"] and "tried three" in texts(again)[2]
    assert (again.name, list(again.labels)) == ("My work", [one])
    assert user_messages(again) == [(one, "one"), (three, "three")]
    assert [each["id"] for each in again.entries(since=two)][:2] == [three, summary["id"]]
    [root] = json.loads(tree_json(again))
    assert root["label"] == "start"
    forks = root["children"][0]["children"]
    assert [node["entry"]["id"] for node in forks] == [three, summary["id"]]
    with pytest.raises(SessionError, match="no entry 'nope'"):
        again.entries(since="nope")


def test_a_fork_has_one_path_with_its_ids_and_todays_labels(session, tmp_path):
    one, two, three = add(session, "one", answer("two"), "three")
    session.append_label(one, "start")
    session.append_label(three, "left out")
    with session.fork(two, tmp_path / "forks") as fork:
        add(fork, "four")
    fork = resumed(fork)
    assert texts(fork) == ["one", "two", "four"]
    assert list(fork.labels) == [one] and fork.id != session.id
    assert texts(resumed(session)) == ["one", "two", "three"]


def test_a_fork_with_no_conversation_has_no_file_yet(session, tmp_path):
    session.record_prompt("Be good.", [])
    [first] = add(session, "one")
    with session.fork(rewind_point(session, first)[0], tmp_path / "forks") as fork:
        assert not fork.path.exists()
        add(fork, "another")
        assert texts(resumed(fork)) == ["another"]


def test_a_tree_10000_deep(file):
    with Session.open(write(file, *chain([f"e{n}" for n in range(10_000)]))) as session:
        assert max(depth for depth, _ in walk_tree(session)) == 9999
        assert tree_json(session).endswith('"children":[' + "]}" * 10_000 + "]")
        assert len(texts(session.clone(None))) == 10_000


def test_totals_count_every_branch_and_summary(session):
    paid = Usage(input=1, output=2, cache_read=3, cost=Cost(total=0.25))
    first, *_ = add(session, "go", answer(call("1"), tokens=10), result("1", "", usage=paid))
    assert totals(session).usage.input == 11
    session.branch_with_summary(first, "gist", usage=paid.to_json())
    assert totals(session).to_json() == {
        "userMessages": 1,
        "assistantMessages": 1,
        "toolCalls": 1,
        "toolResults": 1,
        "totalMessages": 3,
        "tokens": {"input": 12, "output": 4, "cacheRead": 6, "cacheWrite": 0, "total": 22},
        "cost": 0.5,
    }


STEPS = ["prompt", "call", "result", "fail", "system", "hide", "compact", "branch", "move"]


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.lists(st.tuples(st.sampled_from(STEPS), st.integers(0, 50)), max_size=25))
def test_the_context_kept_up_equals_the_context_rebuilt(steps):
    session = Session.create("/project")
    add(session, "start")
    for step, n in steps:
        ids = [each["id"] for each in session.entries()]
        shown = [item.entry_id for item in session.context.items if item.sent]
        editable = [each for each in shown if session.entry(each)["type"] == "message"]
        match step:
            case "prompt":
                add(session, f"prompt {n}")
            case "call":
                add(session, answer(call(str(n % 2)), call(str(n % 3)), tokens=n))
            case "result":
                add(session, result(str(n % 3), f"result {n}"))
            case "fail":
                add(session, answer(call(str(n % 3)), stop="error"))
            case "system":
                session.record_prompt(f"rule {n}", [READ, BASH][: n % 3])
            case "hide" if editable:
                session.append_context_edit(editable[n % len(editable)], None if n % 2 else "new")
            case "compact":
                session.append_compaction("gist", [None, *editable][n % (len(editable) + 1)], n)
            case "branch":
                session.branch(ids[n % len(ids)])
            case "move":
                session.branch_with_summary(ids[n % len(ids)], "gist")
    rebuilt = session.clone(None)
    assert_calls_are_paired(session.context.messages)
    assert texts(session) == texts(rebuilt)
    assert session.context.tokens == rebuilt.context.tokens
    assert vars(session.context.prompt) == vars(rebuilt.context.prompt)
    assert session.damage is None
