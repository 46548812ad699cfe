"""JSON Schemas from a handler's type hints, and its arguments from JSON."""

import dataclasses
import enum
from collections.abc import Mapping, Sequence
from types import NoneType, UnionType
from typing import (
    Annotated,
    Any,
    Literal,
    Union,
    get_args,
    get_origin,
    get_type_hints,
)

Schema = dict[str, Any]

_SCALARS: dict[Any, str] = {
    str: "string",
    int: "integer",
    float: "number",
    bool: "boolean",
    NoneType: "null",
}
_ARRAYS = (list, Sequence)
_OBJECTS = (dict, Mapping)


def _is_record(hint: Any) -> bool:
    # typing.is_typeddict misses those of typing_extensions.
    return isinstance(hint, type) and (
        dataclasses.is_dataclass(hint) or hasattr(hint, "__required_keys__")
    )


def _is_enum(hint: Any) -> bool:
    return isinstance(hint, enum.EnumMeta)


def _marker(hint: Any) -> str:
    """Names Required and NotRequired, from whichever module they come."""
    name = getattr(get_origin(hint), "_name", "")
    return name if name in ("Required", "NotRequired") else ""


def _members(record: Any) -> tuple[dict[str, Any], list[str]]:
    """Returns the hints of a dataclass or a TypedDict, and its required names."""
    hints = get_type_hints(record, include_extras=True)
    if dataclasses.is_dataclass(record):
        fields = [field for field in dataclasses.fields(record) if field.init]
        return {field.name: hints[field.name] for field in fields}, [
            field.name
            for field in fields
            if field.default is field.default_factory is dataclasses.MISSING
        ]
    # __required_keys__ overlooks the markers in annotations that are strings.
    return hints, [
        name
        for name, hint in hints.items()
        if _marker(hint) == "Required"
        or (not _marker(hint) and name in record.__required_keys__)
    ]


def object_schema(properties: dict[str, Schema], required: list[str]) -> Schema:
    return {
        "type": "object",
        "properties": properties,
        "required": required,
        "additionalProperties": False,
    }


def schema_of(hint: Any, within: tuple[Any, ...] = ()) -> Schema:
    """Raises TypeError for a type that JSON cannot give."""
    origin, args = get_origin(hint) or hint, get_args(hint)
    if hint is Any or hint is object:
        return {}
    if _marker(hint) or origin is Annotated:
        texts = [text for text in args[1:] if isinstance(text, str)]
        return schema_of(args[0], within) | ({"description": texts[0]} if texts else {})
    if origin in (Union, UnionType):
        return {"anyOf": [schema_of(arg, within) for arg in args]}
    if origin is Literal or _is_enum(hint):
        values = list(args) or [member.value for member in hint]
        first, *others = (schema_of(type(value)) for value in values)
        return (first if all(o == first for o in others) else {}) | {"enum": values}
    if origin in _SCALARS:
        return {"type": _SCALARS[origin]}
    if origin in _ARRAYS:
        return {"type": "array", "items": schema_of(args[0] if args else Any, within)}
    if origin in _OBJECTS and args[:1] in ((), (str,), (Any,)):
        inner = schema_of(args[1] if args else Any, within)
        return {"type": "object"} | ({"additionalProperties": inner} if inner else {})
    if hint in within:
        return {"type": "object"}
    if _is_record(hint):
        hints, required = _members(hint)
        inside = (*within, hint)
        return object_schema(
            {n: schema_of(h, inside) for n, h in hints.items()}, required
        )
    raise TypeError(f"{hint!r} has no JSON Schema")


def _fits(hint: Any, value: Any) -> bool:
    """Tells the members of a union apart."""
    origin, args = get_origin(hint) or hint, get_args(hint)
    if _marker(hint) or origin is Annotated:
        return _fits(args[0], value)
    if origin is Literal or _is_enum(hint):
        return value in (args or [member.value for member in hint])
    if _is_record(hint):
        hints, required = _members(hint)
        return (
            isinstance(value, dict)
            and set(required) <= set(value) <= set(hints)
            and all(_fits(hints[name], item) for name, item in value.items())
        )
    if origin in _ARRAYS:
        return isinstance(value, list) and all(_fits(a, v) for a in args for v in value)
    if origin in _OBJECTS:
        return isinstance(value, dict)
    if origin in _SCALARS:
        return type(value) is origin or (origin is float and type(value) is int)
    return origin not in (Union, UnionType) or any(_fits(arg, value) for arg in args)


def revive(hint: Any, value: Any) -> Any:
    """Makes the dataclasses and enums that a hint promises."""
    origin, args = get_origin(hint) or hint, get_args(hint)
    if _marker(hint) or origin is Annotated:
        return revive(args[0], value)
    if origin in (Union, UnionType):
        return next((revive(arg, value) for arg in args if _fits(arg, value)), value)
    if _is_enum(hint):
        return hint(value)
    if hint is int and isinstance(value, float) and value.is_integer():
        return int(value)  # JSON Schema counts 2.0 as an integer.
    if isinstance(value, list) and origin in _ARRAYS and args:
        return [revive(args[0], item) for item in value]
    if isinstance(value, dict) and origin in _OBJECTS and args:
        return {key: revive(args[1], item) for key, item in value.items()}
    if isinstance(value, dict) and _is_record(hint):
        hints, _ = _members(hint)
        return hint(
            **{key: revive(hints.get(key), item) for key, item in value.items()}
        )
    return value
