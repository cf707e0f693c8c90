"""How a tool's call looks. Its arguments and details come from a model or a file: any shape."""

import json
import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pinfold.cli.tui.parts import output
from pinfold.cli.tui.parts.images import picture
from pinfold.cli.tui.parts.text import INDENT, Span, clean, count, cut, one_line, paint, wrap
from pinfold.cli.tui.parts.theme import Look
from pinfold.cli.tui.parts.transcript import Block
from pinfold.core.messages import Image, Json, text_of
from pinfold.core.session import BashExecution
from pinfold.core.tool import ToolResult

OUTPUT_LINES, CODE_LINES, DIFF_LINES = 5, 12, 40
"""How much shows while it is folded."""
SUBJECT_CHARS = 300
_LIVE_CHARS = 8000
_EXIT = r"Command exited with code (\d+)\Z"

Renderer = Callable[[Any, ToolResult | None, bool], Any]


class Call(Block):
    def __init__(self, name: str, arguments: Any, cwd: Path, renderer: Renderer | None) -> None:
        self.name, self._cwd, self._renderer = name, cwd, renderer
        self._arguments: Json = arguments if isinstance(arguments, dict) else {}
        self._result: ToolResult | None = None
        self._seconds = 0.0
        self.is_done = False

    def update(self, progress: ToolResult) -> None:
        self._result = progress

    def finish(self, result: ToolResult, duration_ms: int | None) -> None:
        # Not the value, which may be megabytes and is of no use on the screen.
        self._result = ToolResult(result.content, result.details, result.is_error)
        self._seconds, self.is_done = (duration_ms or 0) / 1000, True

    def draw(self, look: Look) -> list[str]:
        look = look if self.is_done else look._replace(expanded=False)
        result = self._result or ToolResult()
        subject = [("", self._subject(look)), *self._remark(result, look)]
        mark = status_mark(self.is_done, result.is_error, look)
        lines = output.heading(mark, one_line(self.name), subject, look)
        own = self._renderer and self._renderer(self._arguments, self._result, look.expanded)
        if own is not None:
            from pinfold.cli.tui.parts.renderables import rendered

            return lines + rendered(own, look)
        lines += self._body(result, look)
        for block in result.content if self.is_done else ():
            lines += picture(block.data, look) if isinstance(block, Image) else []
        return lines

    def _text(self, name: str) -> str:
        return value if isinstance(value := self._arguments.get(name), str) else ""

    def _subject(self, look: Look) -> str:
        path = self._text("path").removeprefix(f"{self._cwd}/")
        if self.name in ("bash", "powershell"):
            subject = self._text("command").strip().partition("\n")[0]
        elif self.name in ("grep", "find"):
            subject = self._text("pattern") + f" in {path}" * bool(path)
        elif self.name in ("read", "write", "edit", "ls", "codemode"):
            subject = path
        else:
            subject = json.dumps(self._arguments, ensure_ascii=False) if self._arguments else ""
        if len(subject) > SUBJECT_CHARS and not look.expanded:
            subject = f"{subject[:SUBJECT_CHARS]}… ({look.expand_key})"
        return subject and " " + clean(subject).replace("\n", "\\n")

    def _remark(self, result: ToolResult, look: Look) -> list[Span]:
        remarks = []
        if self.is_done and not result.is_error:
            if self.name == "edit":
                signs = Counter(line[:1] for line in str(_detail(result, "diff")).split("\n"))
                remarks.append(f"+{signs['+']} −{signs['-']}")
            elif self.name in ("read", "write") and len(result.content) == 1:
                text = self._text("content") or text_of(result.content)
                remarks.append(count(text.rstrip("\n").count("\n") + 1, "line"))
        if result.is_error and (failure := re.search(_EXIT, text_of(result.content))):
            remarks.append(f"exit {failure[1]}")
        if self._seconds >= 1:
            remarks.append(f"{self._seconds:.1f}s")
        return [(look.theme["dim"], f" · {remark}") for remark in remarks]

    def _body(self, result: ToolResult, look: Look) -> list[str]:
        text, language = text_of(result.content), self._text("path").rpartition(".")[2]
        if self.name in ("bash", "powershell"):
            rest = self._text("command").strip().partition("\n")[2]
            script = output.code(rest, self.name, look, CODE_LINES) if rest else []
            text = re.sub(_EXIT, "", text) if result.is_error else text
            text = text if self.is_done else _last_lines(text)
            return _apart(script, output.output(text, look, OUTPUT_LINES, end=True), look)
        if self.name == "codemode":
            script = output.code(self._text("code"), "javascript", look, CODE_LINES)
            text = re.sub(r"\AScript \w+\nWall time .*\nOutput:\n", "", text)
            shown = output.output(text, look, OUTPUT_LINES, end=result.is_error)
            return script + _tally(result, look) + shown
        if result.is_error:
            return output.output(text, look, OUTPUT_LINES, role="error")
        if self.name == "write":
            return output.code(self._text("content"), language, look, OUTPUT_LINES)
        if self.name == "read":
            return output.code(text, language, look, 0) if look.expanded else []
        if isinstance(diff := _detail(result, "diff"), str):
            return output.diff(re.sub(r"\A +\.\.\.\n|\n +\.\.\.\Z", "", diff), look, DIFF_LINES)
        return output.output(text, look, OUTPUT_LINES)


class UserCommand(Block):
    """`!command`, or `!!command`, of which the model hears nothing."""

    starts_turn = True

    def __init__(self, execution: BashExecution, *, is_done: bool = True) -> None:
        self._execution, self.is_done = execution, is_done

    def append(self, delta: str) -> None:
        self._execution.output = (self._execution.output + delta[-_LIVE_CHARS:])[-_LIVE_CHARS:]

    def draw(self, look: Look) -> list[str]:
        run, look = self._execution, look if self.is_done else look._replace(expanded=False)
        remarks = {
            f"exit {run.exit_code}": run.exit_code,
            "stopped": run.cancelled,
            "kept from the model": run.exclude_from_context,
            f"all of it is in {one_line(run.full_output_path or '')}": run.full_output_path,
        }
        subject = [("", " " + clean(run.command).replace("\n", " ⏎ "))]
        subject += [(look.theme["dim"], f" · {text}") for text, holds in remarks.items() if holds]
        mark = status_mark(self.is_done, bool(run.exit_code or run.cancelled), look)
        text = run.output if self.is_done else _last_lines(run.output)
        return output.heading(mark, "$", subject, look) + output.output(text, look, 20, end=True)


def status_mark(is_done: bool, failed: bool, look: Look) -> Span:
    role, mark = ("accent", "○") if not is_done else ("error", "✗") if failed else ("success", "✓")
    return look.theme[role], f"{mark} "


def _last_lines(text: str) -> str:
    """Of a running command, whose earlier lines are not kept and so cannot be counted."""
    return "\n".join(text.rstrip("\n").rsplit("\n", OUTPUT_LINES)[-OUTPUT_LINES:])


def _detail(result: ToolResult, key: str) -> Any:
    return result.details.get(key) if isinstance(result.details, dict) else None


def _apart(script: list[str], printed: list[str], look: Look) -> list[str]:
    divider = [paint([INDENT, (look.theme["dim"], "├─")])] if script and printed else []
    return script + divider + printed


def _tally(result: ToolResult, look: Look) -> list[str]:
    """A script's calls by tool. Unfolded, each of them."""
    listed, unlisted, theme = _detail(result, "calls"), _detail(result, "unlistedCalls"), look.theme
    calls = [call for call in listed if isinstance(call, dict)] if isinstance(listed, list) else []
    unlisted = unlisted if isinstance(unlisted, int) else 0
    names = Counter(one_line(str(call.get("name"))) for call in calls).most_common(6)
    states = Counter(str(call.get("status")) for call in calls)
    parts = [f"{name} ×{number:,}" for name, number in names] + ["…"] * bool(unlisted)
    spans = [("", count(len(calls) + unlisted, "call"))]
    spans.append((theme["muted"], f": {', '.join(parts)}" if parts else ""))
    for state, word, role in (("running", "running", "accent"), ("error", "failed", "error")):
        spans += [(theme[role], f" · {states[state]:,} {word}")] * bool(states[state])
    lead = output.gutter(look)
    lines = wrap(spans, look.width, [INDENT, (theme["dim"], "├ ")], lead)
    for call in calls if look.expanded else ():
        mark = status_mark(True, call.get("status") != "ok", look)
        words = one_line(f"{call.get('name')} {call.get('args', '')} {call.get('error', '')}")
        lines.append(paint(cut([*lead, mark, (theme["muted"], words)], look.width)))
    return lines
