"""The description of `codemode`, which teaches a model to write scripts for the tools it has."""

from collections.abc import Collection, Sequence

from pinfold.codemode import ScriptTool, declarations
from pinfold.core.tool import Tool

_MAX_DECLARED_CHARS = 4000

_OPENING = """\
Run JavaScript that calls tools, to batch, chain or filter their work: you see only what it \
returns or prints. The code is an async function body, with no Node APIs, imports, network or \
timers. Use Promise.all for independent calls.
`await tools.NAME(args)` throws on failure, and otherwise gives uncut data:"""
_CLOSING = """\
Globals: text(value), console.log, image(block), exit(), ALL_TOOLS; store(key, json) and load(key) \
last across scripts.
Optional first line: // @options: {"max_output_tokens": 10000, "timeout_ms": 60000}"""
_MODELS = 'To classify data or make images, see `await api("models")`.'
_ROWS = """\
Rows come as one string, '' if none, with paths relative to `path`. \
Searches skip what git ignores."""

_COMMAND = "({command, timeout?}): {output, exit_code, truncated}, also on a non-zero exit"
# Far shorter than what `declarations` makes of the same schemas, and sent with every request.
_SIGNATURES = {
    "read": "({path, offset?, limit?}): the whole text, or a block for image()",
    "bash": _COMMAND,
    "powershell": _COMMAND,
    "edit": "({path, edits: [{oldText, newText}]})",
    "write": "({path, content})",
    "grep": "({pattern, path?, glob?, ignoreCase?, literal?, context?, limit?}): "
    "rows of `file:line: text`",
    "find": "({pattern: glob, path?, limit?}): rows of paths; folders end in /",
    "ls": "({path?, limit?}): rows of names; folders end in /",
}


def script_guide(
    tools: Sequence[Tool], shown: Collection[str], more: Sequence[str], *, has_models: bool
) -> str:
    """`shown` names the tools whose own schemas the model has. `more` is further lines."""
    built_in = [
        tool.name
        for tool in tools
        if tool.name in _SIGNATURES and type(tool).__module__.startswith(f"{__package__}.")
    ]
    lines = [_OPENING, *(f"- {name}{_SIGNATURES[name]}" for name in built_in)]
    if {"grep", "find", "ls"}.intersection(built_in):
        lines.append(_ROWS)
    others = [tool for tool in tools if tool.name not in built_in]
    known = [tool.name for tool in others if tool.name in shown and tool.output_schema is None]
    if known:
        lines.append(f"These give their text: {', '.join(known)}.")
    if unknown := [tool for tool in others if tool.name not in known]:
        text = declared(unknown)
        too_long = f"ALL_TOOLS lists {len(unknown)} more, and `await api(name)` describes one."
        lines.append(text if len(text) <= _MAX_DECLARED_CHARS else too_long)
    return "\n".join([*lines, *more, *[_MODELS] * has_models, _CLOSING])


def declared(tools: Sequence[Tool]) -> str:
    """The tools as TypeScript."""
    return declarations(
        {
            tool.name: ScriptTool(
                _never_called,
                tool.description,
                tool.parameters,
                tool.output_schema or {"type": "string"},
            )
            for tool in tools
        }
    )


async def _never_called(arguments: object) -> None:
    raise NotImplementedError
