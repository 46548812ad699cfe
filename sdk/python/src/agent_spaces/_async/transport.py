"""Sends requests, retries them, walks pages and follows streams."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Callable, Mapping
from contextlib import aclosing
from typing import Any

import httpx

from .._http import EventParser, Request, Retries, answers, keep_alive, refusal
from .._settings import Settings
from .runtime import sleep

_PAGE_SIZE = 100


# A socket option would need a transport of our own, and so lose the proxy settings.
async def _trace(event: str, info: dict[str, Any]) -> None:
    if event.endswith(".connect_tcp.complete"):
        keep_alive(info["return_value"].get_extra_info("socket"))


class AsyncTransport:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        # With a bound on connections, long runs would keep their own cancel waiting.
        limits = httpx.Limits(max_connections=None, max_keepalive_connections=32)
        # Given a transport, httpx ignores HTTP_PROXY and its kin.
        direct = None
        if settings.direct:
            direct = httpx.AsyncHTTPTransport(verify=settings.verify, limits=limits)
        self.http = httpx.AsyncClient(
            transport=direct, verify=settings.verify, limits=limits
        )

    async def send(self, request: Request, *, stream: bool = False) -> httpx.Response:
        """Returns a success. With `stream` it is unread, and the caller closes it."""
        retries = Retries(self.settings, request)
        while True:
            try:
                built = request.build(self.settings)
                built.extensions["trace"] = _trace
                response = await self.http.send(built, stream=stream)
                if answers(request, response):
                    return response
                async with aclosing(response):
                    await response.aread()
            except httpx.RequestError as cause:
                wait = retries.after_break(cause)
            else:
                wait = retries.after_refusal(response)
            await sleep(wait)

    async def call(self, request: Request) -> Any:
        return (await self._envelope(request))["data"]

    async def _envelope(self, request: Request) -> dict[str, Any]:
        response = await self.send(request)
        try:
            body = response.json()
            return {"data": body["data"], "meta": body["meta"]}
        except (ValueError, LookupError, TypeError):
            raise refusal(self.settings, response) from None

    async def walk(
        self,
        path: str,
        query: Mapping[str, Any],
        limit: int | None,
        identity: tuple[str, ...] = ("id",),
    ) -> list[Any]:
        """Reads every page first, so that deleting as one goes skips nothing."""
        # An item made meanwhile pushes another on to the next page, to be seen twice.
        items: dict[tuple[Any, ...], Any] = {}
        offset = 0
        while limit is None or len(items) < limit:
            size = _PAGE_SIZE if limit is None else min(_PAGE_SIZE, limit - len(items))
            place = {**query, "limit": size, "offset": offset}
            page = await self._envelope(Request("GET", path, query=place))
            for item in page["data"]:
                items.setdefault(tuple(item.get(key) for key in identity), item)
            offset += len(page["data"])
            if not (page["data"] and page["meta"].get("hasMore")):
                break
        return list(items.values())

    async def follow(
        self,
        request: Callable[[], Request],
        last: str,
        response: httpx.Response | None = None,
    ) -> AsyncGenerator[tuple[str, Any], None]:
        """Yields a stream's messages up to the one named `last`.

        It begins with `response`, if given, and goes on by `request` after a break.
        """
        retries, deadline = Retries(self.settings, request()), request().deadline
        while True:
            response = response or await self.send(request(), stream=True)
            parser, ended = EventParser(), False
            cause: Exception = EOFError("the stream ended early")
            try:
                async with aclosing(response):
                    with deadline.breaking(response):
                        async for chunk in response.aiter_bytes():
                            if not ended:
                                deadline.check()
                            for name, data in parser.feed(chunk):
                                ended = ended or name == last
                                yield name, data
            except httpx.RequestError as error:
                cause = error
            if ended:
                return
            response = None
            await sleep(retries.after_break(cause))
