"""The timeout of `wait` and `follow`, across all their requests."""

import math
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta

import httpx

from ._errors import WaitTimeoutError, invalid

Timeout = float | timedelta | None
"Seconds, or None for no limit."


class Deadline:
    """A timeout that has begun."""

    def __init__(self, timeout: Timeout = None) -> None:
        if isinstance(timeout, timedelta):
            timeout = timeout.total_seconds()
        if timeout is not None and not timeout >= 0:
            raise invalid("timeout must be a number of seconds, 0 or more")
        self._timeout = timeout
        self._end = math.inf if timeout is None else time.monotonic() + timeout

    def error(self) -> WaitTimeoutError:
        message = f"the wait timed out after {self._timeout:g} s, and ended nothing"
        return WaitTimeoutError(message)

    def check(self) -> None:
        self.cap(None)

    def cap(self, seconds: float | None) -> float | None:
        """Cuts a duration down to the time that is left, or raises if none is."""
        left = self._end - time.monotonic()
        if left <= 0:
            raise self.error()
        if left > threading.TIMEOUT_MAX:
            return seconds
        return left if seconds is None else min(seconds, left)

    @contextmanager
    def breaking(self, response: httpx.Response) -> Iterator[None]:
        """Breaks a stream at the deadline. httpx can only bound each of its reads."""
        left = self.cap(None)
        if left is None:
            yield
            return
        connection = response.extensions["network_stream"].get_extra_info("socket")

        def shut_down() -> None:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

        timer = threading.Timer(left, shut_down)
        timer.daemon = True
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
