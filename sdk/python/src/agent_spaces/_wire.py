"""Converts between JSON and the generated types, guided by their annotations.

Only declared fields change their case, so the keys of `env` or `metadata` never do.
"""

import dataclasses
import functools
import json
import re
from collections.abc import Mapping
from datetime import datetime
from types import NoneType, UnionType
from typing import Any, TypeVar, get_args, get_origin, get_type_hints, is_typeddict

T = TypeVar("T")


def dumps(value: object, **options: Any) -> bytes:
    text = json.dumps(
        value, ensure_ascii=False, allow_nan=False, separators=(",", ":"), **options
    )
    # A lone surrogate becomes \udxxx, which is also how JSON spells it.
    return text.encode("utf-8", "backslashreplace")


@functools.cache
def _fields(kind: Any) -> dict[str, tuple[str, Any]]:
    """Gives each field's name on the wire, and its annotation."""
    return {
        name: (re.sub("_(.)", lambda match: match[1].upper(), name), hint)
        for name, hint in get_type_hints(kind).items()
    }


def _variant(hint: Any, value: Any) -> Any:
    """Narrows a union to the member for a value. It is None for an unknown `type`."""
    if not isinstance(hint, UnionType):
        return hint
    members = [member for member in get_args(hint) if member not in (NoneType, str)]
    if len(members) == 1:
        return members[0]
    if not isinstance(value, Mapping):
        return None
    for member in members:
        if value.get("type") in get_args(_fields(member)["type"][1]):
            return member
    return None


def encode(hint: Any, value: Any) -> Any:
    """An undeclared key goes as it is, for the server to take or to name."""
    hint = _variant(hint, value)
    if isinstance(value, list | tuple) and get_args(hint):
        return [encode(get_args(hint)[0], item) for item in value]
    if not isinstance(value, Mapping):
        return value
    if not is_typeddict(hint):
        return dict(value)
    encoded = {}
    for key, item in value.items():
        name, inner = _fields(hint).get(key, (key, Any))
        if item is not None:
            encoded[name] = encode(inner, item)
    return encoded


def decode(kind: type[T], data: Mapping[str, Any]) -> T:
    """Leaves out the fields and the events that a newer server adds."""
    record: Any = kind
    return kind(
        **{
            name: decode_value(hint, data[key])
            for name, (key, hint) in _fields(record).items()
            if key in data
        }
    )


def decode_value(hint: Any, value: Any) -> Any:
    if value is None or hint is Any:
        return value
    if isinstance(value, str):
        return _time(value) if datetime in (hint, *get_args(hint)) else value
    hint = _variant(hint, value)
    if hint is None:
        return None
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        return decode(hint, value)
    if get_origin(hint) is list:
        items = (decode_value(get_args(hint)[0], item) for item in value)
        return [item for item in items if item is not None]
    return value


def _time(text: str) -> datetime:
    # Python 3.10 reads neither Z nor a fraction of any length but three or six.
    text = re.sub(r"\.(\d+)", lambda match: "." + match[1][:6].ljust(6, "0"), text)
    return datetime.fromisoformat(text.replace("Z", "+00:00"))
