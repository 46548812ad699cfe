# Generated from _async/tasks.py by scripts/generate. Do not edit.
# fmt: off
# ruff: noqa
"""Tasks, for which the server's model writes a program."""

from __future__ import annotations

import builtins
from collections.abc import Generator, Mapping, Sequence
from contextlib import closing
from typing import TYPE_CHECKING, Any, Literal

from .. import params, types
from .._deadline import Deadline, Timeout
from .._http import EVENTS, Request, segment
from .._wire import decode, encode
from .transport import Transport

if TYPE_CHECKING:
    from typing_extensions import Self


class Task(types.Task):
    """A task as last seen. Each method that returns it brings it up to date."""

    def __init__(self, transport: Transport, data: dict[str, Any]) -> None:
        self._transport = transport
        self._load(data)
        self._path = "/tasks" + segment(self.id)

    def _load(self, data: dict[str, Any]) -> Self:
        vars(self).update(vars(decode(types.Task, data)))
        return self

    @property
    def succeeded(self) -> bool:
        return self.status in ("verified", "ran")

    def refresh(self) -> Self:
        return self._load(self._transport.call(Request("GET", self._path)))

    def follow(
        self, *, timeout: Timeout = None
    ) -> Generator[types.TaskEvent, None]:
        """Yields its steps from the first, until it is no longer running."""
        count, deadline = 0, Deadline(timeout)

        def request() -> Request:
            path, query = self._path + "/events", {"from": count}
            return Request("GET", path, query=query, accept=EVENTS, deadline=deadline)

        with closing(self._transport.follow(request, "task")) as messages:
            for name, data in messages:
                if name == "event":
                    count += 1
                    yield decode(types.TaskEvent, data)
                elif name == "task":
                    self._load(data)

    def wait(self, timeout: Timeout = None) -> Self:
        """Waits until it is no longer running."""
        for _ in self.follow(timeout=timeout):
            pass
        return self

    def resume(self, *, max_attempts: int | None = None) -> Self:
        """Continues a failed or interrupted task, and returns at once."""
        payload = encode(params.TaskResumption, {"max_attempts": max_attempts})
        request = Request("POST", self._path + "/resume", payload)
        return self._load(self._transport.call(request))

    def cancel(self) -> Self:
        request = Request("POST", self._path + "/cancel")
        return self._load(self._transport.call(request))


class Tasks:
    """The key's tasks."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    def create(
        self,
        task: str,
        *,
        test: str | None = None,
        language: Literal["python", "typescript", "shell"] | None = None,
        swarm: bool = False,
        max_attempts: int | None = None,
        capabilities: Sequence[str] | None = None,
        secrets: Mapping[str, str] | None = None,
    ) -> Task:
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
        return Task(self._transport, self._transport.call(request))

    def get(self, id: str) -> Task:
        request = Request("GET", "/tasks" + segment(id))
        return Task(self._transport, self._transport.call(request))

    def list(
        self, *, status: str | None = None, limit: int | None = None
    ) -> builtins.list[Task]:
        """Returns them newest first."""
        items = self._transport.walk("/tasks", {"status": status}, limit)
        return [Task(self._transport, item) for item in items]
