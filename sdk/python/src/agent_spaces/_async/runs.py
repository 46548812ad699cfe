"""Runs, their approvals and their streams."""

from __future__ import annotations

import builtins
from collections.abc import AsyncGenerator, Iterable
from contextlib import aclosing
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import httpx

from .. import params, types
from .._deadline import Deadline, Timeout
from .._errors import ConflictError, api_error
from .._http import EVENTS, JSON, Request, segment
from .._wire import decode, decode_value, encode
from .runtime import Approver, approves, enterable, sleep
from .transport import AsyncTransport

if TYPE_CHECKING:
    from typing_extensions import Self


def _path(space_id: str, run_id: str) -> str:
    return f"/spaces{segment(space_id)}/runs{segment(run_id)}"


class AsyncRun(types.Run):
    """A run as last seen. Each method that returns it brings it up to date."""

    succeeded: bool
    "It completed, and all its operations succeeded."

    def __init__(self, transport: AsyncTransport, data: dict[str, Any]) -> None:
        self._transport = transport
        self._load(data)
        self._path = _path(self.space_id, self.id)

    def _load(self, data: dict[str, Any]) -> Self:
        vars(self).update(vars(decode(types.Run, data)))
        # From the raw events, since one of an unknown type may be the failure.
        self.succeeded = self.status == "completed" and all(
            event["success"] or event["type"] == "approvalRequired"
            for event in data["events"]
        )
        return self

    async def refresh(self) -> Self:
        return self._load(await self._transport.call(Request("GET", self._path)))

    async def wait(self, timeout: Timeout = None) -> Self:
        """Waits until a run that is running ends or stops for approval."""
        pause, deadline = 0.02, Deadline(timeout)
        while self.status == "running":
            request = Request("GET", self._path, deadline=deadline)
            if self._load(await self._transport.call(request)).status == "running":
                await sleep(deadline.cap(pause := min(2 * pause, 1.0)) or 0)
        return self

    async def cancel(self) -> Self:
        """Kills the current command, and skips the operations that remain."""
        request = Request("POST", self._path + "/cancel")
        return self._load(await self._transport.call(request))

    async def approve(self, reason: str | None = None) -> Self:
        """Answers `pending_approval`, and waits until the run ends or stops again."""
        return self._load(await self._transport.call(self._answer(True, reason)))

    async def deny(self, reason: str | None = None) -> Self:
        """Refuses `pending_approval`, and waits as `approve` does."""
        return self._load(await self._transport.call(self._answer(False, reason)))

    @enterable
    async def stream_answer(
        self, approved: bool, reason: str | None = None
    ) -> AsyncRunStream:
        """Approves or denies, and follows the rest of the run."""
        request = self._answer(approved is True, reason)
        return await open_stream(self._transport, self.space_id, request, self.events)

    def _answer(self, approved: bool, reason: str | None) -> Request:
        if self.pending_approval is None:
            message = (
                f"run {self.id} was {self.status} when last seen, and asked nothing"
            )
            raise api_error({"code": "CONFLICT", "message": message})
        approval = {
            "operation_id": self.pending_approval.operation_id,
            "decision": "approved" if approved else "denied",
            "reason": reason,
        }
        payload = encode(params.Resumption, {"approval": approval})
        return Request("POST", self._path + "/resume", payload, long_running=True)


async def settle(run: AsyncRun, approver: Approver | None) -> AsyncRun:
    """Has the approver, if there is one, answer all that the run asks."""
    while approver and run.pending_approval:
        approved = await approves(approver, run.pending_approval)
        try:
            await (run.approve() if approved else run.deny())
        except ConflictError:
            # Someone else has answered, or the caller of a tool has stopped waiting.
            asked = run.pending_approval
            await run.refresh()
            if run.pending_approval == asked:
                raise
            await run.wait()
    return run


def _identity(event: types.Event) -> object:
    return event.type, event.operation_id, event.timestamp


class AsyncRunStream:
    """Yields a run's output and events as they come. Leaving does not stop the run."""

    def __init__(
        self,
        transport: AsyncTransport,
        space_id: str,
        request: Request,
        response: httpx.Response,
        earlier: Iterable[types.Event],
    ) -> None:
        self.run_id = response.headers["X-Run-Id"]
        self._transport = transport
        self._path = _path(space_id, self.run_id)
        self._request = request
        self._response = response
        self._seen = {_identity(event) for event in earlier}
        self._begun = False
        self._run: AsyncRun | None = None

    async def __aiter__(self) -> AsyncGenerator[types.Output | types.Event, None]:
        # Asked again under the same key, the server repeats the events but runs nothing.
        first = None if self._begun or self._response.is_closed else self._response
        self._begun = True
        messages = self._transport.follow(lambda: self._request, "run", first)
        async with aclosing(messages):
            async for name, data in messages:
                if name == "output":
                    yield decode(types.Output, data)
                elif name == "run":
                    self._run = AsyncRun(self._transport, data)
                elif name == "event":
                    event = decode_value(types.Event, data)
                    if event and _identity(event) not in self._seen:
                        self._seen.add(_identity(event))
                        yield event

    async def wait(self, timeout: Timeout = None) -> AsyncRun:
        """Leaves the stream, and returns the run once it ends or stops for approval."""
        await self.aclose()
        if self._run is None:
            request = replace(self._request, accept=JSON, deadline=Deadline(timeout))
            data = await self._transport.call(request)
            self._run = AsyncRun(self._transport, data)
        return self._run

    async def cancel(self) -> AsyncRun:
        """Leaves the stream, and cancels the run."""
        await self.aclose()
        data = await self._transport.call(Request("POST", self._path + "/cancel"))
        self._run = AsyncRun(self._transport, data)
        return self._run

    async def aclose(self) -> None:
        await self._response.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.aclose()


async def open_stream(
    transport: AsyncTransport,
    space_id: str,
    request: Request,
    earlier: Iterable[types.Event] = (),
) -> AsyncRunStream:
    request = replace(request, accept=EVENTS)
    response = await transport.send(request, stream=True)
    return AsyncRunStream(transport, space_id, request, response, earlier)


class AsyncRuns:
    """The runs of one space."""

    def __init__(self, transport: AsyncTransport, space_path: str) -> None:
        self._transport = transport
        self._path = space_path + "/runs"

    async def get(self, id: str) -> AsyncRun:
        data = await self._transport.call(Request("GET", self._path + segment(id)))
        return AsyncRun(self._transport, data)

    async def list(
        self, *, status: str | None = None, limit: int | None = None
    ) -> builtins.list[AsyncRun]:
        """Returns them newest first."""
        items = await self._transport.walk(self._path, {"status": status}, limit)
        return [AsyncRun(self._transport, item) for item in items]
