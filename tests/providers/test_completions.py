"""Chat Completions, as servers other than OpenAI's speak it."""

import json

import pytest

from pinfold.core.messages import text_of
from pinfold.core.model import ProviderError
from pinfold.testing import call, raw, think
from tests.providers.support import PICTURE, RESPONSES, delta

LS, PWD = '{"command": "ls"}', '{"command": "pwd"}'
END = (delta("tool_calls"), "[DONE]")


def piece(arguments=None, name=None, finish=None, **fields):
    function = {"name": name, "arguments": arguments}
    return delta(finish, tool_calls=[fields | {"function": function}])


def head(arguments="", **fields):
    return piece(arguments, "bash", **{"index": 0, "id": "a"} | fields)


def line(event):
    return f"data: {json.dumps(event)}".encode()


WHOLE_MESSAGE = {
    "choices": [{"message": head(LS)["choices"][0]["delta"], "finish_reason": "tool_calls"}]
}
ONE_CALL = {
    "stop as the reason": [head(LS), delta("stop"), "[DONE]"],
    "an unknown reason": [head(LS), delta("eos_token")],
    "no reason": [head(LS), "[DONE]"],
    "no done line": [head(LS, finish="tool_calls")],
    "a reason on every piece": [head(LS[:5], finish="stop"), piece(LS[5:], index=0), *END],
    "no index": [piece(LS[:5], "bash", id="a"), piece(LS[5:]), *END],
    "no id": [piece(LS, "bash", index=0), *END],
    "a numeric id": [head(LS, id=7), *END],
    "id and name in every piece": [head(LS[:5]), head(LS[5:]), head(), *END],
    "name in every piece": [head(LS[:5]), piece(LS[5:], "bash", index=0), *END],
    "empty id and name later": [head(LS[:5]), piece(LS[5:], "", index=0, id=""), *END],
    "a new id in every piece": [head(LS[:5]), piece(LS[5:], index=0, id="b"), *END],
    "a new index in every piece": [head(LS[:5]), piece(LS[5:], index=1), *END],
    "the name last": [piece(LS, index=0, id="a"), piece("", "bash", index=0), *END],
    "the name in pieces": [piece("", "ba", index=0, id="a"), piece(LS, "sh", index=0), *END],
    "arguments as an object": [head(json.loads(LS)), *END],
    "arguments encoded twice": [head(json.dumps(LS)), *END],
    "an empty object first": [head("{}"), piece(LS[:5], index=0), piece(LS[5:], index=0), *END],
    "an empty object last": [head(LS), piece("{}", index=0), *END],
    "all again at the end": [head(LS[:5]), piece(LS[5:], index=0), head(LS), *END],
    "all so far in every piece": [head(LS[:5]), head(LS[:9]), head(LS), *END],
    "the old function_call": [delta(function_call={"name": "bash", "arguments": LS}), *END],
    "null fields": [{"choices": []}, {"choices": None}, delta(tool_calls=None), head(LS), *END],
    "a message in place of a delta": [WHOLE_MESSAGE],
    "no stream at all": [json.dumps(WHOLE_MESSAGE, indent=2).encode()],
    "CRLF, a BOM and comments": [b"\xef\xbb\xbf" + line(head(LS)) + b"\r\n\r\n: hi\r\n\r\n", *END],
    "no blank lines, no last newline": [line(head(LS)) + b"\n", line(END[0])],
    "no space after data": [line(head(LS)).replace(b" ", b"", 1) + b"\n\n", *END],
    "an event over several lines": [line(head(LS)).replace(b"[{", b"[\ndata: {") + b"\n\n", *END],
    "a heartbeat as data": ["ping", head(LS), *END],
}  # fmt: skip
TWO_CALLS = {
    "interleaved": [
        head(LS[:5]), head(PWD[:5], index=1, id="b"),
        piece(LS[5:], index=0), piece(PWD[5:], index=1),
    ],
    "one index": [head(LS), head(PWD, id="b")],
    "one id": [head(LS[:5]), head(PWD, index=1), piece(LS[5:], index=0, id="a")],
    "one index and one id": [head(LS), head(PWD)],
    "no index": [piece(LS, "bash", id="a"), piece(PWD, "bash", id="b")],
    "neither index nor id": [piece(LS, "bash"), piece(PWD, "bash")],
    "neither, in pieces": [piece("", "bash"), piece(LS), piece("", "bash"), piece(PWD)],
}  # fmt: skip


@pytest.mark.parametrize("bend", ONE_CALL)
async def test_a_complete_call_runs_however_it_is_sent(chat_with, bend):
    answer = await chat_with([raw(*ONE_CALL[bend])]).ask()
    (only,) = answer.tool_calls
    assert (only.name, only.arguments, only.malformed) == ("bash", {"command": "ls"}, None)
    assert only.id
    assert answer.stop_reason == "toolUse"


@pytest.mark.parametrize("bend", TWO_CALLS)
async def test_two_calls_stay_two(chat_with, bend):
    first, second = (await chat_with([raw(*TWO_CALLS[bend], *END)]).ask()).tool_calls
    assert (first.arguments, second.arguments) == ({"command": "ls"}, {"command": "pwd"})
    assert first.id != second.id


@pytest.mark.parametrize(
    "events",
    [
        [],
        ["[DONE]"],
        [delta(content="half")],
        [head(LS)],
        [head(LS[:5]), "[DONE]"],
        [head(), "[DONE]"],
        [delta(reasoning="hm"), "[DONE]"],
        [delta(content="half"), line(delta("stop"))[:-5]],
        [delta(content="a"), '{"choices": [{"del', delta("stop", content="c")],
        [delta(content="half"), {"error": {"message": "upstream died", "code": 502}}, "[DONE]"],
        [delta(content="half"), delta("error"), "[DONE]"],
    ],
)
async def test_a_stream_that_ends_tidily_but_early_is_retried(chat_with, events):
    with pytest.raises(ProviderError) as caught:
        await chat_with([raw(*events)]).ask()
    assert caught.value.kind == "transient"


async def test_a_server_known_to_give_no_finish_reason_needs_none(chat_with):
    chat = chat_with([raw(delta(content="all"))], compat={"supportsFinishReason": False})
    assert (await chat.ask()).stop_reason == "stop"


@pytest.mark.parametrize("ending", ["cut", "stalled"])
async def test_a_finished_answer_stands_whatever_the_connection_then_does(chat_with, ending):
    reply = getattr(raw(delta("stop", content="all"), "[DONE]"), ending)()
    assert text_of((await chat_with([reply]).ask()).content) == "all"


@pytest.mark.parametrize(
    ("events", "words"),
    [
        ([b"<html>Sign in</html>"], "no event stream.*Sign in"),
        ([{"choices": "many"}], "not openai-completions"),
        ([delta("content_filter", content="x")], "filter"),
    ],
)
async def test_what_no_retry_would_cure_is_fatal(chat_with, events, words):
    with pytest.raises(ProviderError, match=words) as caught:
        await chat_with([raw(*events)]).ask()
    assert caught.value.kind == "fatal"


@pytest.mark.parametrize("arguments", ['{"command": "ls', "[1]", "ls", "[" * 100_000], ids=len)
async def test_unreadable_arguments_fail_the_call_not_the_answer(chat_with, arguments):
    chat = chat_with([call("bash", arguments), "sorry"])
    assert "Send the call again" in (await chat.ask()).tool_calls[0].malformed
    await chat.reply_to_calls("failed")
    assert chat.sent.messages[-2]["tool_calls"][0]["function"]["arguments"] == "{}"


async def test_raw_newlines_and_endless_numbers_in_arguments_leave_valid_json(chat_with):
    answer = await chat_with([call("bash", '{"command": "a\nb", "n": NaN, "m": 1e999}')]).ask()
    assert answer.tool_calls[0].arguments == {"command": "a\nb", "n": "NaN", "m": "1e999"}


async def test_thinking_between_pieces_of_text_does_not_split_the_text(chat_with):
    events = [
        delta(content="Hel"),
        delta(reasoning="a"),
        delta("stop", reasoning="b", content="lo"),
    ]
    text, thought = (await chat_with([raw(*events)]).ask()).content
    assert (text.text, thought.thinking) == ("Hello", "ab")


async def test_a_character_split_between_events_is_mended(chat_with):
    reply = raw(delta(content="\ud83c"), delta("stop", content="\udf0d \ud800"))
    assert text_of((await chat_with([reply]).ask()).content) == "🌍 \ufffd"


@pytest.mark.parametrize("field", ["reasoning_content", "reasoning", "reasoning_text"])
async def test_reasoning_goes_back_in_the_field_that_it_came_in(chat_with, field):
    chat = chat_with([raw(delta(**{field: "Pl"}), delta(**{field: "an"}), head(LS), *END), "ok"])
    await chat.ask()
    await chat.reply_to_calls("out")
    assert chat.sent.messages[-2][field] == "Plan"


async def test_signed_reasoning_goes_back_whole(chat_with):
    text = {"type": "reasoning.text", "index": 0}
    sealed = {"type": "reasoning.encrypted", "data": "xyz"}
    google = {"google": {"thought_signature": "U0lH"}}
    events = [
        delta(reasoning="Pl", reasoning_details=[text | {"text": "Pl"}]),
        delta(reasoning="an", reasoning_details=[text | {"text": "an"}]),
        delta(reasoning_details=[text | {"signature": "sig"}]),
        head(LS, extra_content=google),
        delta(reasoning_details=[sealed]),
    ]
    chat = chat_with([raw(*events, *END), "ok"])
    await chat.ask()
    await chat.reply_to_calls("out")
    sent = chat.sent.messages[-2]
    assert sent["reasoning_details"] == [text | {"text": "Plan", "signature": "sig"}, sealed]
    assert sent["tool_calls"][0]["extra_content"] == google


async def test_content_in_parts_and_the_servers_own_bill(chat_with):
    parts = [{"type": "thinking", "thinking": [{"text": "Hm"}]}, {"type": "text", "text": "Yes"}]
    usage = {"prompt_tokens": 10, "prompt_cache_hit_tokens": 6, "completion_tokens": 2, "cost": 0.5}
    answer = await chat_with([raw(delta("stop", content=parts) | {"usage": usage})]).ask()
    assert (answer.content[0].thinking, answer.content[1].text) == ("Hm", "Yes")
    assert (answer.usage.input, answer.usage.cache_read, answer.usage.cost.total) == (4, 6, 0.5)


EFFORT = {"reasoning_effort": "low"}
TEMPLATE = {"on": {"$var": "thinking.enabled"}, "how": {"$var": "thinking.effort"}, "fixed": 1}


@pytest.mark.parametrize(
    ("compat", "when_low", "when_off"),
    [
        ({}, EFFORT, {}),
        ({"supportsReasoningEffort": False}, {}, {}),
        ({"thinkingFormat": "openrouter"},
         {"reasoning": {"effort": "low"}}, {"reasoning": {"effort": "none"}}),
        ({"thinkingFormat": "deepseek"},
         EFFORT | {"thinking": {"type": "enabled"}}, {"thinking": {"type": "disabled"}}),
        ({"thinkingFormat": "together"},
         EFFORT | {"reasoning": {"enabled": True}}, {"reasoning": {"enabled": False}}),
        ({"thinkingFormat": "qwen", "thinkingTokenBudgetField": "thinking_budget"},
         EFFORT | {"enable_thinking": True, "thinking_budget": 2048}, {"enable_thinking": False}),
        ({"thinkingFormat": "chat-template", "chatTemplateKwargs": TEMPLATE},
         {"chat_template_kwargs": {"on": True, "how": "low", "fixed": 1}},
         {"chat_template_kwargs": {"on": False, "fixed": 1}}),
        ({"thinkingFormat": "string-thinking"}, {"thinking": "low"}, {"thinking": "none"}),
    ],
)  # fmt: skip
async def test_thinking_formats(chat_with, compat, when_low, when_off):
    chat = chat_with(["a", "b"], reasoning=True, compat=compat)
    usual = {"model", "stream", "stream_options", "max_completion_tokens", "messages", "tools"}
    for level, expected in (("low", when_low), ("off", when_off)):
        await chat.ask(thinking=level)
        assert {key: chat.sent.json[key] for key in chat.sent.json.keys() - usual} == expected


async def test_levels_are_clamped_and_mapped_and_pick_their_sampling(chat_with):
    chat = chat_with(
        ["a"],
        reasoning=True,
        thinkingLevelMap={"high": "HARD"},
        samplingParams={"temperature": 1, "top_p": 0.9},
        samplingParamsByThinkingLevel={"high": {"temperature": 0.5}},
    )
    await chat.ask(thinking="max")
    sent = chat.sent.json
    assert (sent["reasoning_effort"], sent["temperature"], sent["top_p"]) == ("HARD", 0.5, 0.9)


async def test_a_strict_server_gets_what_its_compat_asks_for(chat_with):
    foreign = chat_with([call("bash")], RESPONSES, "foreign")
    await foreign.ask()
    requires = "ShortToolCallIds ToolResultName AssistantAfterToolResult NonNullAssistantContent"
    compat = {f"requires{what}": True for what in requires.split()}
    compat |= {"requiresReasoningContentOnAssistantMessages": True, "maxTokensField": "max_tokens"}
    chat = chat_with([call("bash"), "ok"], reasoning=True, compat=compat)
    chat.messages, chat.answer = foreign.messages, foreign.answer
    await chat.reply_to_calls(PICTURE)
    await chat.ask("never mind", max_tokens=50)

    roles = [message["role"][0] for message in chat.sent.messages]
    assert "".join(roles) == "suatauatau"
    asked, result = chat.sent.messages[2:4]
    assert (asked["content"], asked["reasoning_content"], result["name"]) == ("", "", "bash")
    assert result["tool_call_id"] == asked["tool_calls"][0]["id"]
    assert len(result["tool_call_id"]) == 9
    assert chat.sent.json["max_tokens"] == 50


async def test_thinking_as_text(chat_with):
    chat = chat_with([think("Hm") + call("bash"), "ok"], compat={"requiresThinkingAsText": True})
    await chat.ask()
    await chat.reply_to_calls("out")
    assert chat.sent.messages[-2]["content"].startswith("<thinking>\nHm\n</thinking>")
    assert "reasoning_content" not in chat.sent.messages[-2]
