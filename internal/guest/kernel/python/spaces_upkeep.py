"""What both kinds of Python kernel do around a cell."""

from __future__ import annotations

import io
import os
import site
import sys
from collections.abc import Callable
from importlib import import_module, machinery
from typing import Any


def import_late(name: str) -> Any:
    """Imports what is seldom needed. The workspace must not shadow it."""
    path = sys.path
    sys.path = [os.path.dirname(__file__), *(entry for entry in path if entry)]
    try:
        return import_module(name)
    finally:
        sys.path = path


def after_import(name: str, adjust: Callable[[Any], None]) -> None:
    """Calls adjust with a module once that has been imported."""

    class Finder:
        def find_spec(self, wanted: str, path: Any, _target: object = None) -> Any:
            spec = (
                machinery.PathFinder.find_spec(name, path) if wanted == name else None
            )
            if not spec or not isinstance(spec.loader, machinery.SourceFileLoader):
                return None
            load = spec.loader.exec_module

            def load_and_adjust(module: Any) -> None:
                load(module)
                adjust(module)

            spec.loader.exec_module = load_and_adjust
            return spec

    if name in sys.modules:  # by a warm parent
        adjust(sys.modules[name])
    else:
        sys.meta_path.insert(0, Finder())


def run_command(command: str) -> int:
    """Runs `!command` with no terminal, which would add colours and wait for input."""
    bash = "/bin/bash" if os.path.exists("/bin/bash") else None
    code = import_late("subprocess").call(command, shell=True, executable=bash)
    notice_new_modules()  # it may have been pip
    return code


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

    def spares(self) -> list[int]:
        return [spare for _, _, spare, _, _ in self.kept]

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
