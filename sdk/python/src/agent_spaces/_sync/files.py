# Generated from _async/files.py by scripts/generate. Do not edit.
# fmt: off
# ruff: noqa
"""A space's files."""

from __future__ import annotations

import builtins
import json
from collections.abc import Iterator, Callable
from contextlib import closing
from pathlib import PurePath
from typing import IO

import httpx

from .. import types
from .._errors import api_error, invalid
from .._http import BYTES, TAR, Request, broken, segment
from .._wire import decode
from .runtime import blocking
from .transport import Transport


class _Upload:
    """Reads a file in pieces, from the same place for each attempt."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._start = file.tell() if file.seekable() else None
        self._begun = False

    def __iter__(self) -> Iterator[bytes]:
        if self._start is not None:
            self._file.seek(self._start)
        elif self._begun:
            raise invalid("the upload was turned away, and its source cannot seek back")
        self._begun = True
        while piece := blocking(self._file.read, 1 << 20):
            if isinstance(piece, str):
                raise TypeError('open the file in binary mode, with "rb"')
            yield piece


class _ArchiveEnd:
    """Keeps what follows the last NUL: nothing after a whole archive, else an error."""

    _LIMIT = 64 << 10

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.text = b""

    def write(self, piece: bytes) -> None:
        self._file.write(piece)
        start = piece.rfind(0) + 1
        before = b"" if start else self.text
        self.text = before + piece[start : start + self._LIMIT - len(before)]


class Files:
    """A path is relative to /workspace, or lies under /workspace, /tmp or ~."""

    def __init__(self, transport: Transport, space_path: str) -> None:
        self._transport = transport
        self._root = space_path + "/files"

    def _path(self, path: str | PurePath) -> str:
        text = path.as_posix() if isinstance(path, PurePath) else path
        return self._root + segment(text or ".")

    def read(self, path: str | PurePath) -> str:
        try:
            return (self.read_bytes(path)).decode()
        except UnicodeDecodeError:
            raise invalid(f"{path} is not UTF-8 text; use read_bytes") from None

    def read_bytes(self, path: str | PurePath) -> bytes:
        request = Request("GET", self._path(path), accept=BYTES)
        return (self._transport.send(request)).content

    def download(self, path: str | PurePath, file: IO[bytes]) -> None:
        """Copies a file of any size into one that is open for writing."""
        self._download(Request("GET", self._path(path), accept=BYTES), file.write)

    def read_tar(self, path: str | PurePath, file: IO[bytes]) -> None:
        """Copies a directory, as a tar archive, into a file that is open for writing.

        Code in the space chose its names and links, so unpack it with filter="data".
        If entries are kept back, it writes the rest, and raises PolicyDeniedError or
        ForbiddenError. `details["paths"]` names them.
        """
        end = _ArchiveEnd(file)
        self._download(Request("GET", self._path(path), accept=TAR), end.write)
        if end.text:
            try:
                error: Exception = api_error(json.loads(end.text))
            except (ValueError, LookupError, TypeError):
                error = broken(self._transport.settings, EOFError("the archive is cut"))
            raise error

    def _download(
        self, request: Request, write: Callable[[bytes], object]
    ) -> None:
        response = self._transport.send(request, stream=True)
        try:
            with closing(response):
                for piece in response.iter_bytes():
                    blocking(write, piece)
        except httpx.RequestError as cause:
            raise broken(self._transport.settings, cause) from cause

    def write(
        self, path: str | PurePath, content: str | bytes | IO[bytes]
    ) -> types.WrittenFile:
        """Replaces any file there, all or nothing, and makes parent directories."""
        return self._upload(path, content, BYTES)

    def write_tar(
        self, path: str | PurePath, archive: bytes | IO[bytes]
    ) -> types.WrittenFile:
        """Unpacks a tar archive into a directory, which it makes if need be."""
        return self._upload(path, archive, TAR)

    def _upload(
        self, path: str | PurePath, content: str | bytes | IO[bytes], content_type: str
    ) -> types.WrittenFile:
        request = Request("PUT", self._path(path), content_type=content_type)
        if isinstance(content, str):
            request.content = content.encode()
        elif isinstance(content, bytes | bytearray | memoryview):
            request.content = bytes(content)
        elif hasattr(content, "read"):
            request.content, request.repeatable = _Upload(content), content.seekable()
        else:
            raise TypeError("content must be text, bytes or an open binary file")
        return decode(types.WrittenFile, self._transport.call(request))

    def list(
        self, path: str | PurePath = ".", *, recursive: bool = False
    ) -> builtins.list[types.FileEntry]:
        request = Request("GET", self._path(path), query={"recursive": recursive})
        data = self._transport.call(request)
        if "files" not in data:
            raise invalid(f"{path} is not a directory")
        return decode(types.Directory, data).files

    def delete(self, path: str | PurePath, *, recursive: bool = False) -> None:
        """A directory that is not empty needs `recursive`."""
        query = {"recursive": recursive}
        request = Request("DELETE", self._path(path), query=query, repeatable=False)
        self._transport.call(request)
