"""Tasks, for which the server's model writes a program."""

from __future__ import annotations

import builtins
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import aclosing
from typing import TYPE_CHECKING, Any, Literal

from .. import params, types
from .._deadline import Deadline, Timeout
from .._http import EVENTS, Request, segment
from .._wire import decode, encode
from .transport import AsyncTransport

if TYPE_CHECKING:
    from typing_extensions import Self


class AsyncTask(types.Task):
    """A task as last seen. Each method that returns it brings it up to date."""

    def __init__(self, transport: AsyncTransport, data: dict[str, Any]) -> None:
        self._transport = transport
        self._load(data)
        self._path = "/tasks" + segment(self.id)

    def _load(self, data: dict[str, Any]) -> Self:
        vars(self).update(vars(decode(types.Task, data)))
        return self

    @property
    def succeeded(self) -> bool:
        return self.status in ("verified", "ran")

    async def refresh(self) -> Self:
        return self._load(await self._transport.call(Request("GET", self._path)))

    async def follow(
        self, *, timeout: Timeout = None
    ) -> AsyncGenerator[types.TaskEvent, None]:
        """Yields its steps from the first, until it is no longer running."""
        count, deadline = 0, Deadline(timeout)

        def request() -> Request:
            path, query = self._path + "/events", {"from": count}
            return Request("GET", path, query=query, accept=EVENTS, deadline=deadline)

        async with aclosing(self._transport.follow(request, "task")) as messages:
            async for name, data in messages:
                if name == "event":
                    count += 1
                    yield decode(types.TaskEvent, data)
                elif name == "task":
                    self._load(data)

    async def wait(self, timeout: Timeout = None) -> Self:
        """Waits until it is no longer running."""
        async for _ in self.follow(timeout=timeout):
            pass
        return self

    async def resume(self, *, max_attempts: int | None = None) -> Self:
        """Continues a failed or interrupted task, and returns at once."""
        payload = encode(params.TaskResumption, {"max_attempts": max_attempts})
        request = Request("POST", self._path + "/resume", payload)
        return self._load(await self._transport.call(request))

    async def cancel(self) -> Self:
        request = Request("POST", self._path + "/cancel")
        return self._load(await self._transport.call(request))


class AsyncTasks:
    """The key's tasks."""

    def __init__(self, transport: AsyncTransport) -> None:
        self._transport = transport

    async def create(
        self,
        task: str,
        *,
        test: str | None = None,
        language: Literal["python", "typescript", "shell"] | None = None,
        swarm: bool = False,
        max_attempts: int | None = None,
        capabilities: Sequence[str] | None = None,
        secrets: Mapping[str, str] | None = None,
    ) -> AsyncTask:
        """Returns at once. `test` is code that runs after the program."""
        options = {
            "task": task,
            "test": test,
            "language": language,
            "swarm": swarm,
            "max_attempts": max_attempts,
            "capabilities": capabilities,
            "secrets": secrets,
        }
        request = Request("POST", "/tasks", encode(params.TaskOptions, options))
        return AsyncTask(self._transport, await self._transport.call(request))

    async def get(self, id: str) -> AsyncTask:
        request = Request("GET", "/tasks" + segment(id))
        return AsyncTask(self._transport, await self._transport.call(request))

    async def list(
        self, *, status: str | None = None, limit: int | None = None
    ) -> builtins.list[AsyncTask]:
        """Returns them newest first."""
        items = await self._transport.walk("/tasks", {"status": status}, limit)
        return [AsyncTask(self._transport, item) for item in items]
