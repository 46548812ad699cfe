"""What both kinds of Python kernel do around a cell."""

from __future__ import annotations

import io
import os
import site
import sys
from importlib import machinery


def watch_user_site() -> None:
    """Python leaves it off the path if it is missing, as it is until pip's first install."""
    user = site.getusersitepackages()
    if not site.ENABLE_USER_SITE or user in sys.path:
        return
    system = site.getsitepackages()
    places = [i for i, entry in enumerate(sys.path) if entry in system]
    sys.path.insert(min(places, default=len(sys.path)), user)
    # Python would note the directory as missing, and not look again.
    sys.path_importer_cache[user] = machinery.FileFinder(
        user,
        (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
        (machinery.SourceFileLoader, machinery.SOURCE_SUFFIXES),
        (machinery.SourcelessFileLoader, machinery.BYTECODE_SUFFIXES),
    )


def notice_new_modules() -> None:
    """importlib.invalidate_caches would import modules that the workspace may shadow."""
    for path, finder in list(sys.path_importer_cache.items()):
        if finder is None:
            sys.path_importer_cache.pop(path, None)
        elif isinstance(finder, machinery.FileFinder):
            finder.invalidate_caches()


class Outputs:
    """Keeps a way to the kernel's pipes, since a cell may close its own."""

    def __init__(self) -> None:
        self.kept = [
            (name, fd, os.dup(fd), stream.encoding, stream.errors)
            for name, fd, stream in (
                ("stdout", 1, sys.stdout),
                ("stderr", 2, sys.stderr),
            )
        ]

    def flush(self) -> None:
        """Also opens again what has been closed."""
        for name, fd, spare, encoding, errors in self.kept:
            try:
                os.fstat(fd)
            except OSError:
                os.dup2(spare, fd)
            try:
                getattr(sys, name).flush()
            except Exception:  # noqa: BLE001 - a cell can put anything there
                pipe = io.FileIO(fd, "w", closefd=False)
                text = io.TextIOWrapper(pipe, encoding, errors, write_through=True)
                setattr(sys, name, text)
