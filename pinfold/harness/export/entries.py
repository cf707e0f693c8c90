"""Each kind of entry as HTML."""

import json

from pinfold.core.messages import (
    AssistantMessage,
    Json,
    Text,
    Thinking,
    ToolCall,
    ToolResultMessage,
    UserMessage,
    text_of,
)
from pinfold.core.session import (
    BashExecution,
    BranchSummary,
    CompactionSummary,
    CustomMessage,
    Message,
    SystemMessage,
)
from pinfold.core.session.tree import DAMAGED
from pinfold.harness.export.markup import (
    blocks,
    code,
    diff,
    escape,
    fold,
    markdown,
    plain,
    shortened,
)

_HEADLINE_ARGUMENTS = ("command", "pattern", "path", "code")
_LINKS = ("type", "id", "parentId", "timestamp")


def show_message(message: Message, entry: Json) -> str:
    """An answer's calls are not in it: `show_call` puts each beside its result."""
    match message:
        case UserMessage():
            return _card("user", "You", entry, blocks(message.content))
        case AssistantMessage():
            return _answer(message, entry)
        case ToolResultMessage():
            return show_call(ToolCall(id="", name=message.tool_name), message)
        case BashExecution():
            return _command(message)
        case CustomMessage():
            title = _title(message.custom_type or "Extension", "")
            return fold("aside", title, blocks(message.content), is_open=message.display)
        case CompactionSummary():
            title = _title("Compacted", f"from {message.tokens_before:,} tokens")
            return fold("summary", title, _summary(message.summary))
        case BranchSummary():
            title = _title("Summary of the branch that was left", "")
            return fold("summary", title, _summary(message.summary))
        case SystemMessage():
            return _system(message)


def show_call(call: ToolCall, result: ToolResultMessage | None) -> str:
    arguments = call.arguments
    headline = next((arguments[key] for key in _HEADLINE_ARGUMENTS if key in arguments), "")
    title = _title(call.name, str(headline))
    if result is None:
        return fold("tool", title + _status("no result"), _arguments(arguments))
    details = result.details if isinstance(result.details, dict) else {}
    change = details.get("diff")
    if isinstance(change, str) and change:
        arguments = {key: value for key, value in arguments.items() if key != "edits"}
    body = _arguments(arguments) + _nested_calls(result.nested_calls)
    body += diff(change) if isinstance(change, str) and change else ""
    body += f'<div class="output">{blocks(result.content, as_code=True)}</div>'
    if result.is_error:
        title += _status("failed")
    has_image = any(not isinstance(block, Text) for block in result.content)
    return fold("tool", title, body, is_open=bool(change) or has_image or result.is_error)


def show_other(entry: Json) -> str:
    """An entry that holds no message."""
    match entry["type"]:
        case "model_change":
            return _note(f"Model: {entry.get('provider')}/{entry.get('modelId')}")
        case "thinking_level_change":
            return _note(f"Thinking: {entry.get('thinkingLevel')}")
        case "session_info":
            return _note(f"Named: {entry.get('name')}")
        case "label" | "usage":
            return ""
        case "custom" if entry.get("customType") == DAMAGED:
            return _note("An entry here is damaged")
    fields = {key: value for key, value in entry.items() if key not in _LINKS}
    return fold("aside", _title(str(fields.pop("customType", entry["type"])), ""), _json(fields))


def _answer(answer: AssistantMessage, entry: Json) -> str:
    body = ""
    for block in answer.content:
        if isinstance(block, Text):
            body += markdown(block.text)
        elif isinstance(block, Thinking):
            thought = "(withheld by the provider)" if block.redacted else block.thinking
            body += fold("thinking", _title("Thinking", thought), plain(thought))
    if answer.stop_reason in ("error", "aborted", "length"):
        reason = answer.error_message or f"Stopped early: {answer.stop_reason}"
        body += f'<div class="failure">{plain(reason)}</div>'
    return _card("assistant", answer.model or "Model", entry, body) if body else ""


def _command(run: BashExecution) -> str:
    title = _title("You ran", run.command)
    if run.cancelled or run.exit_code:
        title += _status("cancelled" if run.cancelled else f"exit {run.exit_code}")
    output = f'<div class="output">{code(run.output)}</div>'
    return fold("tool", title, code(run.command) + output, is_open=True)


def _system(change: SystemMessage) -> str:
    sections = filter(None, [text_of(change.content), *(change.sections or {}).values()])
    body = code("\n\n".join(sections))
    for tool in change.tools_added or ():
        title = _title(str(tool.get("name")), str(tool.get("description", "")))
        body += fold("aside", title, _json(tool))
    names = ", ".join(str(tool.get("name")) for tool in change.tools_added or ())
    return fold("aside", _title("System prompt", names), body)


def _summary(summary: str) -> str:
    # The file lists that end a summary have a path on each line, which Markdown would run together.
    for tag in ("\n\n<read-files>\n", "\n\n<modified-files>\n"):
        prose, found, lists = summary.partition(tag)
        if found:
            return markdown(prose) + code(found.lstrip() + lists)
    return markdown(summary)


def _arguments(arguments: Json) -> str:
    rows = "".join(
        f"<dt>{escape(name)}</dt><dd>{code(value) if isinstance(value, str) else _json(value)}</dd>"
        for name, value in arguments.items()
    )
    return f"<dl>{rows}</dl>" if rows else ""


def _nested_calls(nested: Json | None) -> str:
    calls = (nested or {}).get("calls")
    if not isinstance(calls, list):
        return ""
    lines = [
        f"{call.get('status')!s:6} {call.get('name')} "
        + shortened(json.dumps(call.get("arguments", {}), ensure_ascii=False), 200)
        for call in calls
        if isinstance(call, dict)
    ]
    return _arguments({"calls": "\n".join(lines)})


def _json(value: object) -> str:
    return code(json.dumps(value, indent=2, ensure_ascii=False))


def _card(kind: str, who: str, entry: Json, body: str) -> str:
    time = f"<time>{escape(entry.get('timestamp', ''))}</time>"
    return f'<div class="{kind}"><div class="who"><b>{escape(who)}</b>{time}</div>{body}</div>'


def _title(name: str, gist: str) -> str:
    return f'<b>{escape(name)}</b><span class="gist">{escape(shortened(gist))}</span>'


def _status(text: str) -> str:
    return f'<span class="status">{escape(text)}</span>'


def _note(text: str) -> str:
    return f'<p class="note">{escape(text)}</p>'
