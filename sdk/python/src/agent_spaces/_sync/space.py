# Generated from _async/space.py by scripts/generate. Do not edit.
# fmt: off
# ruff: noqa
"""One space, and all that can be done in it."""

from __future__ import annotations

import base64
import math
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any, TypeVar

import httpx

from .. import params, types
from .._errors import ApprovalRequiredError, OperationError, api_error
from .._http import Request, broken, segment
from .._toolkit import ToolResult
from .._wire import decode, encode
from .files import Files
from .processes import Kernels, Processes, Sessions
from .runs import Run, Runs, RunStream, open_stream, settle
from .runtime import Approver, enterable
from .transport import Transport

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

EventT = TypeVar("EventT", types.ShellEvent, types.CodeEvent)


def _count(duration: float | timedelta | None, per_second: int) -> int | None:
    """Rounds up, since zero would ask for the default."""
    if isinstance(duration, timedelta):
        duration = duration.total_seconds()
    return None if duration is None else math.ceil(duration * per_second)


def _outcome(run: Run, kind: type[EventT]) -> EventT:
    """Returns the event of a run's only operation, or raises why it did not run."""
    if pending := run.pending_approval:
        advice = "pass approve=, or answer this error's run"
        raise ApprovalRequiredError(f"{pending.reason}; {advice}", run)
    for event in reversed(run.events):
        if isinstance(event, kind):
            if event.error:
                raise OperationError(event.error, run)
            return event
    for event in run.events:
        if isinstance(event, types.PolicyDeniedEvent):
            details = {
                key: vars(event)[key] for key in ("rule", "reason", "suggestion")
            }
            text = "; ".join(filter(None, [event.reason, event.suggestion]))
            message = f"denied by the policy: {text}"
            raise api_error(
                {"code": "POLICY_DENIED", "message": message, "details": details}
            )
        if isinstance(event, types.ErrorEvent):
            raise OperationError(event.message, run)
    raise OperationError(f"run {run.id} is {run.status}", run)


class Space(types.Space):
    """A space as last seen. As a context manager it is destroyed at the end."""

    def __init__(self, transport: Transport, data: dict[str, Any]) -> None:
        self._transport = transport
        self._load(data)
        self._path = "/spaces" + segment(self.id)
        self.files = Files(transport, self._path)
        self.runs = Runs(transport, self._path)
        self.processes = Processes(transport, self._path)
        self.sessions = Sessions(transport, self._path)
        self.kernels = Kernels(transport, self._path)

    def _load(self, data: dict[str, Any]) -> Self:
        vars(self).update(vars(decode(types.Space, data)))
        return self

    def _post(self, route: str, payload: Any = None) -> Any:
        request = Request("POST", self._path + route, payload, long_running=True)
        return self._transport.call(request)

    def _start(self, operations: Sequence[object], stop_on_error: bool) -> Request:
        message = {"operations": operations, "stop_on_error": stop_on_error}
        payload = encode(params.Message, message)
        return Request("POST", self._path + "/runs", payload, long_running=True)

    def run(
        self,
        operations: Sequence[params.Operation],
        *,
        stop_on_error: bool = False,
        approve: Approver | None = None,
    ) -> Run:
        """Runs operations in order, and waits until they end.

        What needs approval is put to `approve`. Without it, the run returns waiting.
        """
        data = self._transport.call(self._start(operations, stop_on_error))
        return settle(Run(self._transport, data), approve)

    @enterable
    def stream(
        self, operations: Sequence[params.Operation], *, stop_on_error: bool = False
    ) -> RunStream:
        """Starts a run, and returns its output and events as they come."""
        request = self._start(operations, stop_on_error)
        return open_stream(self._transport, self.id, request)

    def _perform(
        self, kind: type[EventT], approve: Approver | None, /, **operation: Any
    ) -> EventT:
        operations: list[Any] = [operation]
        return _outcome(self.run(operations, approve=approve), kind)

    def exec(
        self,
        command: str | Sequence[str],
        *,
        session: str | None = None,
        from_session: str | None = None,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        user: str | None = None,
        stdin: str | bytes | None = None,
        timeout: float | timedelta | None = None,
        approve: Approver | None = None,
    ) -> types.ShellEvent:
        """Runs a command for up to `timeout` seconds. Its failure raises nothing.

        A list is a program and its arguments, which no shell reads. Commands of
        one `session` share a shell, with its directory, variables and functions.
        """
        fields: dict[str, Any] = {"session": session, "from_session": from_session}
        if isinstance(command, str):
            fields["command"] = command
        else:
            fields["argv"] = list(command)
        if isinstance(stdin, bytes):
            fields["stdin_base64"] = base64.b64encode(stdin).decode()
        else:
            fields["stdin"] = stdin
        return self._perform(
            types.ShellEvent,
            approve,
            type="shell",
            cwd=cwd,
            env=env,
            user=user,
            timeout=_count(timeout, 1000),
            **fields,
        )

    def run_code(
        self,
        code: str,
        *,
        language: str | None = None,
        context: str | None = None,
        timeout: float | timedelta | None = None,
        approve: Approver | None = None,
    ) -> types.CodeEvent:
        """Runs a cell. Cells of one context and language share their state.

        `language` is python (the default), javascript, typescript, bash or a kernelspec.
        """
        return self._perform(
            types.CodeEvent,
            approve,
            type="code",
            code=code,
            language=language,
            context=context,
            timeout=_count(timeout, 1000),
        )

    def call_tool(self, name: str, arguments: object) -> ToolResult:
        """Carries out a model's call of a ready-made tool. A failure is a result.

        `arguments` is a dict or its JSON text. What needs approval is denied.
        """
        data = self._post("/tools", {"name": name, "arguments": arguments})
        return ToolResult(**vars(decode(types.ToolResult, data)))

    def refresh(self) -> Self:
        return self._load(self._transport.call(Request("GET", self._path)))

    def update(self, **changes: Unpack[params.SpaceUpdate]) -> Self:
        """Metadata is merged, and a value of None removes its key."""
        request = Request("PATCH", self._path, encode(params.SpaceUpdate, changes))
        return self._load(self._transport.call(request))

    def usage(self) -> types.SpaceUsage:
        """What it takes up now. Asking does not wake it."""
        request = Request("GET", self._path + "/usage")
        return decode(types.SpaceUsage, self._transport.call(request))

    def extend(self, duration: float | timedelta) -> Self:
        """Postpones its expiry by a number of seconds."""
        payload = {"duration": _count(duration, 1)}
        return self._load(self._post("/extend", payload))

    def pause(self, *, keep_processes: bool = False) -> Self:
        """Ends its processes and frees its memory, or with `keep_processes`
        freezes them. Its next use wakes it."""
        payload = {"keepProcesses": keep_processes}
        return self._load(self._post("/pause", payload))

    @enterable
    def fork(self, **options: Unpack[params.ForkOptions]) -> Space:
        """Makes a space with its files and settings, but none of its processes."""
        data = self._post("/fork", encode(params.ForkOptions, options))
        return Space(self._transport, data)

    def snapshot(self, name: str) -> types.Image:
        """Saves its files under a name that can then be given as an `image`."""
        return decode(types.Image, self._post("/snapshots", {"name": name}))

    def preview(
        self, port: int, *, ttl_seconds: int | None = None
    ) -> types.Preview:
        """Returns a URL at which a browser reaches a port, with no API key."""
        options = {"port": port, "ttl_seconds": ttl_seconds}
        data = self._post("/previews", encode(params.PreviewOptions, options))
        return decode(types.Preview, data)

    def desktop(self) -> types.Desktop:
        """Starts a browser and an editor, unless they run, and returns new links."""
        return decode(types.Desktop, self._post("/desktop"))

    def fetch(
        self,
        port: int,
        path: str = "/",
        *,
        method: str = "GET",
        headers: Mapping[str, str] | None = None,
        content: str | bytes | None = None,
        json: Any = None,
    ) -> httpx.Response:
        """Sends one request to a port. Any status is a response, and none is retried."""
        settings = self._transport.settings
        # Dots are resolved first, so that none can climb to another route.
        target = httpx.URL("http://space/" + path.removeprefix("/")).raw_path.decode()
        request = httpx.Request(
            method,
            f"{settings.base_url}/v1{self._path}/ports/{port:d}{target}",
            headers=headers,
            content=content,
            json=json,
            extensions={"timeout": httpx.Timeout(settings.timeout).as_dict()},
        )
        request.headers["Authorization"] = f"Bearer {settings.api_key}"
        try:
            return self._transport.http.send(request)
        except httpx.RequestError as cause:
            raise broken(settings, cause) from cause

    def audit(
        self,
        *,
        kind: str | None = None,
        outcome: str | None = None,
        limit: int | None = None,
    ) -> list[types.AuditEntry]:
        """Returns its audit log, newest first."""
        path, query = self._path + "/audit", {"kind": kind, "status": outcome}
        # No two entries of a space have the same time.
        items = self._transport.walk(path, query, limit, ("timestamp",))
        return [decode(types.AuditEntry, item) for item in items]

    def destroy(self) -> None:
        """Ends its processes and deletes its files. It may be repeated."""
        data = self._transport.call(Request("DELETE", self._path))
        vars(self).update(vars(decode(types.DestroyedSpace, data)))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.destroy()
