from typing import Annotated, Literal

import pytest
from pydantic import Field, TypeAdapter

from pinfold import FunctionTool, Tool
from pinfold.harness.plain_types import plain_schema

PLAIN = [str, int, float, bool, Literal["a", "b"], list[int], list[list[Literal["a", "b"]]]]
OTHERS = [list, dict, Literal["a"], Literal[1, 2], int | str, Annotated[int, Field(gt=0)], bytes]


@pytest.mark.parametrize("hint", PLAIN)
def test_a_plain_schema_is_pydantics(hint):
    assert plain_schema(hint) == TypeAdapter(hint).json_schema(mode="serialization")


def test_a_tools_parameters_are_pydantics():
    async def nothing(): ...

    tools = [FunctionTool(nothing)]
    for kind in (*PLAIN, *OTHERS):
        for hint in (kind, kind | None):
            for defaults in (None, (None,), ("a",), (0,), ([],), (Field(1, description="d"),)):

                async def function(first: str, title: hint): ...

                function.__defaults__ = defaults
                tools.append(FunctionTool(function))
    assert sum("accepts" not in vars(tool) for tool in tools) > 30
    for tool in tools:
        assert tool.parameters == Tool.parameters.func(tool)
