"""The key's secrets."""

from __future__ import annotations

import builtins
from typing import TYPE_CHECKING

from .. import params, types
from .._http import Request, segment
from .._wire import decode, encode
from .transport import AsyncTransport

if TYPE_CHECKING:
    from typing_extensions import Unpack


class AsyncSecrets:
    """Values that code in a space can send to some hosts, and cannot read."""

    def __init__(self, transport: AsyncTransport) -> None:
        self._transport = transport

    async def set(
        self, name: str, **options: Unpack[params.SecretOptions]
    ) -> types.Secret:
        """Stores or replaces one. A new space's `secrets` option grants it."""
        payload = encode(params.SecretOptions, options)
        request = Request("PUT", "/secrets" + segment(name), payload, repeatable=False)
        return decode(types.Secret, await self._transport.call(request))

    async def list(self, *, limit: int | None = None) -> builtins.list[types.Secret]:
        """Returns them by name, without their values."""
        items = await self._transport.walk("/secrets", {}, limit, ("name",))
        return [decode(types.Secret, item) for item in items]

    async def delete(self, name: str) -> None:
        """Spaces that were granted it lose it at once."""
        request = Request("DELETE", "/secrets" + segment(name), repeatable=False)
        await self._transport.call(request)
