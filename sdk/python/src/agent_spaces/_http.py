"""Requests, retries and server-sent events, with no I/O."""

import json
import random
import socket
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote

import httpx

from ._deadline import Deadline
from ._errors import (
    AgentSpacesError,
    APIConnectionError,
    AtCapacityError,
    UnavailableError,
    api_error,
    invalid,
)
from ._settings import Settings
from ._wire import dumps

JSON = "application/json"
BYTES = "application/octet-stream"
TAR = "application/x-tar"
EVENTS = "text/event-stream"

_CONNECT_TIMEOUT = 10.0
_LONGEST_SILENCE = 60.0  # a quiet stream gets a comment every 15 seconds
_LONG_WAIT = 10.0
_MAX_FAULTS = 5  # so that a wrong address is soon reported


@dataclass
class Request:
    """One request, however many attempts it takes."""

    method: str
    path: str
    "Escaped, and under /v1."
    payload: Any = None
    query: Mapping[str, Any] = field(default_factory=dict)
    content: Any = None
    "Raw bytes, or an iterable that gives them all each time."
    content_type: str = BYTES
    accept: str = JSON
    long_running: bool = False
    "It takes as long as its work does, which the server bounds."
    repeatable: bool = True
    "A second attempt does no harm, even if the first took effect."
    deadline: Deadline = field(default_factory=Deadline)
    key: str | None = field(default_factory=lambda: str(uuid.uuid4()))

    def build(self, settings: Settings) -> httpx.Request:
        headers = {"Authorization": f"Bearer {settings.api_key}", "Accept": self.accept}
        content = self.content
        if self.payload is not None:
            content, headers["Content-Type"] = dumps(self.payload), JSON
        elif content is not None:
            headers["Content-Type"] = self.content_type
        if self.method == "POST" and self.key:
            headers["Idempotency-Key"] = self.key
        read = _LONGEST_SILENCE if self.accept == EVENTS else settings.timeout
        timeout = httpx.Timeout(
            self.deadline.cap(settings.timeout),
            connect=self.deadline.cap(_CONNECT_TIMEOUT),
            read=self.deadline.cap(None if self.long_running else read),
        )
        return httpx.Request(
            self.method,
            f"{settings.base_url}/v1{self.path}",
            params={k: v for k, v in self.query.items() if v is not None},
            headers=headers,
            content=content,
            extensions={"timeout": timeout.as_dict()},
        )


def keep_alive(connection: socket.socket) -> None:
    """Breaks the connection a minute after its peer vanishes, however long the wait."""
    # macOS has another name for the first.
    probes = {"KEEPIDLE": 15, "KEEPALIVE": 15, "KEEPINTVL": 15, "KEEPCNT": 3}
    with suppress(OSError):  # a connection that has broken says so when it is used
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for name, value in probes.items():
            if option := getattr(socket, "TCP_" + name, None):
                connection.setsockopt(socket.IPPROTO_TCP, option, value)


def segment(text: str) -> str:
    """Escapes one element of a path, so that nothing resolves it as . or .."""
    if not text:
        raise invalid("an id or a name is empty")
    if text in (".", ".."):
        return "/" + "%2E" * len(text)
    return "/" + quote(text, safe="", errors="surrogateescape")


def answers(request: Request, response: httpx.Response) -> bool:
    media_type = response.headers.get("Content-Type", "").partition(";")[0]
    return response.is_success and media_type == request.accept


def refusal(settings: Settings, response: httpx.Response) -> AgentSpacesError:
    """Explains a response, already read, that is not what was asked for."""
    try:
        request_id = response.headers.get("X-Request-Id")
        return api_error(response.json()["error"], response.status_code, request_id)
    except (ValueError, LookupError, TypeError):
        return APIConnectionError(
            f"{settings.base_url} answered with status {response.status_code} and type"
            f" {response.headers.get('Content-Type')!r}, which is not what an"
            " Agent Spaces server sends; check the base URL"
        )


def backoff(failures: int) -> float:
    return min(0.25 * 2.0 ** min(failures, 8), 5.0) * random.uniform(0.5, 1.0)


class Retries:
    """After a failure, gives the seconds until the next attempt, or raises."""

    def __init__(self, settings: Settings, request: Request) -> None:
        self._settings = settings
        self._request = request
        self._failures = 0
        self._attempted = time.monotonic()
        self._left = settings.retry_for

    def after_refusal(self, response: httpx.Response) -> float:
        error = refusal(self._settings, response)
        asked = response.headers.get("Retry-After", "")
        wait = min(int(asked), 60) if asked.isdecimal() else 0
        if isinstance(error, AtCapacityError):
            return self._spend(error, max(wait, 1) * random.uniform(1.0, 1.25))
        if isinstance(error, UnavailableError):
            return self._count(error, wait)
        if isinstance(error, APIConnectionError) and response.is_server_error:
            return self._after_loss(error)  # a gateway's own page
        raise error

    def after_break(self, cause: Exception) -> float:
        self._request.deadline.check()  # which may be what broke it
        error = broken(self._settings, cause)
        if isinstance(cause, httpx.ConnectError | httpx.ConnectTimeout):
            return self._count(error)
        return self._after_loss(error)

    def _after_loss(self, error: AgentSpacesError) -> float:
        if not self._request.repeatable:
            raise error
        # Proxies cut long waits short, which says nothing against the server.
        lasts = self._request.long_running or self._request.accept == EVENTS
        timed_out = isinstance(error.__cause__, httpx.TimeoutException)
        if lasts and not timed_out and time.monotonic() - self._attempted > _LONG_WAIT:
            self._failures, self._left = 0, self._settings.retry_for
        return self._count(error)

    def _count(self, error: AgentSpacesError, at_least: float = 0) -> float:
        self._failures += 1
        if self._failures >= _MAX_FAULTS:
            raise error
        return self._spend(error, max(at_least, backoff(self._failures - 1)))

    def _spend(self, error: AgentSpacesError, wait: float) -> float:
        if self._left <= 0:
            raise error
        wait = self._request.deadline.cap(min(wait, self._left)) or 0.0
        self._left -= wait
        self._attempted = time.monotonic() + wait
        return wait


def broken(settings: Settings, cause: Exception) -> APIConnectionError:
    reason = str(cause) or type(cause).__name__
    if isinstance(cause, httpx.ConnectError):
        reason += "; is `spaces serve` running there?"
    error = APIConnectionError(f"no answer from {settings.base_url}: {reason}")
    error.__cause__ = cause
    return error


class EventParser:
    """Reads server-sent events. httpx's own lines would also end at U+2028."""

    def __init__(self) -> None:
        self._partial = bytearray()
        self._name = ""
        self._data: list[bytes] = []

    def feed(self, chunk: bytes) -> Iterator[tuple[str, Any]]:
        *ends, rest = chunk.split(b"\n")
        for end in ends:
            line, self._partial = bytes(self._partial + end).rstrip(b"\r"), bytearray()
            label, _, value = line.partition(b":")
            if label == b"event":
                self._name = value.strip().decode()
            elif label == b"data":
                self._data.append(value)
            elif not line:
                name, data, self._name, self._data = self._name, self._data, "", []
                if name == "error":
                    raise api_error(json.loads(b"\n".join(data)))
                if data:
                    yield name, json.loads(b"\n".join(data))
        self._partial += rest
