import pytest

from pinfold.codemode import Codemode, ScriptTool, declarations
from tests.codemode.helpers import echo

TEXT, NUMBER = {"type": "string"}, {"type": "integer"}


def test_declarations():
    schema = {
        "type": "object",
        "properties": {
            "path": TEXT | {"description": "Where,\n exactly */"},
            "max-lines": NUMBER | {"default": 20},
        },
        "required": ["path"],
    }
    tools = {
        "read-file": ScriptTool(echo, "Read a file.", schema, TEXT),
        "a-b": echo,
        "a_b": ScriptTool(echo, input_schema={"type": "object", "properties": {}}),
        "new": echo,
    }
    assert Codemode(tools).declarations().splitlines() == [
        "declare const tools: {",
        "  /** Read a file. */",
        "  read_file(args: { /** Where, exactly *\\/ */ path: string; "
        '/** @default 20 */ "max-lines"?: number }): Promise<string>;',
        '  "a-b"(args?: unknown): Promise<unknown>;',
        "  a_b(args?: {}): Promise<unknown>;",
        '  "new"(args?: unknown): Promise<unknown>;',
        "};",
    ]


def type_of(schema):
    line = declarations({"f": ScriptTool(echo, output_schema=schema)}).splitlines()[1]
    return line.partition("Promise<")[2].removesuffix(">;")


@pytest.mark.parametrize(
    ("schema", "expected"),
    [
        ({"enum": ["a", 1, None]}, '"a" | 1 | null'),
        ({"const": True}, "true"),
        ({"type": ["string", "null"]}, "string | null"),
        (TEXT | {"nullable": True}, "string | null"),
        ({"anyOf": [NUMBER, {"type": "number"}]}, "number"),
        ({"type": "array", "items": {"oneOf": [TEXT, NUMBER]}}, "(string | number)[]"),
        ({"type": "array"}, "unknown[]"),
        ({"type": "array", "prefixItems": [TEXT, NUMBER]}, "[string, number]"),
        ({"type": "object", "additionalProperties": TEXT}, "{ [key: string]: string }"),
        (
            {"allOf": [{"properties": {"a": TEXT}}, {"properties": {"b": False}}]},
            "{ a?: string } & { b?: never }",
        ),
        (
            {"$ref": "#/$defs/a~1b", "$defs": {"a/b": {"items": {"$ref": "#/$defs/a~1b"}}}},
            "unknown[]",
        ),
        ({"$ref": "https://example.com/schema"}, "unknown"),
        ({"type": 7, "properties": [], "anyOf": "x", "required": 1}, "unknown"),
    ],
)
def test_types(schema, expected):
    assert type_of(schema) == expected


def test_references_cannot_make_a_type_explode():
    levels = {
        str(n): {"properties": {name: {"$ref": f"#/$defs/{n + 1}"} for name in "abcdefgh"}}
        for n in range(30)
    }
    assert len(type_of({"$ref": "#/$defs/0", "$defs": levels})) < 50_000
