# Generated from _async/files.py by scripts/generate. Do not edit.
# fmt: off
# ruff: noqa
"""A space's files."""

from __future__ import annotations

import builtins
import json
import tempfile
from collections.abc import Generator, Iterator, Callable
from contextlib import closing
from pathlib import Path, PurePath
from typing import IO, TYPE_CHECKING, Any

import httpx

from .. import types
from .._archive import pack, too_large, unpack
from .._errors import APIError, ValidationError, api_error, invalid
from .._http import BYTES, EVENTS, TAR, EventParser, Request, broken, segment
from .._wire import decode
from .runtime import blocking, enterable
from .transport import Transport

if TYPE_CHECKING:
    from typing_extensions import Self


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

    def __init__(self, write: Callable[[bytes], object]) -> None:
        self._write = write
        self.text = b""

    def write(self, piece: bytes) -> None:
        self._write(piece)
        start = piece.rfind(0) + 1
        before = b"" if start else self.text
        self.text = before + piece[start : start + self._LIMIT - len(before)]


class Watch:
    """The changes in a directory, to iterate over. As a context manager it ends them.

    The last change deletes or moves the directory itself. A broken connection
    raises, since changes are missed until another watch begins.
    """

    def __init__(self, transport: Transport, response: httpx.Response) -> None:
        self._settings = transport.settings
        self._response = response
        self._changes = self._read()

    def _read(self) -> Generator[types.FileChange, None]:
        parser = EventParser()
        try:
            with closing(self._response):
                for chunk in self._response.iter_bytes():
                    for name, data in parser.feed(chunk):
                        if name in ("change", "end"):
                            yield decode(types.FileChange, data)
                        if name == "end":
                            return
        except httpx.RequestError as cause:
            raise broken(self._settings, cause) from cause
        raise broken(self._settings, EOFError("the stream ended early"))

    def __iter__(self) -> Iterator[types.FileChange]:
        return self._changes

    def close(self) -> None:
        self._changes.close()
        self._response.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


def _text(path: str | PurePath) -> str:
    return path.as_posix() if isinstance(path, PurePath) else path


class Files:
    """A path is absolute, relative to the space's workdir, or under ~.

    Any `user` but the space's own needs a space with sudo.
    """

    def __init__(self, transport: Transport, space_path: str) -> None:
        self._transport = transport
        self._space_path = space_path

    def _request(
        self, method: str, route: str, path: str | PurePath, **query: Any
    ) -> Request:
        place = f"{self._space_path}/{route}{segment(_text(path) or '.')}"
        return Request(method, place, query=query)

    def read(self, path: str | PurePath, *, user: str | None = None) -> str:
        try:
            return (self.read_bytes(path, user=user)).decode()
        except UnicodeDecodeError:
            raise invalid(f"{path} is not UTF-8 text; use read_bytes") from None

    def read_bytes(
        self, path: str | PurePath, *, user: str | None = None
    ) -> bytes:
        request = self._request("GET", "files", path, user=user)
        request.accept = BYTES
        return (self._transport.send(request)).content

    def download(
        self, path: str | PurePath, file: IO[bytes], *, user: str | None = None
    ) -> None:
        """Copies a file of any size into one that is open for writing."""
        self._download(path, user, BYTES, file.write)

    def read_tar(
        self, path: str | PurePath, file: IO[bytes], *, user: str | None = None
    ) -> None:
        """Copies a directory, as a tar archive, into a file that is open for writing.

        Code in the space chose its names and links, so unpack it with filter="data".
        If entries are kept back, it writes the rest, and raises PolicyDeniedError or
        ForbiddenError. `details["paths"]` names them.
        """
        self._read_tar(path, user, file.write)

    def _read_tar(
        self, path: str | PurePath, user: str | None, write: Callable[[bytes], object]
    ) -> None:
        end = _ArchiveEnd(write)
        self._download(path, user, TAR, end.write)
        if end.text:
            try:
                error: Exception = api_error(json.loads(end.text))
            except (ValueError, LookupError, TypeError):
                error = broken(self._transport.settings, EOFError("the archive is cut"))
            raise error

    def download_dir(
        self,
        path: str | PurePath,
        local_dir: str | PurePath,
        *,
        overwrite: bool = False,
        max_bytes: int = 10 << 30,
        user: str | None = None,
    ) -> builtins.list[str]:
        """Copies what a directory holds into a local one, which must be new or empty.

        It changes nothing outside that. It skips links that lead outside, and
        returns the names of the first 1,000. With `overwrite` it replaces the files
        that are there, so the space can change what your own programs run, as
        through .git/hooks. If entries are kept back, it writes the rest, and raises
        as `read_tar` does.
        """
        top = Path(local_dir)
        if not overwrite and top.is_dir() and any(top.iterdir()):
            raise invalid(f"{top} is not empty; name a new directory, or set overwrite")
        with tempfile.TemporaryFile() as archive:

            def write(piece: bytes) -> None:
                if archive.tell() > max_bytes:
                    raise too_large(max_bytes)
                archive.write(piece)

            try:
                self._read_tar(path, user, write)
            except APIError as error:
                if "omitted" in error.details:
                    blocking(lambda file: unpack(file, top, max_bytes), archive)
                raise
            return blocking(lambda file: unpack(file, top, max_bytes), archive)

    def _download(
        self,
        path: str | PurePath,
        user: str | None,
        accept: str,
        write: Callable[[bytes], object],
    ) -> None:
        request = self._request("GET", "files", path, user=user)
        request.accept = accept
        response = self._transport.send(request, stream=True)
        try:
            with closing(response):
                for piece in response.iter_bytes():
                    blocking(write, piece)
        except httpx.RequestError as cause:
            raise broken(self._transport.settings, cause) from cause

    def write(
        self,
        path: str | PurePath,
        content: str | bytes | IO[bytes],
        *,
        user: str | None = None,
    ) -> types.WrittenFile:
        """Replaces any file there, all or nothing, and makes parent directories."""
        return self._upload(path, user, content, BYTES)

    def write_tar(
        self,
        path: str | PurePath,
        archive: bytes | IO[bytes],
        *,
        user: str | None = None,
    ) -> types.WrittenFile:
        """Unpacks a tar archive into a directory, which it makes if need be."""
        return self._upload(path, user, archive, TAR)

    def upload_dir(
        self,
        local_dir: str | PurePath,
        path: str | PurePath = ".",
        *,
        exclude: Callable[[str], bool] | None = None,
        user: str | None = None,
    ) -> types.WrittenFile:
        """Copies what a local directory holds into a directory, as `write_tar` would.

        Links stay links, so they bring nothing else of this machine along.
        `exclude` is asked about each entry, by its path below the directory.
        """
        with tempfile.TemporaryFile() as archive:
            blocking(lambda file: pack(Path(local_dir), file, exclude), archive)
            return self._upload(path, user, archive, TAR)

    def _upload(
        self,
        path: str | PurePath,
        user: str | None,
        content: str | bytes | IO[bytes],
        content_type: str,
    ) -> types.WrittenFile:
        request = self._request("PUT", "files", path, user=user)
        request.content_type = content_type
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
        self,
        path: str | PurePath = ".",
        *,
        recursive: bool = False,
        user: str | None = None,
    ) -> builtins.list[types.FileEntry]:
        request = self._request("GET", "files", path, recursive=recursive, user=user)
        data = self._transport.call(request)
        if "files" not in data:
            details = {"reason": "not_directory"}
            message = f"{path} is not a directory"
            raise ValidationError(message, code="VALIDATION_ERROR", details=details)
        return decode(types.Directory, data).files

    def delete(
        self, path: str | PurePath, *, recursive: bool = False, user: str | None = None
    ) -> None:
        """A directory that is not empty needs `recursive`."""
        request = self._request("DELETE", "files", path, recursive=recursive, user=user)
        request.repeatable = False
        self._transport.call(request)

    def stat(
        self, path: str | PurePath, *, user: str | None = None
    ) -> types.FileStat:
        """Describes what a path leads to."""
        request = self._request("GET", "stat", path, user=user)
        return decode(types.FileStat, self._transport.call(request))

    def mkdir(self, path: str | PurePath, *, user: str | None = None) -> bool:
        """Makes a directory and its parents, and returns whether it was missing."""
        request = self._request("PUT", "directories", path, user=user)
        return decode(types.MadeDirectory, self._transport.call(request)).created

    def move(
        self,
        source: str | PurePath,
        target: str | PurePath,
        *,
        overwrite: bool = False,
        user: str | None = None,
    ) -> None:
        """`target` is the whole new path, and not a directory to move into."""
        payload = {
            "source": _text(source),
            "target": _text(target),
            "overwrite": overwrite,
        }
        place, query = self._space_path + "/move", {"user": user}
        request = Request("POST", place, payload, query, long_running=True)
        self._transport.call(request)

    def search(
        self,
        pattern: str | None = None,
        *,
        path: str | PurePath = ".",
        glob: str | None = None,
        all: bool = False,
        limit: int = 0,
        user: str | None = None,
    ) -> types.SearchResult:
        """Finds the lines that match a regular expression or, without one, files.

        `all` includes binary files, and directories such as .git and node_modules.
        """
        payload = {
            "pattern": pattern,
            "path": _text(path),
            "glob": glob,
            "all": all,
            "limit": limit,
        }
        place, query = self._space_path + "/search", {"user": user}
        request = Request("POST", place, payload, query, long_running=True)
        return decode(types.SearchResult, self._transport.call(request))

    @enterable
    def watch(
        self,
        path: str | PurePath = ".",
        *,
        recursive: bool = False,
        user: str | None = None,
    ) -> Watch:
        """Returns once every later change in a directory will be seen."""
        request = self._request("GET", "watch", path, recursive=recursive, user=user)
        request.accept = EVENTS
        response = self._transport.send(request, stream=True)
        return Watch(self._transport, response)
