"""What is particular to Responses, Messages and generateContent."""

import json

import pytest

from pinfold.core.messages import text_of
from pinfold.core.model import ProviderError
from pinfold.testing import call, raw, say, think
from tests.providers.support import COMPLETIONS, GOOGLE, MESSAGES, PICTURE, RESPONSES

REASONING = {"type": "reasoning", "id": "rs_1", "summary": []}
MESSAGE = {
    "type": "message",
    "id": "msg_1",
    "phase": "commentary",
    "content": [{"type": "output_text", "text": "On it."}],
}
CALL = {"type": "function_call", "id": "fc_1", "call_id": "c1", "name": "bash", "arguments": "{}"}


def done(item):
    return {"type": "response.output_item.done", "item": item}


def completed(**response):
    return {"type": "response.completed", "response": {"status": "completed"} | response}


def block(index, content, *deltas):
    return [
        {"type": "content_block_start", "index": index, "content_block": content},
        *({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": index},
    ]


def stop(reason):
    return {"type": "message_delta", "delta": {"stop_reason": reason}}


def candidate(*parts, **fields):
    return {"candidates": [{"content": {"parts": list(parts)}} | fields]}


@pytest.mark.parametrize("items_stream", [True, False])
async def test_responses_items_go_back_with_their_ids_and_phase(chat_with, items_stream):
    sealed = REASONING | {"encrypted_content": "late"}
    events = map(done, [REASONING, MESSAGE, CALL]) if items_stream else []
    chat = chat_with([raw(*events, completed(output=[sealed, MESSAGE, CALL])), "ok"], RESPONSES)
    assert text_of((await chat.ask()).content) == "On it."
    await chat.reply_to_calls("out", session_id="s-1")

    reasoning, message, asked, result = chat.sent.messages[2:]
    assert reasoning == sealed
    assert (message["id"], message["phase"]) == ("msg_1", "commentary")
    assert (asked["id"], asked["call_id"], result["call_id"]) == ("fc_1", "c1", "c1")
    assert (chat.sent.json["store"], chat.sent.json["prompt_cache_key"]) == (False, "s-1")


async def test_responses_reasoning_that_cannot_go_back_takes_the_item_ids_with_it(chat_with):
    chat = chat_with([raw(completed(output=[REASONING, MESSAGE, CALL])), "ok"], RESPONSES)
    await chat.ask()
    await chat.reply_to_calls("out")
    assert [item.get("type") for item in chat.sent.messages[2:4]] == ["message", "function_call"]
    assert not any("id" in item for item in chat.sent.messages)


async def test_responses_an_answer_as_long_as_the_limit_was_cut(chat_with):
    chat = chat_with([say("Once upon").using(output=16)], RESPONSES)
    assert (await chat.ask(max_tokens=16)).stop_reason == "length"


async def test_messages_redacted_and_unshown_thinking_go_back_as_they_came(chat_with):
    redacted = {"type": "redacted_thinking", "data": "sealed"}
    unshown = {"type": "thinking", "thinking": "", "signature": ""}
    use = {"type": "tool_use", "id": "t1", "name": "bash", "input": {"command": "ls"}}
    events = [
        *block(0, redacted),
        {"type": "ping"},
        *block(1, unshown, {"type": "signature_delta", "signature": "sig"}),
        *block(2, use),
        stop("tool_use"),
    ]
    chat = chat_with([raw(*events), "ok"], MESSAGES)
    await chat.ask()
    await chat.reply_to_calls("out")
    assert chat.sent.messages[1]["content"] == [redacted, unshown | {"signature": "sig"}, use]


@pytest.mark.parametrize(
    ("compat", "level", "max_tokens", "expected"),
    [
        ({}, "medium", None, {"type": "enabled", "budget_tokens": 8192}),
        ({}, "high", 4000, {"type": "enabled", "budget_tokens": 2976}),
        ({}, "high", 1500, {"type": "disabled"}),
        ({}, "off", None, {"type": "disabled"}),
        ({"forceAdaptiveThinking": True}, "low", 99, {"type": "adaptive", "display": "summarized"}),
    ],
)
async def test_messages_thinking_leaves_room_to_answer(
    chat_with, compat, level, max_tokens, expected
):
    chat = chat_with(["ok"], MESSAGES, reasoning=True, compat=compat)
    await chat.ask(thinking=level, max_tokens=max_tokens)
    assert chat.sent.json["thinking"] == expected


@pytest.mark.parametrize(
    ("api", "compat"), [(MESSAGES, {}), (COMPLETIONS, {"cacheControlFormat": "anthropic"})]
)
async def test_cache_marks_move_with_the_conversation(chat_with, api, compat):
    chat = chat_with(lambda request: call("bash"), api, compat=compat)
    await chat.ask()
    for _ in range(5):
        await chat.reply_to_calls("out")
    marked = ["cache_control" in json.dumps(message) for message in chat.sent.messages]
    assert marked[-4:] == [False, True, False, True]
    assert chat.sent.body.count(b"cache_control") == 3  # The third is the system prompt's.


async def test_google_signs_over_the_calls_of_other_models_only(chat_with):
    foreign = chat_with([call("bash") + call("bash")], MESSAGES, "foreign")
    await foreign.ask()
    chat = chat_with([think("Hm", "U0lH") + call("bash"), "ok"], GOOGLE, id="gemini-3-pro")
    chat.messages, chat.answer = foreign.messages, foreign.answer
    await chat.reply_to_calls("out")
    await chat.reply_to_calls(PICTURE, is_error=True)

    _, theirs, results, own, result = (message["parts"] for message in chat.sent.messages)
    signatures = [part.get("thoughtSignature") for part in theirs + own]
    assert signatures == ["skip_thought_signature_validator", None, None, "U0lH"]
    assert len(results) == 2
    response = result[0]["functionResponse"]
    assert response["id"] == own[1]["functionCall"]["id"]
    assert "error" in response["response"]
    assert response["parts"][0]["inlineData"]["data"] == PICTURE.data


async def test_google_keeps_a_late_signature_and_counts_thoughts_as_output(chat_with):
    usage = {"promptTokenCount": 9, "candidatesTokenCount": 2, "thoughtsTokenCount": 40}
    last = candidate({"text": "", "thoughtSignature": "U0lH"}, finishReason="STOP")
    chat = chat_with(
        [raw(candidate({"text": "Yes"}), last | {"usageMetadata": usage}), "."], GOOGLE
    )
    usage = (await chat.ask()).usage
    assert (usage.output, usage.reasoning) == (42, 40)
    await chat.ask()
    assert chat.sent.messages[1]["parts"] == [{"text": "Yes", "thoughtSignature": "U0lH"}]


@pytest.mark.parametrize(
    ("model_id", "level", "expected"),
    [
        ("gemini-2.5-flash", "low", {"includeThoughts": True, "thinkingBudget": 2048}),
        ("gemini-2.5-flash", "off", {"includeThoughts": False, "thinkingBudget": 0}),
        ("gemini-3.1-pro", "high", {"includeThoughts": True, "thinkingLevel": "HIGH"}),
    ],
)
async def test_google_thinking(chat_with, model_id, level, expected):
    chat = chat_with(["ok"], GOOGLE, id=model_id, reasoning=True)
    await chat.ask(thinking=level)
    assert chat.sent.json["generationConfig"]["thinkingConfig"] == expected


def failed(code):
    return {"type": "response.failed", "response": {"error": {"code": code, "message": "No."}}}


@pytest.mark.parametrize(
    ("api", "event", "kind"),
    [
        (RESPONSES, failed("context_length_exceeded"), "overflow"),
        (RESPONSES, failed("server_error"), "transient"),
        (RESPONSES, failed("invalid_prompt"), "fatal"),
        (RESPONSES, {"type": "error", "code": "insufficient_quota", "message": "Pay."}, "fatal"),
        (RESPONSES, completed(incomplete_details={"reason": "content_filter"}), "fatal"),
        (RESPONSES, done(MESSAGE), "transient"),
        (MESSAGES, {"type": "error", "error": {"type": "overloaded_error"}}, "transient"),
        (MESSAGES, stop("refusal"), "fatal"),
        (MESSAGES, stop("model_context_window_exceeded"), "overflow"),
        (MESSAGES, {"type": "message_stop"}, "transient"),
        (GOOGLE, candidate(finishReason="SAFETY"), "fatal"),
        (GOOGLE, candidate(finishReason="MALFORMED_FUNCTION_CALL"), "transient"),
        (GOOGLE, {"promptFeedback": {"blockReason": "OTHER"}}, "fatal"),
        (GOOGLE, candidate({"text": "half"}), "transient"),
    ],
)
async def test_a_stream_that_fails_after_its_200(chat_with, api, event, kind):
    with pytest.raises(ProviderError) as caught:
        await chat_with([raw(event)], api).ask()
    assert caught.value.kind == kind
