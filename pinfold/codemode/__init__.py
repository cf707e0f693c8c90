"""Run a model's JavaScript in a fresh QuickJS VM whose only power is to call your tools.

result = await Codemode({"lookup": lookup}).run("return await tools.lookup({id: 7})")
"""

from pinfold.codemode.runner import Codemode
from pinfold.codemode.types import (
    JSON,
    Call,
    ImageOutput,
    LateTools,
    Limits,
    Result,
    ScriptError,
    ScriptTool,
    StoreWrites,
    TextOutput,
    ToolFunction,
)
from pinfold.codemode.typescript import declarations

__all__ = [
    "JSON",
    "Call",
    "Codemode",
    "ImageOutput",
    "LateTools",
    "Limits",
    "Result",
    "ScriptError",
    "ScriptTool",
    "StoreWrites",
    "TextOutput",
    "ToolFunction",
    "declarations",
]
