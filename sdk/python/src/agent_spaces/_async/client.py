"""The client, and the collections that belong to a key."""

from __future__ import annotations

import builtins
import os
import ssl
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from .. import params, types
from .._http import Request, segment
from .._settings import Settings, find_server
from .._tools import DefinedTool
from .._wire import decode, encode
from .images import AsyncImages
from .runs import AsyncRun
from .runtime import enterable
from .secrets import AsyncSecrets
from .serving import AsyncServing
from .space import AsyncSpace
from .tasks import AsyncTasks
from .transport import AsyncTransport

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack


class AsyncSpaces:
    """The key's spaces."""

    def __init__(self, transport: AsyncTransport) -> None:
        self._transport = transport

    @enterable
    async def create(self, **options: Unpack[params.SpaceOptions]) -> AsyncSpace:
        """Makes a space, which lasts until it expires or is destroyed."""
        payload = encode(params.SpaceOptions, options)
        request = Request("POST", "/spaces", payload, long_running=True)
        return AsyncSpace(self._transport, await self._transport.call(request))

    async def get(self, id: str) -> AsyncSpace:
        request = Request("GET", "/spaces" + segment(id))
        return AsyncSpace(self._transport, await self._transport.call(request))

    async def list(
        self,
        *,
        status: str | None = None,
        metadata: Mapping[str, str] | None = None,
        limit: int | None = None,
    ) -> builtins.list[AsyncSpace]:
        """Returns them newest first. Destroyed ones need that `status`."""
        query = {f"metadata.{key}": value for key, value in (metadata or {}).items()}
        items = await self._transport.walk(
            "/spaces", {**query, "status": status}, limit
        )
        return [AsyncSpace(self._transport, item) for item in items]

    async def delete(self, id: str) -> None:
        """Destroys a space. It may be repeated."""
        await self._transport.call(Request("DELETE", "/spaces" + segment(id)))


class AsyncCapabilities:
    """The sets of tools that the key's spaces can be granted."""

    def __init__(self, transport: AsyncTransport) -> None:
        self._transport = transport
        self._served: builtins.list[AsyncServing] = []

    async def get(self, name: str) -> types.Capability:
        request = Request("GET", "/capabilities" + segment(name))
        return decode(types.Capability, await self._transport.call(request))

    async def list(
        self, *, limit: int | None = None
    ) -> builtins.list[types.Capability]:
        items = await self._transport.walk("/capabilities", {}, limit, ("name",))
        return [decode(types.Capability, item) for item in items]

    @enterable
    async def serve(
        self,
        name: str,
        tools: Iterable[DefinedTool[..., Any]],
        *,
        description: str | None = None,
    ) -> AsyncServing:
        """Offers tools that run in this program, and returns once they can be called."""
        serving = AsyncServing(self._transport.settings, name, tools, description)
        await serving._start()
        self._served = [other for other in self._served if not other.closed] + [serving]
        return serving


class AsyncAgentSpaces:
    """Calls one server. Its methods may run at once.

    Args:
        base_url: By default $AGENT_SPACES_BASE_URL, then the local server's address.
        api_key: By default $AGENT_SPACES_API_KEY, then the key that the local server
            saved, which is never sent to another address.
        data_dir: The local server's. By default $AGENT_SPACES_DATA_DIR, then where
            `spaces serve` keeps it.
        timeout: Seconds of silence that fail an ordinary request. It does not bound
            a run, which takes as long as its operations may.
        retry_for: Seconds that a call may spend waiting between tries; 0 means one
            try. A full server is waited out. One that is down gets five tries.
        verify: How to check an HTTPS server's certificate, as in httpx.
    """

    def __init__(
        self,
        base_url: str | None = None,
        api_key: str | None = None,
        *,
        data_dir: str | os.PathLike[str] | None = None,
        timeout: float | None = 60.0,
        retry_for: float = 120.0,
        verify: ssl.SSLContext | bool = True,
    ) -> None:
        self.base_url, api_key, direct = find_server(base_url, api_key, data_dir)
        settings = Settings(
            base_url=self.base_url,
            api_key=api_key,
            direct=direct,
            timeout=timeout,
            retry_for=retry_for,
            verify=verify,
        )
        self._transport = AsyncTransport(settings)
        self.spaces = AsyncSpaces(self._transport)
        self.images = AsyncImages(self._transport)
        self.secrets = AsyncSecrets(self._transport)
        self.tasks = AsyncTasks(self._transport)
        self.capabilities = AsyncCapabilities(self._transport)

    async def run(
        self,
        operations: Sequence[params.Operation],
        *,
        space: params.SpaceOptions | None = None,
        stop_on_error: bool = False,
    ) -> AsyncRun:
        """Runs operations in a fresh space, which is then destroyed."""
        message = {"operations": operations, "stop_on_error": stop_on_error}
        payload = encode(params.OneShot, {**message, "space": space})
        request = Request("POST", "/runs", payload, long_running=True)
        return AsyncRun(self._transport, await self._transport.call(request))

    async def aclose(self) -> None:
        """Stops serving tools, and closes the connections. Spaces live on."""
        for serving in self.capabilities._served:
            await serving.aclose()
        await self._transport.http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.aclose()
