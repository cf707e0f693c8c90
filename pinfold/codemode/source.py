"""A script as models and editors write it, made ready to run; and its errors, in its own lines."""

import json
import re
from typing import NamedTuple

from pinfold.codemode.types import ScriptError

_FENCED = r"\s*+((?://.*+\n\s*+)*+)(`{3,}+|~{3,}+)[^\n`]*+\n((?s:.*))"
_OPTIONS_LINE = r"(?m)^[ \t]*//[ \t]*@options:(.*)"
_FRAME = r"(?m)^ *(at .*codemode\.js):(\d{1,9})(?::(\d{1,9}))?(\)?)$"
_MISSING_FEATURE = (
    r"ReferenceError: (could not load module"
    r"|(require|process|fetch|fs|Buffer|Deno|Bun|set(Timeout|Interval|Immediate)) is not defined)"
)
_EXAMPLE = '// @options: {"max_output_tokens": 2000, "timeout_ms": 30000}'
_OPTION_MINIMUMS = {"max_output_tokens": 0, "timeout_ms": 1}
_MAX_OPTION = 2**53
# The opening shares line 1 with the script, so that line numbers need no change.
_OPENING, _CLOSING = "(async function () {", "\n})"


class SourceError(Exception):
    """The text is no script. The message says why."""


class Script(NamedTuple):
    code: str
    max_output_tokens: int | None = None
    timeout_ms: int | None = None

    @property
    def as_function(self) -> str:
        return _OPENING + self.code + _CLOSING

    def explain(self, message: str, stack: str) -> ScriptError:
        """An error from the VM, with only this script's frames and with advice if we have any."""
        last_line = self.code.rstrip().count("\n") + 1
        frames = []
        for where, line, column, closing in re.findall(_FRAME, stack):
            position = line
            if int(line) > last_line:  # the parser ran on into our closing
                position = str(last_line)
                message = "SyntaxError: the script ends too early. Is a bracket left open?"
            elif column:
                shift = len(_OPENING) if line == "1" else 0
                position += f":{max(int(column) - shift, 1)}"
            frames.append(f"    {where}:{position}{closing}")
        if re.match(_MISSING_FEATURE, message):
            message += ". Scripts have no modules, timers, files or network: use `tools`."
        return ScriptError("script", message, "\n".join([message, *frames]) if frames else None)


def parse_script(source: str) -> Script:
    """Drop a BOM, CRs and a code fence, whose lines do not count, and read the options."""
    code = source.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    if ("```" in code or "~~~" in code) and (fenced := re.match(_FENCED, code)):
        comments, fence, body = fenced.groups()
        code = comments + body.rstrip().removesuffix(fence)
    if code.startswith("#!"):
        code = "//" + code[2:]
    if not code.strip():
        raise SourceError("The script is empty. Send JavaScript, such as `return 1 + 1`.")
    return Script(code, **_options(code)) if "@options:" in code else Script(code)


def _options(code: str) -> dict[str, int]:
    options: dict[str, int] = {}
    backticks = counted = 0
    for number, line in enumerate(re.finditer(_OPTIONS_LINE, code)):
        if number == 0 and _only_comments(code[: line.start()]):
            options = _parse_options(line[1])
            if not code[line.end() :].strip():
                raise SourceError("The script has an @options line but no code after it.")
            continue
        backticks += code.count("`", counted, line.start())
        counted = line.start()
        if backticks % 2 == 0:  # or else it is text in a template literal
            place = code.count("\n", 0, line.start()) + 1
            raise SourceError(f"Line {place}: @options goes once, on the script's first line.")
    return options


def _only_comments(code: str) -> bool:
    return all(line.lstrip().startswith("//") for line in code.split("\n") if line.strip())


def _parse_options(text: str) -> dict[str, int]:
    try:
        options = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise SourceError(f"@options is not valid JSON ({error}). Write: {_EXAMPLE}") from None
    if not isinstance(options, dict):
        raise SourceError(f"@options must be a JSON object. Write: {_EXAMPLE}")
    for name, value in options.items():
        if name not in _OPTION_MINIMUMS:
            raise SourceError(f"@options has no field {name[:80]!r}. Write: {_EXAMPLE}")
        least = _OPTION_MINIMUMS[name]
        if type(value) not in (int, float) or not least <= value < _MAX_OPTION or value % 1:
            raise SourceError(f"@options: {name} must be a whole number, {least} or more.")
    return {name: int(value) for name, value in options.items()}
