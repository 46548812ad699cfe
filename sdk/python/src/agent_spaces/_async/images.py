"""The key's images."""

from __future__ import annotations

import builtins
import tempfile
from collections.abc import Callable
from contextlib import aclosing
from pathlib import Path, PurePath
from typing import TYPE_CHECKING

import httpx

from .. import params, types
from .._build import write_form
from .._http import EVENTS, EventParser, Request, broken, segment
from .._wire import decode, encode
from .files import _Upload
from .runtime import blocking
from .transport import AsyncTransport

if TYPE_CHECKING:
    from typing_extensions import Unpack


class AsyncImages:
    """The key's snapshots and built images, and the server's images."""

    def __init__(self, transport: AsyncTransport) -> None:
        self._transport = transport

    async def list(self, *, limit: int | None = None) -> builtins.list[types.Image]:
        items = await self._transport.walk("/images", {}, limit, ("keyId", "name"))
        return [decode(types.Image, item) for item in items]

    async def delete(self, name: str) -> None:
        request = Request("DELETE", "/images" + segment(name), repeatable=False)
        await self._transport.call(request)

    async def build(
        self,
        context: str | PurePath | None = None,
        *,
        on_log: Callable[[types.BuildLog], object] | None = None,
        **options: Unpack[params.BuildOptions],
    ) -> types.Image:
        """Builds a local directory's Dockerfile, or the text in `dockerfile`.

        What .dockerignore lists stays on this machine. Leaving the call cancels the
        build, and the steps that have ended stay cached.
        """
        payload = encode(params.BuildOptions, options)
        request = Request("POST", "/builds", accept=EVENTS, repeatable=False, key=None)
        with tempfile.TemporaryFile() as form:
            if context is None:
                request.payload = payload
            else:
                request.content_type = await blocking(
                    lambda file: write_form(file, payload, Path(context)), form
                )
                request.content = _Upload(form)
            response = await self._transport.send(request, stream=True)
        parser = EventParser()
        cause: Exception = EOFError("the stream ended early")
        try:
            async with aclosing(response):
                async for chunk in response.aiter_bytes():
                    for name, data in parser.feed(chunk):
                        if name == "image":
                            return decode(types.Image, data)
                        if name == "log" and on_log:
                            on_log(decode(types.BuildLog, data))
        except httpx.RequestError as error:
            cause = error
        raise broken(self._transport.settings, cause)

    async def clear_build_cache(self) -> int:
        """Drops the key's cached build steps, and returns how many there were."""
        cleared = await self._transport.call(Request("DELETE", "/builds/cache"))
        return decode(types.ClearedCache, cleared).steps
