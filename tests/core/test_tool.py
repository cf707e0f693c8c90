from typing import Literal

import pytest
from pydantic import Field

from pinfold.core.tool import Arguments, Tool, ToolError, printable


class Node(Arguments):
    """A node."""

    title: str
    children: list["Node"] | None = None


class Options(Arguments):
    """For programmers."""

    max_depth: int | None = Field(None, description="How deep")
    order: Literal["up", "down"] = "up"
    root: Node | None = None
    labels: dict[str, Node] | None = None


def tool_that_accepts(model):
    return type("Sample", (Tool,), {"name": "sample", "description": "Do.", "accepts": model})()


def test_a_schema_has_no_titles_references_or_nulls():
    node = {
        "type": "object",
        "description": "A node.",
        "required": ["title"],
        "properties": {
            "title": {"type": "string"},
            "children": {"type": "array", "items": {"type": "object"}},
        },
    }
    assert tool_that_accepts(Options).spec.to_json() == {
        "name": "sample",
        "description": "Do.",
        "parameters": {
            "type": "object",
            "properties": {
                "maxDepth": {"type": "integer", "description": "How deep"},
                "order": {"type": "string", "enum": ["up", "down"], "default": "up"},
                "root": node,
                "labels": {"type": "object", "additionalProperties": node},
            },
        },
    }


def test_schemas_of_no_arguments_and_of_recursive_ones():
    assert tool_that_accepts(Arguments).parameters == {"type": "object", "properties": {}}
    assert tool_that_accepts(Node).parameters["required"] == ["title"]


@pytest.mark.parametrize("arguments", [{"maxDepth": 3}, {"maxDepth": "3"}, {"max_depth": 3.0}])
def test_numbers_and_names_are_taken_as_models_write_them(arguments):
    assert tool_that_accepts(Options).validate(arguments).max_depth == 3


def test_an_error_names_each_fault_and_the_parameters_but_not_the_input():
    with pytest.raises(ToolError) as raised:
        tool_that_accepts(Options).validate({"maxDepth": "x" * 10_000, "root": {}, "deep": True})
    message = str(raised.value)
    assert all(f"{place}: " in message for place in ("maxDepth", "root.title", "deep"))
    assert message.endswith("Its parameters: maxDepth, order, root, labels.") and len(message) < 400


def test_printable():
    assert printable("a\tb\r\n\fé😀") == "a\tb\r\n\fé😀"
    assert printable("\0\x1b[0m\x9b\udce9\ud83d") == "␀␛[0m���"
    assert [printable(f"a{odd}") for odd in "\x1f\x9b\udce9"] == ["a␟", "a�", "a�"]
