"""What holds for all four wire formats."""

import asyncio

import pytest

from pinfold.core.messages import AssistantMessage, Text, Thinking, ToolCall, text_of
from pinfold.core.model import ProviderError
from pinfold.testing import call, fail, overflow, say, think
from tests.providers.support import APIS, GOOGLE, PICTURE, result_of

PRICES = {"input": 2, "output": 10, "cacheRead": 0.5, "cacheWrite": 4}


async def test_an_answer_streams_in_order_and_its_deltas_add_up(chat_with, api):
    reply = think("Look first.") + say("Héllo 🌍") + call("bash", command="ls") + call("bash")
    chat = chat_with([reply.in_pieces(3)], api, reasoning=True)
    answer = await chat.ask()

    thought, text, first, second = answer.content
    assert (thought.thinking, text.text) == ("Look first.", "Héllo 🌍")
    assert (first.arguments, second.arguments) == ({"command": "ls"}, {})
    assert first.id != second.id
    assert answer.stop_reason == "toolUse"
    assert answer.response_id
    for index, kind in enumerate(["thinking", "text", "toolcall", "toolcall"]):
        steps = [change["type"] for change in chat.changes if change["contentIndex"] == index]
        assert (steps[0], steps[-1]) == (f"{kind}_start", f"{kind}_end")
        assert set(steps[1:-1]) <= {f"{kind}_delta"}
    pieces = [change["delta"] for change in chat.changes if change["type"] == "text_delta"]
    assert pieces == ["Hél", "lo ", "🌍"]


async def test_the_server_gets_the_prompt_the_tools_and_the_results(chat_with, api):
    chat = chat_with([call("bash") + call("bash"), "done"], api)
    await chat.ask("list files")
    answer = await chat.reply_to_calls("a.txt")

    assert (text_of(answer.content), answer.stop_reason) == ("done", "stop")
    assert chat.sent.system == "Be brief."
    assert chat.sent.prompts == ["list files"]
    assert chat.sent.tool_names == ["bash"]
    assert chat.sent.tool_results == ["a.txt", "a.txt"]
    assert "scripted-key" in str(chat.sent.headers)
    assert chat.server.connection_count == 1


async def test_usage_is_priced(chat_with, api):
    chat = chat_with([say("x").using(input=1000, output=100, cache_read=4000)], api, cost=PRICES)
    usage = (await chat.ask()).usage
    assert (usage.input, usage.output, usage.cache_read) == (1000, 100, 4000)
    assert usage.total_tokens == 5100
    assert usage.cost.total == pytest.approx(0.002 + 0.001 + 0.002)


@pytest.mark.parametrize("api", [api for api in APIS if api != GOOGLE])
async def test_a_price_tier_covers_the_whole_request_and_counts_cached_input(chat_with, api):
    cost = PRICES | {"tiers": [PRICES | {"inputTokensAbove": 1000, "input": 20}]}
    replies = [say("x").using(input=500, cache_write=written) for written in (500, 501)]
    chat = chat_with(replies, api, cost=cost)
    below, above = (await chat.ask()).usage.cost, (await chat.ask()).usage.cost
    assert (below.input, below.cache_write) == pytest.approx((0.001, 0.002))
    assert above.input == pytest.approx(0.01)


@pytest.mark.parametrize("reply", [say("half an ans"), call("bash", command="rm -r build")])
async def test_a_cut_stream_is_never_an_answer(chat_with, api, reply):
    chat = chat_with([reply.cut(), "whole"], api)
    with pytest.raises(ProviderError) as caught:
        await chat.ask()
    assert caught.value.kind == "transient"
    assert chat.answer.stop_reason == "pending"
    assert chat.answer.content
    assert text_of((await chat.ask(None)).content) == "whole"


async def test_a_silent_stream_times_out(chat_with, api):
    chat = chat_with([say("so far").stalled()], api, idle_timeout=0.1)
    with pytest.raises(ProviderError, match="sent nothing for") as caught:
        await chat.ask()
    assert caught.value.kind == "transient"


async def test_cancelling_keeps_what_had_arrived(chat_with, api):
    chat = chat_with([say("so far").stalled(), "next"], api)
    asking = asyncio.create_task(chat.ask())
    while not any(change["type"] == "text_delta" for change in chat.changes):
        await asyncio.sleep(0.005)
    asking.cancel()
    with pytest.raises(asyncio.CancelledError):
        await asking
    assert text_of(chat.answer.content) == "so far"
    assert text_of((await chat.ask(None)).content) == "next"


async def test_calls_in_an_answer_that_hit_the_limit_are_not_to_be_run(chat_with, api):
    answer = await chat_with([call("bash", command="rm -r").ending("length")], api).ask()
    assert answer.stop_reason == "length"
    assert "output limit" in answer.tool_calls[0].malformed


async def test_an_output_budget_spent_on_thinking_is_a_length_stop(chat_with, api):
    answer = await chat_with([think("and so").ending("length")], api, reasoning=True).ask()
    assert (answer.stop_reason, text_of(answer.content)) == ("length", "")


@pytest.mark.parametrize(
    ("reply", "kind", "wait"),
    [
        (overflow(), "overflow", None),
        (fail(429, "slow down", {"Retry-After": "7"}), "transient", 7),
        (fail(503), "transient", None),
        (fail(400), "fatal", None),
    ],
)
async def test_http_errors_say_what_may_help(chat_with, api, reply, kind, wait):
    with pytest.raises(ProviderError, match=f"HTTP {reply.status}: .*{reply.error}") as caught:
        await chat_with([reply], api).ask()
    assert (caught.value.kind, caught.value.retry_after) == (kind, wait)


async def test_a_key_that_the_server_echoes_is_kept_out_of_the_error(chat_with, api):
    with pytest.raises(ProviderError) as caught:
        await chat_with([fail(401, "Bad key: scripted-key.\x1b[2J")], api).ask()
    assert "Bad key: [redacted]." in str(caught.value)
    assert "\x1b" not in str(caught.value)


async def test_lone_surrogates_go_out_as_valid_text(chat_with, api):
    chat = chat_with([call("bash"), "ok"], api)
    await chat.ask("a\ud800b", system="c\udfffd")
    await chat.reply_to_calls("caf\udce9")
    assert chat.server.requests[0].system == "c?d"
    assert (chat.sent.prompts, chat.sent.tool_results) == (["a?b"], ["caf?"])


@pytest.mark.parametrize(("sees", "copies"), [(["text", "image"], 2), (["text"], 0)])
async def test_images_reach_only_a_model_that_sees(chat_with, api, sees, copies):
    chat = chat_with([call("bash"), "ok"], api, input=sees)
    await chat.ask([Text(text="this"), PICTURE])
    await chat.reply_to_calls(PICTURE)
    assert chat.sent.body.count(PICTURE.data.encode()) == copies
    assert chat.sent.body.count(b"reads text only") == 2 - copies


async def test_signed_thinking_goes_back_after_a_resume(chat_with, api):
    chat = chat_with([think("Plan.", "U0lH") + call("bash")], api, reasoning=True)
    saved = (await chat.ask(thinking="high")).to_json()

    resumed = chat_with(["ok"], api, reasoning=True)
    resumed.answer = AssistantMessage.model_validate(saved)
    resumed.messages = [chat.messages[0], resumed.answer]
    await resumed.reply_to_calls("out", thinking="high")
    expected = b'"reasoning_content":"Plan."' if api == APIS[0] else b'"U0lH"'
    assert expected in resumed.sent.body


@pytest.mark.parametrize("earlier_api", APIS)
async def test_another_provider_takes_over_without_the_signatures(chat_with, earlier_api, api):
    reply = think("Plan.", "U0lH") + say("Running.") + call("bash") + call("bash")
    earlier = chat_with([reply], earlier_api, "earlier", reasoning=True)
    await earlier.ask(thinking="high")

    later = chat_with(["ok"], api, reasoning=True)
    later.messages, later.answer = earlier.messages, earlier.answer
    await later.reply_to_calls("out", thinking="high")
    body = later.sent.body.decode()
    assert later.sent.tool_results == ["out", "out"]
    assert "Plan." in body
    assert not any(mark in body for mark in ("U0lH", "|", "reasoning_content", "rs_1", "fc_1"))


async def test_reasoning_that_the_server_disowns_is_dropped_once_and_for_all(chat_with, api):
    refusal = fail(400, "messages.1.content.0: Invalid `signature` in `thinking` block")
    script = [
        think("Old.", "T0xE") + call("bash"),
        refusal,
        think("New.", "TkVX") + call("bash"),
        ".",
    ]
    chat = chat_with(script, api, reasoning=True)
    await chat.ask(thinking="high")
    chat.answer.timestamp -= 1000
    await chat.reply_to_calls("out", thinking="high")
    await chat.reply_to_calls("out", thinking="high")
    old, new = (b"T0xE", b"TkVX")
    if api == APIS[0]:
        old, new = b'"reasoning_content":"Old."', b'"reasoning_content":"New."'
    assert [old in request.body for request in chat.server.requests] == [False, True, False, False]
    assert new in chat.sent.body


async def test_a_damaged_history_still_pairs_every_call_with_a_result(chat_with, api):
    def answer(*content, stop="toolUse"):
        return AssistantMessage(api="x", provider="x", model="x", content=content, stop_reason=stop)

    one, two, lost = (ToolCall(id=name, name="bash") for name in ("one", "two", "lost"))
    chat = chat_with(["ok"], api)
    chat.messages = [
        answer(Text(text="never finished"), lost, stop="aborted"),
        answer(Thinking(thinking="", thinking_signature="x", redacted=True), stop="stop"),
        answer(Text(text=" "), one, two),
        result_of(two, ""),
        result_of(lost, "stray"),
    ]
    await chat.ask("go on")
    interrupted, empty = chat.sent.tool_results
    assert "interrupted" in interrupted
    assert empty == "(no output)"
    assert chat.sent.prompts == ["Result of an earlier bash call:\nstray", "go on"]
    assert b"never finished" not in chat.sent.body
