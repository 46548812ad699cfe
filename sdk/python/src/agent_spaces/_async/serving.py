"""Carries out the calls of a capability that this program offers."""

from __future__ import annotations

import asyncio
import contextvars
import inspect
import logging
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from contextlib import aclosing, suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import httpx

from .. import types
from .._deadline import Deadline, Timeout
from .._errors import (
    AgentSpacesError,
    APIConnectionError,
    APIError,
    AtCapacityError,
    NotFoundError,
    TooLargeError,
    UnavailableError,
    ValidationError,
    api_error,
)
from .._http import EVENTS, EventParser, Request, backoff, broken, segment
from .._settings import Settings
from .._tools import DefinedTool, ToolContext, bind, jsonable, offer
from .._wire import decode
from .transport import AsyncTransport

if TYPE_CHECKING:
    from typing_extensions import Self

_log = logging.getLogger("agent_spaces")


async def _in_own_thread(function: Callable[[], Any]) -> Any:
    """In a pool, slow handlers would hold up the rest, and the program's exit."""
    outcome: Future[Any] = Future()

    def work() -> None:
        if outcome.set_running_or_notify_cancel():
            try:
                outcome.set_result(function())
            except BaseException as error:  # noqa: BLE001
                # A future cannot carry StopIteration, and SystemExit would end the loop.
                fit = isinstance(error, Exception) and type(error) is not StopIteration
                outcome.set_exception(error if fit else RuntimeError(repr(error)))

    context = contextvars.copy_context()
    threading.Thread(target=context.run, args=(work,), daemon=True).start()
    return await asyncio.wrap_future(outcome)


def _passes(error: AgentSpacesError) -> bool:
    kinds = APIConnectionError | AtCapacityError | UnavailableError
    internal = isinstance(error, APIError) and error.code == "INTERNAL_ERROR"
    return internal or isinstance(error, kinds)


class AsyncServing:
    """A capability on offer, until it is closed. It reconnects after a drop."""

    capability: types.Capability
    "As the server has it, with its declarations."

    def __init__(
        self,
        settings: Settings,
        name: str,
        tools: Iterable[DefinedTool[..., Any]],
        description: str | None,
    ) -> None:
        tools = list(tools)
        payload = offer(name, description, tools)
        self._offer = Request("POST", "/capabilities", payload, accept=EVENTS, key=None)
        self._name = name
        self._tools = {tool.name: tool for tool in tools}
        self._settings = settings
        self._calls: dict[str, asyncio.Task[None]] = {}
        self._failures = 0

    async def _start(self) -> None:
        self._transport = AsyncTransport(self._settings)
        self._ready = asyncio.Event()
        self._task = asyncio.create_task(self._serve())
        ready = asyncio.create_task(self._ready.wait())
        try:
            await asyncio.wait([ready, self._task], return_when=asyncio.FIRST_COMPLETED)
            if not self._ready.is_set():
                self._task.result()
        except BaseException:
            await self.aclose()
            raise
        finally:
            ready.cancel()

    async def _serve(self) -> None:
        async with aclosing(self._transport.http):
            while True:
                try:
                    await self._listen()
                except AgentSpacesError as error:
                    if not self._ready.is_set():
                        raise
                    if not _passes(error):
                        _log.warning("stopped serving %s: %s", self._name, error)
                        raise
                    _log.info("offering %s again after: %s", self._name, error)
                await asyncio.sleep(backoff(self._failures))
                self._failures += 1

    async def _listen(self) -> None:
        """Serves one connection, whose end, however it comes, is an error."""
        response = await self._transport.send(self._offer, stream=True)
        parser = EventParser()
        try:
            async with aclosing(response):
                async for chunk in response.aiter_bytes():
                    for name, data in parser.feed(chunk):
                        self._receive(name, data)
            raise broken(self._settings, EOFError("the stream ended"))
        except httpx.RequestError as cause:
            raise broken(self._settings, cause) from cause
        finally:
            # The server has failed them, so nobody waits for their answers.
            for call in self._calls.values():
                call.cancel()
            await asyncio.gather(*self._calls.values(), return_exceptions=True)

    def _receive(self, name: str, data: Any) -> None:
        if name == "ready":
            self.capability = decode(types.Capability, data)
            self._failures = 0
            self._ready.set()
        elif name == "call":
            task = self._calls[data["id"]] = asyncio.create_task(self._answer(data))
            task.add_done_callback(lambda _: self._calls.pop(data["id"], None))
        elif name == "cancel" and data["id"] in self._calls:
            self._calls[data["id"]].cancel()
        elif name == "replaced":
            message = f"this key has offered {self._name} again, from elsewhere"
            raise api_error({"code": "CONFLICT", "message": message})

    async def _answer(self, call: dict[str, Any]) -> None:
        path = f"/capabilities{segment(self._name)}/calls{segment(call['id'])}"
        # A call takes one answer, so a repeat is harmless, and the server need keep none.
        request = Request("POST", path, await self._carry_out(call), key=None)
        try:
            try:
                await self._transport.call(request)
            except (TooLargeError, ValidationError) as error:
                failure = {"error": f"the tool's result was refused: {error}"}
                await self._transport.call(replace(request, payload=failure))
        except NotFoundError:
            pass  # The caller has left.
        except AgentSpacesError as error:
            _log.warning("could not answer a call of %s: %s", call["tool"], error)

    async def _carry_out(self, call: dict[str, Any]) -> dict[str, Any]:
        context = ToolContext(space_id=call["spaceId"], cancelled=threading.Event())
        try:
            tool = self._tools[call["tool"]]
            handler = bind(tool, call["arguments"], context)
            if inspect.iscoroutinefunction(tool.handler):
                result = handler()
            else:
                result = await _in_own_thread(handler)
            if inspect.isawaitable(result):
                result = await result
            return {"result": jsonable(result)}
        except asyncio.CancelledError:
            context.cancelled.set()
            raise
        except Exception as error:  # noqa: BLE001
            _log.info("the tool %s failed", call["tool"], exc_info=True)
            return {"error": f"{type(error).__name__}: {error}".removesuffix(": ")}

    @property
    def closed(self) -> bool:
        return self._task.done()

    async def wait(self, timeout: Timeout = None) -> None:
        """Waits until it is closed. If it stopped by itself, this raises the reason."""
        deadline = Deadline(timeout)
        await asyncio.wait([self._task], timeout=deadline.cap(None))
        if not self._task.done():
            raise deadline.error()
        if not self._task.cancelled():
            self._task.result()

    async def aclose(self) -> None:
        """Withdraws the capability, and cancels the calls under way."""
        # httpx can swallow a cancellation that comes as it connects.
        while not self._task.done():
            self._task.cancel()
            await asyncio.wait([self._task], timeout=1)
        with suppress(AgentSpacesError):
            await self.wait()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.aclose()
