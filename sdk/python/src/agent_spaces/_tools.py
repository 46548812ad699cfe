"""Tools whose handlers run in this program, for code in a space to call."""

import dataclasses
import enum
import functools
import inspect
import json
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import date, time
from decimal import Decimal
from pathlib import PurePath
from types import SimpleNamespace
from typing import Any, Generic, ParamSpec, Protocol, TypeVar, get_type_hints, overload
from uuid import UUID

from . import params
from ._hints import Schema, object_schema, revive, schema_of
from ._wire import dumps, encode

P = ParamSpec("P")
R = TypeVar("R")


@dataclasses.dataclass(frozen=True, kw_only=True)
class ToolContext:
    """What a handler's parameter of this type receives, in place of an argument."""

    space_id: str
    cancelled: threading.Event
    "Set once nobody waits for the result. An async handler is also cancelled."


@dataclasses.dataclass(frozen=True, kw_only=True)
class DefinedTool(Generic[P, R]):
    """What `define_tool` makes. Calling it calls the handler."""

    name: str
    description: str | None
    input_schema: Schema
    output_schema: Schema | None
    require_approval: bool
    handler: Callable[P, R]
    _hints: dict[str, Any] = dataclasses.field(repr=False)

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.handler(*args, **kwargs)


class _Decorator(Protocol):
    def __call__(self, handler: Callable[P, R], /) -> DefinedTool[P, R]: ...


@overload
def define_tool(
    handler: Callable[P, R],
    /,
    *,
    name: str | None = None,
    description: str | None = None,
    input_schema: Schema | None = None,
    output_schema: Schema | None = None,
    require_approval: bool = False,
) -> DefinedTool[P, R]: ...


@overload
def define_tool(
    *,
    name: str | None = None,
    description: str | None = None,
    input_schema: Schema | None = None,
    output_schema: Schema | None = None,
    require_approval: bool = False,
) -> _Decorator: ...


def define_tool(
    handler: Callable[..., Any] | None = None,
    /,
    *,
    name: str | None = None,
    description: str | None = None,
    input_schema: Schema | None = None,
    output_schema: Schema | None = None,
    require_approval: bool = False,
) -> Any:
    """Makes a tool of a function, sync or async, which gets its arguments by name.

    What is not given comes from the function's name, docstring and type hints.
    """

    def decorate(handler: Callable[..., Any]) -> DefinedTool[..., Any]:
        title = name or getattr(handler, "__name__", "<unnamed>")
        if not name and not title.isidentifier():
            raise TypeError(f"{handler!r} has no name; give define_tool one, as name=")
        hints = _hints_of(handler, required=input_schema is None)
        output = output_schema
        if output is None:
            with suppress(TypeError, NameError):  # Then any result will do.
                output = schema_of(hints.get("return", Any)) or None
        return DefinedTool(
            name=title,
            description=description or inspect.getdoc(_function(handler)),
            input_schema=(
                _derive(title, handler, hints) if input_schema is None else input_schema
            ),
            output_schema=output,
            require_approval=require_approval,
            handler=handler,
            _hints=hints,
        )

    return decorate if handler is None else decorate(handler)


def _function(handler: Any) -> Any:
    if isinstance(handler, functools.partial):
        return _function(handler.func)
    return handler if inspect.isroutine(handler) else handler.__call__


def _hints_of(handler: Callable[..., Any], required: bool) -> dict[str, Any]:
    if not callable(handler):
        raise TypeError("define_tool takes a function; give the tool's name as name=")
    function = inspect.unwrap(_function(handler))
    try:
        # Given the function itself, Python 3.10 adds None to a hint with that default.
        bare = SimpleNamespace(__annotations__=getattr(function, "__annotations__", {}))
        names = getattr(function, "__globals__", {})
        return get_type_hints(bare, names, include_extras=True)
    except NameError as error:
        if required:
            advice = "define that at the top of its module, or give input_schema="
            raise TypeError(f"in the hints of {handler!r}, {error}; {advice}") from None
        return {}


def _derive(title: str, handler: Callable[..., Any], hints: dict[str, Any]) -> Schema:
    schema = object_schema({}, [])
    # What a partial has fixed, such as a tenant or a token, is not the caller's to set.
    fixed = handler.keywords if isinstance(handler, functools.partial) else {}
    for name, parameter in inspect.signature(handler).parameters.items():
        hint = hints.get(name, Any)
        if hint is ToolContext or name in fixed:
            continue
        try:
            if parameter.kind in (parameter.POSITIONAL_ONLY, parameter.VAR_POSITIONAL):
                raise TypeError("it cannot be given by name")
            inner = schema_of(hint)
        except TypeError as error:
            advice = "change the parameter, or give input_schema="
            raise TypeError(f"{name} of the tool {title}: {error}; {advice}") from None
        if parameter.kind is parameter.VAR_KEYWORD:
            schema["additionalProperties"] = not fixed and (inner or True)
            continue
        if parameter.default is parameter.empty:
            schema["required"].append(name)
        schema["properties"][name] = inner
    return schema


def offer(
    name: str, description: str | None, tools: list[DefinedTool[..., Any]]
) -> Any:
    described = []
    for tool in tools:
        if not isinstance(tool, DefinedTool):
            raise TypeError(f"{tool!r} is not a tool; decorate it with @define_tool")
        described.append({key: vars(tool)[key] for key in params.Tool.__annotations__})
    whole = {"name": name, "description": description, "tools": described}
    return encode(params.CapabilityOffer, whole)


def bind(
    tool: DefinedTool[..., Any], arguments: dict[str, Any], context: ToolContext
) -> Callable[[], Any]:
    hints = {name: hint for name, hint in tool._hints.items() if name != "return"}
    given = {name: revive(hints.get(name), value) for name, value in arguments.items()}
    given |= {name: context for name, hint in hints.items() if hint is ToolContext}
    return functools.partial(tool.handler, **given)


def _plain(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        fields = dataclasses.fields(value)
        return {
            field.name: getattr(value, field.name) for field in fields if field.init
        }
    if hasattr(value, "model_dump"):  # Pydantic
        return value.model_dump(mode="json")
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, Decimal | PurePath | UUID):
        return str(value)
    if isinstance(value, set | frozenset):
        return list(value)
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(
        f"the tool's result holds a {type(value).__name__}, which is not JSON"
    )


def jsonable(result: Any) -> Any:
    return json.loads(dumps(result, default=_plain))
