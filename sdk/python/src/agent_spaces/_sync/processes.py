# Generated from _async/processes.py by scripts/generate. Do not edit.
# fmt: off
# ruff: noqa
"""What goes on running in a space: processes, sessions and kernels."""

from __future__ import annotations

import base64
import builtins
from collections.abc import Generator
from contextlib import closing, suppress
from typing import TYPE_CHECKING, Any, Literal

from .. import params, types
from .._deadline import Deadline, Timeout
from .._errors import NotFoundError
from .._http import EVENTS, Request, segment
from .._wire import decode, encode
from .runtime import enterable
from .transport import Transport

if TYPE_CHECKING:
    from typing_extensions import Self

_LARGEST_INPUT = 1 << 20

Stream = Literal["stdout", "stderr"]


class Process(types.Process):
    """A process as last seen. As a context manager it is killed at the end."""

    def __init__(
        self, transport: Transport, parent: str, data: dict[str, Any]
    ) -> None:
        self._transport = transport
        self._load(data)
        self._path = parent + segment(self.id)

    def _load(self, data: dict[str, Any]) -> Self:
        vars(self).update(vars(decode(types.Process, data)))
        return self

    def refresh(self) -> Self:
        return self._load(self._transport.call(Request("GET", self._path)))

    def read(
        self, offset: int = 0, *, stream: Stream | None = None
    ) -> types.ProcessOutput:
        """Returns the output from a byte offset on, without waiting for more.

        The `stream` "stderr" needs a process with `separate_stderr`.
        """
        query = {"from": offset, "stream": stream}
        request = Request("GET", self._path + "/output", query=query)
        return decode(types.ProcessOutput, self._transport.call(request))

    def follow(
        self, offset: int = 0, *, stream: Stream | None = None, timeout: Timeout = None
    ) -> Generator[types.ProcessOutput, None]:
        """Yields the output until the process exits, which sets `exit_code`."""
        deadline = Deadline(timeout)

        def request() -> Request:
            path, query = self._path + "/output", {"from": offset, "stream": stream}
            return Request("GET", path, query=query, accept=EVENTS, deadline=deadline)

        with closing(self._transport.follow(request, "exit")) as messages:
            for name, data in messages:
                if name == "output":
                    offset = data["next"]
                    yield decode(types.ProcessOutput, data)
                elif name == "exit":
                    self._load(data)

    def wait(self, timeout: Timeout = None) -> Self:
        """Waits until it exits, or raises WaitTimeoutError and leaves it running."""
        for _ in self.follow(self.output_bytes, timeout=timeout):
            pass
        return self

    def write(self, data: str | bytes = b"", *, close: bool = False) -> None:
        """Writes to its input, which `close` then ends."""
        raw = data.encode() if isinstance(data, str) else data
        for start in range(0, max(len(raw), 1), _LARGEST_INPUT):
            end = start + _LARGEST_INPUT
            payload = {
                "data": base64.b64encode(raw[start:end]).decode(),
                "encoding": "base64",
                "close": close and end >= len(raw),
            }
            self._transport.call(Request("POST", self._path + "/input", payload))

    def signal(self, name: str = "SIGTERM") -> Self:
        """Sends a signal to its process group."""
        request = Request("POST", self._path + "/signal", {"signal": name})
        return self._load(self._transport.call(request))

    def delete(self) -> None:
        """Kills it with all that it started, and forgets it. It may be repeated."""
        with suppress(NotFoundError):
            self._load(self._transport.call(Request("DELETE", self._path)))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.delete()


class Processes:
    """The commands that run on their own in one space."""

    def __init__(self, transport: Transport, space_path: str) -> None:
        self._transport = transport
        self._path = space_path + "/processes"

    @enterable
    def start(
        self,
        command: str,
        *,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        user: str | None = None,
        pty: bool = False,
        cols: int | None = None,
        rows: int | None = None,
        separate_stderr: bool = False,
        from_session: str | None = None,
    ) -> Process:
        """Starts a command that has no timeout."""
        terminal = {"pty": pty, "cols": cols, "rows": rows}
        options = {"command": command, "cwd": cwd, "env": env, "user": user, **terminal}
        options["separate_stderr"] = separate_stderr or None
        options["from_session"] = from_session
        request = Request("POST", self._path, encode(params.ProcessOptions, options))
        data = self._transport.call(request)
        return Process(self._transport, self._path, data)

    def get(self, id: str) -> Process:
        data = self._transport.call(Request("GET", self._path + segment(id)))
        return Process(self._transport, self._path, data)

    def list(
        self, *, status: str | None = None, limit: int | None = None
    ) -> builtins.list[Process]:
        """Returns them newest first."""
        items = self._transport.walk(self._path, {"status": status}, limit)
        return [Process(self._transport, self._path, item) for item in items]


class Sessions:
    """The shells that `exec` has started in one space, for commands with a `session`."""

    def __init__(self, transport: Transport, space_path: str) -> None:
        self._transport = transport
        self._path = space_path + "/sessions"

    def list(self) -> builtins.list[types.Session]:
        items = self._transport.call(Request("GET", self._path))
        return [decode(types.Session, item) for item in items]

    def stop(self, name: str) -> None:
        """Ends a session, with its state and all that its commands started."""
        path = self._path + segment(name)
        self._transport.call(Request("DELETE", path, repeatable=False))


class Kernels:
    """The kernels that `run_code` has started in one space."""

    def __init__(self, transport: Transport, space_path: str) -> None:
        self._transport = transport
        self._path = space_path + "/kernels"

    def list(self) -> builtins.list[types.Kernel]:
        items = self._transport.call(Request("GET", self._path))
        return [decode(types.Kernel, item) for item in items]

    def fork(self, source: str, target: str) -> types.Kernel:
        """Copies a context's Python kernel, with its variables, into a new context."""
        path = self._path + segment(source) + "/fork"
        data = self._transport.call(Request("POST", path, {"context": target}))
        return decode(types.Kernel, data)

    def stop(self, context: str = "default") -> None:
        """Ends a context's kernels, with their state and all that they started."""
        path = self._path + segment(context)
        self._transport.call(Request("DELETE", path, repeatable=False))
