"""Carries a call to the space's guest: one connection, and a line of JSON each way."""

from __future__ import annotations

import os

# Importing typing would take longer than all the rest.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping
    from typing import Any


class CapabilityError(Exception):
    """Why a call failed."""

    __module__ = "capabilities"

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message


def exchange(request: bytes) -> bytes:
    import socket

    path = os.environ.get("AGENT_SPACES_CAPABILITY_SOCKET")
    if not path:
        raise OSError("AGENT_SPACES_CAPABILITY_SOCKET is not set")
    with socket.socket(socket.AF_UNIX) as connection:
        # The host bounds a call's time, and an approval may outlast the program's default.
        connection.settimeout(None)
        connection.connect(path)
        try:
            connection.sendall(request)
        except (BrokenPipeError, ConnectionResetError):
            pass  # A request that is too large is answered before its end.
        with connection.makefile("rb") as replies:
            reply = replies.readline()
    if not reply.endswith(b"\n"):
        raise OSError("the connection closed before the answer")
    return reply


def send(capability: str, tool: str, arguments: Mapping[str, Any]) -> Any:
    import json

    call = {"capability": capability, "tool": tool, "arguments": arguments}
    try:
        request = json.dumps(call, allow_nan=False, separators=(",", ":"))
    except (TypeError, ValueError) as error:
        culprit = "the arguments"
        for name, value in arguments.items():
            try:
                json.dumps(value, allow_nan=False)
            except (TypeError, ValueError):
                culprit = name
        message = f"{capability}.{tool}: cannot send {culprit} as JSON: {error}"
        raise CapabilityError("VALIDATION_ERROR", message) from None
    try:
        reply = json.loads(exchange(request.encode() + b"\n"))
    except (OSError, ValueError) as error:
        raise CapabilityError("UNAVAILABLE", f"{capability}.{tool}: {error}") from None
    if failure := reply.get("error"):
        raise CapabilityError(failure["code"], failure["message"])
    return reply.get("result")


def merge(label: str, given: tuple[Any, ...], named: dict[str, Any]) -> dict[str, Any]:
    """Join keyword arguments to the one mapping that may come before them."""
    if not given or len(given) == 1 and given[0] is None:
        return named
    if len(given) > 1 or not hasattr(given[0], "keys"):
        message = f"{label}: pass arguments by name, or as one dict"
        raise CapabilityError("VALIDATION_ERROR", message)
    return {**given[0], **named}


def bind(
    capability: str, tool: str, names: dict[str, str], closed: bool
) -> Callable[..., Any]:
    label = f"{capability}.{tool}"

    def function(*given: Any, **named: Any) -> Any:
        named = {names.get(name, name): value for name, value in named.items()}
        arguments = merge(label, given, named)
        for key in arguments:
            if closed and key not in names.values():
                known = ", ".join(names)
                message = f"{label} has no argument {key!r}; it takes {known}"
                raise CapabilityError("VALIDATION_ERROR", message)
        return send(capability, tool, arguments)

    return function


def define(
    module: dict[str, Any],
    capability: str,
    tools: list[tuple[str, str, dict[str, str], bool, str]],
    types: list[str],
) -> None:
    """Fill a capability's module.

    A tool is its function's name, its own, its arguments' names by their parameters',
    whether it takes no others, and its help.
    """

    def call(tool: str, /, *given: Any, **named: Any) -> Any:
        """Call a tool by its own name, even one that is not listed here."""
        return send(capability, tool, merge(f"{capability}.{tool}", given, named))

    def unlisted(name: str) -> Callable[..., Any]:
        if name.startswith("_"):
            raise AttributeError(name)
        return bind(capability, name, {}, False)

    # Its server is down or still starting, which the host's answer to a call will say.
    if not tools:
        module["__getattr__"] = unlisted

    functions: dict[str, Callable[..., Any]] = {"call": call}
    for name, tool, names, closed, documentation in tools:
        functions[name] = bind(capability, tool, names, closed)
        functions[name].__doc__ = documentation
    # With these, help() lists a function and a process pool can pickle it.
    for name, function in functions.items():
        function.__name__ = function.__qualname__ = name
        function.__module__ = module["__name__"]
    module.update(dict.fromkeys(types, dict), **functions)
    module["__all__"] = list(functions)
    module["__dir__"] = lambda: list(functions)
