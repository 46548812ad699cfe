"""What the asynchronous client does in its own way. Its twin is written by hand."""

import asyncio
import functools
import inspect
from collections.abc import Awaitable, Callable, Coroutine, Generator
from contextlib import AbstractAsyncContextManager
from typing import Any, ParamSpec, TypeVar

from ..types import PendingApproval

P = ParamSpec("P")
T = TypeVar("T")
Managed = TypeVar("Managed", bound=AbstractAsyncContextManager[Any])

Approver = Callable[[PendingApproval], bool | Awaitable[bool]]

sleep = asyncio.sleep


async def approves(approver: Approver, pending: PendingApproval) -> bool:
    answer = approver(pending)
    return (await answer if inspect.isawaitable(answer) else answer) is True


async def blocking(function: Callable[[Any], T], argument: Any) -> T:
    return await asyncio.to_thread(function, argument)


class Enterable(Coroutine[Any, Any, Managed]):
    """A coroutine that `async with` also takes, with no `await`."""

    def __init__(self, coroutine: Coroutine[Any, Any, Managed]) -> None:
        self._coroutine = coroutine

    def __await__(self) -> Generator[Any, None, Managed]:
        return self._coroutine.__await__()

    def send(self, value: Any) -> Any:
        return self._coroutine.send(value)

    def throw(self, *error: Any) -> Any:
        return self._coroutine.throw(*error)

    def close(self) -> None:
        self._coroutine.close()

    async def __aenter__(self) -> Managed:
        self._entered = await self._coroutine
        await self._entered.__aenter__()
        return self._entered

    async def __aexit__(self, *error: Any) -> None:  # noqa: PYI036
        await self._entered.__aexit__(*error)


def enterable(
    method: Callable[P, Coroutine[Any, Any, Managed]],
) -> Callable[P, Enterable[Managed]]:
    @functools.wraps(method)
    def call(*args: P.args, **kwargs: P.kwargs) -> Enterable[Managed]:
        return Enterable(method(*args, **kwargs))

    return call
