# Generated from _async/secrets.py by scripts/generate. Do not edit.
# fmt: off
# ruff: noqa
"""The key's secrets."""

from __future__ import annotations

import builtins
from typing import TYPE_CHECKING

from .. import params, types
from .._http import Request, segment
from .._wire import decode, encode
from .transport import Transport

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Secrets:
    """Values that code in a space can send to some hosts, and cannot read."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    def set(
        self, name: str, **options: Unpack[params.SecretOptions]
    ) -> types.Secret:
        """Stores or replaces one. A new space's `secrets` option grants it."""
        payload = encode(params.SecretOptions, options)
        request = Request("PUT", "/secrets" + segment(name), payload, repeatable=False)
        return decode(types.Secret, self._transport.call(request))

    def list(self, *, limit: int | None = None) -> builtins.list[types.Secret]:
        """Returns them by name, without their values."""
        items = self._transport.walk("/secrets", {}, limit, ("name",))
        return [decode(types.Secret, item) for item in items]

    def delete(self, name: str) -> None:
        """Spaces that were granted it lose it at once."""
        request = Request("DELETE", "/secrets" + segment(name), repeatable=False)
        self._transport.call(request)
