"""The JSON schemas of the commonest annotations, as pydantic gives them but far sooner.

Every tool's schema is needed at start-up, and most tools are then never called.
"""

from inspect import Parameter
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin

from pinfold.core.messages import Json

_NAMES = {str: "string", int: "integer", float: "number", bool: "boolean"}


def plain_schema(hint: Any) -> Json | None:
    """For a scalar, a choice of strings, or a list of those. None for any other."""
    origin, inner = get_origin(hint), get_args(hint)
    if type(hint) is type and hint in _NAMES:
        return {"type": _NAMES[hint]}
    if origin is Literal and len(inner) > 1 and all(type(each) is str for each in inner):
        return {"enum": list(inner), "type": "string"}
    if origin is list and inner and (items := plain_schema(inner[0])):
        return {"items": items, "type": "array"}
    return None


def plain_parameters(parameters: dict[str, tuple[Any, Any]]) -> Json | None:
    """`Tool.parameters`, from each name's annotation and default. None unless all are plain."""
    properties = {name: _property(*described) for name, described in parameters.items()}
    if not all(properties.values()):
        return None
    required = [name for name, (_, default) in parameters.items() if default is Parameter.empty]
    return {
        "properties": properties,
        **({"required": required} if required else {}),
        "type": "object",
    }


def _property(hint: Any, default: Any) -> Json | None:
    if default is None and get_origin(hint) in (Union, UnionType):
        choices = [each for each in get_args(hint) if each is not type(None)]
        hint = choices[0] if len(choices) == 1 else hint
    schema = plain_schema(hint)
    if default is None or default is Parameter.empty:
        return schema
    return {"default": default} | schema if schema and type(default) in _NAMES else None
