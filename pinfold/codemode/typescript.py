"""Describe tools to a model as compact TypeScript, from their JSON Schemas."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from pinfold.codemode.names import is_identifier, script_names
from pinfold.codemode.types import Tools, described

_PRIMITIVES = {
    "string": "string",
    "number": "number",
    "integer": "number",
    "boolean": "boolean",
    "null": "null",
}
# References can make a small schema describe a vast type. Past these, the rest is `unknown`.
_MAX_NODES = 2000
_MAX_DEPTH = 24


def declarations(tools: Tools) -> str:
    """`declare const tools: {...}`, with one signature for each tool."""
    lines = ["declare const tools: {"]
    for name, tool in zip(script_names(tools), described(tools).values(), strict=True):
        if tool.description.strip():
            lines.append(f"  {_comment(tool.description)}")
        optional = "" if _needs_arguments(tool.input_schema) else "?"
        takes, gives = _render(tool.input_schema), _render(tool.output_schema)
        # A member called `new` would declare a constructor.
        key = '"new"' if name == "new" else _key(name)
        lines.append(f"  {key}(args{optional}: {takes}): Promise<{gives}>;")
    return "\n".join([*lines, "};"])


def _needs_arguments(schema: Mapping[str, Any] | None) -> bool:
    return bool(schema and (schema.get("required") or schema.get("type") != "object"))


def _render(schema: object) -> str:
    return " | ".join(_Renderer(schema).union(schema, ()))


def _comment(text: str) -> str:
    return "/** " + " ".join(text.split()).replace("*/", "*\\/") + " */"


def _key(name: str) -> str:
    return name if is_identifier(name) else _literal(name)


def _literal(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _grouped(members: list[str]) -> str:
    return members[0] if len(members) == 1 else f"({' | '.join(members)})"


def _listed(value: object) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else []


class _Renderer:
    """Renders one schema. Schemas come from third parties: what makes no sense is `unknown`."""

    def __init__(self, root: object) -> None:
        self._root = root
        self._nodes = 0

    def union(self, schema: object, parents: tuple[object, ...]) -> list[str]:
        """The members of the union that `schema` describes; most types have one."""
        self._nodes += 1
        if schema is False:
            return ["never"]
        recursive = any(schema is parent for parent in parents)
        too_large = self._nodes > _MAX_NODES or len(parents) > _MAX_DEPTH
        if not isinstance(schema, Mapping) or recursive or too_large:
            return ["unknown"]
        parents = (*parents, schema)
        if "const" in schema:
            return [_literal(schema["const"])]
        if values := _listed(schema.get("enum")):
            return [_literal(value) for value in values]

        parts = [self._own_types(schema, parents)]
        if "$ref" in schema:
            parts.append(self.union(self._resolve(schema["$ref"]), parents))
        for keyword in ("anyOf", "oneOf"):
            parts.append(self._either(_listed(schema.get(keyword)), parents))
        parts += [self.union(part, parents) for part in _listed(schema.get("allOf"))]
        parts = [part for part in parts if part and "unknown" not in part] or [["unknown"]]
        members = parts[0] if len(parts) == 1 else [" & ".join(map(_grouped, parts))]
        return [*members, "null"] if schema.get("nullable") is True else members

    def _either(self, schemas: Iterable[object], parents: tuple[object, ...]) -> list[str]:
        return list(dict.fromkeys(name for each in schemas for name in self.union(each, parents)))

    def _resolve(self, reference: object) -> object:
        if not isinstance(reference, str) or not reference.startswith("#/"):
            return None
        target = self._root
        for step in reference[2:].split("/"):
            key = step.replace("~1", "/").replace("~0", "~")
            target = target.get(key) if isinstance(target, Mapping) else None
        return target

    def _own_types(self, schema: Mapping[str, Any], parents: tuple[object, ...]) -> list[str]:
        implied = "object" if "properties" in schema else "array" if "items" in schema else None
        named = schema.get("type", implied)
        members = []
        for kind in _listed(named) or [named]:
            if kind == "object":
                members.append(self._object(schema, parents))
            elif kind == "array":
                members.append(self._array(schema, parents))
            else:
                members.append(_PRIMITIVES.get(str(kind), "unknown"))
        return list(dict.fromkeys(members))

    def _array(self, schema: Mapping[str, Any], parents: tuple[object, ...]) -> str:
        if places := _listed(schema.get("prefixItems")) or _listed(schema.get("items")):
            return f"[{', '.join(' | '.join(self.union(each, parents)) for each in places)}]"
        item = _grouped(self.union(schema.get("items"), parents))
        return f"Array<{item}>" if " & " in item else f"{item}[]"

    def _object(self, schema: Mapping[str, Any], parents: tuple[object, ...]) -> str:
        properties = schema.get("properties")
        required = _listed(schema.get("required"))
        members = []
        for name, child in properties.items() if isinstance(properties, Mapping) else ():
            note = _note(child)
            mark = "" if name in required else "?"
            members.append(f"{note}{_key(name)}{mark}: {' | '.join(self.union(child, parents))}")
        rest = schema.get("additionalProperties")
        if isinstance(rest, Mapping) or (properties is None and rest is not False):
            members.append(f"[key: string]: {' | '.join(self.union(rest, parents))}")
        return f"{{ {'; '.join(members)} }}" if members else "{}"


def _note(schema: object) -> str:
    """What a property's type cannot say, as a comment to put before it."""
    if not isinstance(schema, Mapping):
        return ""
    description = schema.get("description")
    words = [description] if isinstance(description, str) and description.strip() else []
    if schema.get("default") is not None:
        words.append(f"@default {_literal(schema['default'])}")
    return f"{_comment(' '.join(words))} " if words else ""
