"""Serves a capability from an event loop in a thread. It is written by hand."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Iterable
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from .. import types
from .._async.serving import AsyncServing
from .._deadline import Deadline, Timeout
from .._settings import Settings
from .._tools import DefinedTool

if TYPE_CHECKING:
    from typing_extensions import Self


class Serving:
    """A capability on offer, until it is closed. It reconnects after a drop."""

    def __init__(
        self,
        settings: Settings,
        name: str,
        tools: Iterable[DefinedTool[..., Any]],
        description: str | None,
    ) -> None:
        self._inner = AsyncServing(settings, name, tools, description)
        self._stop: Future[None] = Future()
        self._ready: Future[None] = Future()
        self._ended: Future[None] = Future()
        self._thread = threading.Thread(target=self._work, daemon=True)

    def _start(self) -> None:
        self._thread.start()
        try:
            self._ready.result()
        except BaseException:
            self.close()
            raise

    def _work(self) -> None:
        try:
            with suppress(asyncio.CancelledError):
                asyncio.run(self._serve())
            self._ended.set_result(None)
        except BaseException as error:  # noqa: BLE001
            self._ended.set_exception(error)
            if not self._ready.done():
                self._ready.set_exception(error)

    async def _serve(self) -> None:
        task = asyncio.current_task()
        assert task
        asyncio.wrap_future(self._stop).add_done_callback(lambda _: task.cancel())
        await self._inner._start()
        self._ready.set_result(None)
        async with self._inner:
            await self._inner.wait()

    @property
    def capability(self) -> types.Capability:
        """As the server has it, with its declarations."""
        return self._inner.capability

    @property
    def closed(self) -> bool:
        return self._ended.done()

    def wait(self, timeout: Timeout = None) -> None:
        """Waits until it is closed. If it stopped by itself, this raises the reason."""
        deadline = Deadline(timeout)
        if not wait([self._ended], deadline.cap(None)).done:
            raise deadline.error()
        self._ended.result()

    def close(self) -> None:
        """Withdraws the capability, and cancels the calls under way."""
        self._stop.cancel()
        with suppress(
            RuntimeError
        ):  # A handler on the loop's own thread cannot join it.
            self._thread.join()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()
