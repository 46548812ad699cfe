"""Packs a local directory as tar, and unpacks a space's, which may be hostile."""

import os
import shutil
import stat
import tarfile
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path, PurePath
from typing import IO

from ._errors import APIError, api_error, invalid

# Charged for every entry of a download, so that empty ones are not endless.
_ENTRY_COST = 4096
_MAX_SKIPPED = 1000


def too_large(max_bytes: int) -> APIError:
    message = f"the files pass {max_bytes} bytes; raise max_bytes"
    return api_error({"code": "TOO_LARGE", "message": message})


def pack(top: Path, out: IO[bytes], exclude: Callable[[str], bool] | None) -> None:
    with tarfile.open(fileobj=out, mode="w") as archive:
        pending = [""]
        while pending:
            prefix = pending.pop()
            for child in sorted(os.listdir(top / prefix)):
                name = prefix + child
                if not (exclude and exclude(name)) and _add(archive, top / name, name):
                    pending.append(name + "/")
    out.seek(0)


def _add(archive: tarfile.TarFile, path: Path, name: str) -> bool:
    """Returns whether it is a directory."""
    found, entry = path.lstat(), tarfile.TarInfo(name)
    entry.mode, entry.mtime = found.st_mode & 0o777, int(found.st_mtime)
    if stat.S_ISREG(found.st_mode):
        entry.size = found.st_size
        with path.open("rb") as content:
            archive.addfile(entry, content)
    elif stat.S_ISLNK(found.st_mode):
        entry.type, entry.linkname = tarfile.SYMTYPE, os.readlink(path)
        archive.addfile(entry)
    elif stat.S_ISDIR(found.st_mode):
        entry.type = tarfile.DIRTYPE
        archive.addfile(entry)
    return entry.isdir()


def unpack(source: IO[bytes], top: Path, max_bytes: int) -> list[str]:
    """Changes nothing outside `top`, and returns the names that it skipped."""
    top.mkdir(parents=True, exist_ok=True)
    source.seek(0)
    skipped: list[str] = []
    remaining = max_bytes
    with tarfile.open(fileobj=source, mode="r:") as archive:
        for entry in archive:
            remaining -= max(entry.size, 0) + _ENTRY_COST
            if remaining < 0:
                raise too_large(max_bytes)
            if not _place(archive, entry, top) and len(skipped) < _MAX_SKIPPED:
                skipped.append(entry.name)
    return skipped


def _is_inside(name: PurePath) -> bool:
    return not name.anchor and ".." not in name.parts


def _place(archive: tarfile.TarFile, entry: tarfile.TarInfo, top: Path) -> bool:
    name, mode = PurePath(entry.name), entry.mode & 0o777
    if not _is_inside(name) or not (name.parts or entry.isdir()):
        raise invalid(f"the archive's entry {entry.name!r} leads outside {top}")
    if entry.isdir():
        _make_dir(top, name, mode | 0o700)
        return True
    # Normalised, a target climbs only at its start, through real directories.
    # Otherwise "a/.." would climb from wherever the link a leads.
    target = os.path.normpath(entry.linkname)
    stays = _is_inside(PurePath(os.path.normpath(name.parent / target)))
    if not (entry.isreg() or (entry.issym() and stays)):
        return False
    _make_dir(top, name.parent, 0o777)
    # A rename writes through no link, hard or symbolic.
    temp = top / name.parent / f".spaces-{uuid.uuid4().hex}"
    try:
        if entry.issym():
            temp.symlink_to(target)
        elif content := archive.extractfile(entry):
            with open(temp, "xb", opener=lambda p, f: os.open(p, f, mode)) as out:
                shutil.copyfileobj(content, out)
            with suppress(OverflowError, ValueError):
                os.utime(temp, (entry.mtime, entry.mtime))
        temp.replace(top / name)
    finally:
        temp.unlink(missing_ok=True)
    return True


def _make_dir(top: Path, name: PurePath, mode: int) -> None:
    """Makes sure that it and its parents are directories, and not links to any."""
    path = top
    for depth, part in enumerate(name.parts, 1):
        path = path / part
        with suppress(FileExistsError):
            path.mkdir(mode if depth == len(name.parts) else 0o777)
        if not stat.S_ISDIR(path.lstat().st_mode):
            raise invalid(f"{path} is a file or a link, where a directory is needed")
