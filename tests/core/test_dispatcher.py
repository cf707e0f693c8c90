import asyncio
import json

import pytest

from pinfold.core import dispatcher as module
from pinfold.core.dispatcher import Dispatcher, shortened
from pinfold.core.messages import ToolCall, text_of
from pinfold.core.tool import Arguments, Tool, ToolError, ToolResult


class Words(Arguments):
    text: str = ""


class Function(Tool):
    description = ""
    accepts = Words

    def __init__(self, name, function, **traits):
        self.name, self.run = name, function
        vars(self).update(traits)


async def echo(arguments, context):
    return ToolResult.of(arguments.text)


def calls_of(*names):
    return [
        ToolCall(id=str(n), name=name, arguments={"text": str(n)}) for n, name in enumerate(names)
    ]


async def answers(dispatcher, calls):
    messages = []
    await dispatcher.answer(calls, messages.append)
    return messages


def hanging(started):
    async def run(arguments, context):
        context.report(ToolResult.of("secret so far", {"step": 1}))
        started.set()
        await asyncio.Event().wait()

    return run


async def test_reads_overlap_and_all_else_keeps_its_order():
    log = []

    async def logged(arguments, context):
        log.append(f"+{arguments.text}")
        for _ in range(10 - 2 * int(arguments.text)):
            await asyncio.sleep(0)
        log.append(f"-{arguments.text}")
        return ToolResult.of(arguments.text)

    dispatcher = Dispatcher([Function("r", logged, read_only=True), Function("w", logged)])
    messages = await answers(dispatcher, calls_of(*"rrwwr"))
    assert " ".join(log) == "+0 +1 -1 -0 +2 -2 +3 -3 +4 -4"
    assert [(m.tool_call_id, text_of(m.content)) for m in messages] == [(n, n) for n in "01234"]


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (ToolError("Do this."), "Do this."),
        (FileNotFoundError(2, "No such file", "a\udce9"), "No such file: a�"),
        (OSError("Lost."), "Lost."),
        (TimeoutError(), "TimeoutError"),
        (KeyError("k"), "KeyError: 'k'"),
    ],
)
async def test_a_failure_is_a_result(error, message):
    async def failing(arguments, context):
        raise error

    result = await Dispatcher([Function("f", failing)]).call("f", None)
    assert (result.is_error, text_of(result.content)) == (True, message)


async def test_bad_calls_are_answered_and_not_run():
    dispatcher = Dispatcher([Function("echo", echo)])
    messages = await answers(
        dispatcher,
        [
            ToolCall(id="1", name="ekko"),
            ToolCall(id="2", name="echo", malformed="Cut short."),
            ToolCall(id="3", name="echo", arguments={"text": 1}),
        ],
    )
    unknown, malformed, invalid = (text_of(m.content) for m in messages if m.is_error)
    assert unknown.endswith("The tools: echo.") and malformed == "Cut short." and "text:" in invalid
    assert "one object" in text_of((await dispatcher.call("echo", "hi")).content)


async def test_events_frame_each_call_and_a_late_report_is_dropped():
    events, contexts = [], []

    async def outer(arguments, context):
        contexts.append(context)
        context.report(ToolResult.of("half"))
        return await context.call("echo", {"text": "hi"})

    dispatcher = Dispatcher([Function("outer", outer), Function("echo", echo)], events.append)
    await dispatcher.call("outer", {}, call_id="c")
    contexts[0].report(ToolResult.of("late"))
    steps = [(e.type.rpartition("_")[2], e.tool_call_id, e.parent_tool_call_id) for e in events]
    assert steps == [
        ("start", "c", None),
        ("update", "c", None),
        ("start", "c/1", "c"),
        ("end", "c/1", "c"),
        ("end", "c", None),
    ]
    assert events[-1].to_json()["result"] == {"content": [{"type": "text", "text": "hi"}]}


async def test_call_hooks_rewrite_and_block():
    async def hook(call):
        match call.arguments["text"]:
            case "0":
                call.arguments["text"] = "rewritten"
            case "1":
                return "not that"
            case "2":
                raise RuntimeError("a broken hook")
            case "3":
                call.arguments["text"] = 3
        return None

    dispatcher = Dispatcher([Function("echo", echo)])
    dispatcher.call_hooks.append(hook)
    calls = calls_of(*["echo"] * 4)
    messages = await answers(dispatcher, calls)
    texts = [text_of(message.content) for message in messages]
    assert texts[:3] == ["rewritten", "Blocked: not that", "RuntimeError: a broken hook"]
    assert texts[3].startswith("Invalid arguments")
    assert [message.is_error for message in messages] == [False, True, True, True]
    assert calls[0].arguments == {"text": "0"}


async def test_result_hooks_chain_and_a_broken_one_withholds_the_result():
    async def louder(call, result):
        return ToolResult.of(text_of(result.content) + "!")

    async def broken(call, result):
        raise RuntimeError("broken")

    dispatcher = Dispatcher([Function("echo", echo)])
    dispatcher.result_hooks += [louder, louder]
    assert text_of((await dispatcher.call("echo", {"text": "a"})).content) == "a!!"
    dispatcher.result_hooks.append(broken)
    assert text_of((await dispatcher.call("echo", {"text": "a"})).content) == "RuntimeError: broken"


@pytest.mark.parametrize("read_only", [False, True])
async def test_a_cancelled_message_still_has_a_result_for_each_call(read_only):
    started, messages = asyncio.Event(), []
    dispatcher = Dispatcher(
        [
            Function("echo", echo, read_only=read_only),
            Function("hang", hanging(started), read_only=read_only),
            Function("later", echo),
        ]
    )
    task = asyncio.create_task(
        dispatcher.answer(calls_of("echo", "hang", "later"), messages.append)
    )
    await started.wait()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert [(text_of(m.content), m.is_error, m.details) for m in messages] == [
        ("0", False, None),
        ("secret so far\nAborted.", True, {"step": 1}),
        ("Aborted before this call ran.", True, None),
    ]


@pytest.mark.parametrize(("delay", "text"), [(0, "*** so far\nAborted."), (60, "Aborted.")])
async def test_aborted_output_goes_out_only_through_the_hooks(delay, text, monkeypatch):
    async def redact(call, result):
        if delay:
            await asyncio.sleep(delay)
        return ToolResult.of(text_of(result.content).replace("secret", "***"))

    monkeypatch.setattr(module, "ABORT_HOOK_SECONDS", 0.01)
    abort = asyncio.Event()
    dispatcher = Dispatcher([Function("hang", hanging(abort))])
    dispatcher.result_hooks.append(redact)
    result = await dispatcher.call("hang", {}, abort=abort)
    assert (text_of(result.content), result.is_error) == (text, True)


async def test_an_abort_that_never_comes_leaves_no_task():
    before = asyncio.all_tasks()
    result = await Dispatcher([Function("echo", echo)]).call("echo", {}, abort=asyncio.Event())
    assert not result.is_error and asyncio.all_tasks() == before


async def test_only_the_model_is_spared_unprintable_text():
    async def outer(arguments, context):
        assert not context.from_script and list(context.tools) == ["echo"]
        assert (await context.call("outer", {})).is_error
        inner = await context.call("echo", {"text": "\0\udce9"})
        assert text_of(inner.content) == "\0\udce9"
        return inner

    dispatcher = Dispatcher([Function("outer", outer, scriptable=False), Function("echo", echo)])
    assert text_of((await dispatcher.call("outer", {})).content) == "␀�"


async def test_a_record_with_an_unfinished_call_is_not_complete():
    async def outer(arguments, context):
        started = asyncio.Event()
        dispatcher.tools["hang"] = Function("hang", hanging(started))
        abandoned = asyncio.create_task(context.call("hang", {}))
        await started.wait()
        abandoned.cancel()
        await asyncio.wait([abandoned])
        await context.call("missing", {})
        return ToolResult()

    dispatcher = Dispatcher([Function("outer", outer)])
    [message] = await answers(dispatcher, calls_of("outer"))
    assert [record["status"] for record in message.nested_calls["calls"]] == ["unfinished", "error"]
    assert not message.nested_calls["complete"]


@pytest.mark.parametrize("count", [256, 257])
async def test_nested_calls_are_recorded_up_to_a_cap(count):
    async def outer(arguments, context):
        for _ in range(count):
            await context.call("echo", {"text": "x" * 10_000})
        return ToolResult()

    dispatcher = Dispatcher([Function("outer", outer), Function("echo", echo)])
    [message] = await answers(dispatcher, calls_of("outer"))
    records = message.nested_calls["calls"]
    assert len(records) == 256 and message.nested_calls["complete"] == (count == 256)
    assert {record["status"] for record in records} == {"ok"}
    assert records[2]["arguments"]["text"].endswith("x… (10000 characters)")


async def test_a_blocked_change_lets_no_later_one_overtake_an_earlier():
    ran = []

    async def change(arguments, context):
        ran.append(arguments.text)
        return ToolResult()

    async def hook(call):
        if call.arguments.get("text") == "slow":
            await asyncio.sleep(0.02)
        return "no" if call.arguments.get("text") == "blocked" else None

    async def outer(arguments, context):
        texts = ("slow", "blocked", "quick")
        await asyncio.gather(*(context.call("change", {"text": text}) for text in texts))
        return ToolResult()

    dispatcher = Dispatcher([Function("outer", outer), Function("change", change)])
    dispatcher.call_hooks.append(hook)
    await dispatcher.call("outer", {})
    assert ran == ["slow", "quick"]


def test_a_record_of_any_value_is_small():
    deep = []
    for _ in range(5000):
        deep = [deep]
    for value in (
        deep,
        list(range(10_000)),
        dict.fromkeys(map(str, range(10_000))),
        {"k" * 9999: 1},
    ):
        assert len(json.dumps(shortened(value))) < 1000
    assert shortened({"edits": [{"oldText": "a"}]}) == {"edits": [{"oldText": "a"}]}
