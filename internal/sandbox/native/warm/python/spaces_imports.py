"""What the parent and its probe both do: import, and look for what a fork would spoil."""

from __future__ import annotations

import builtins
import contextlib
import gc
import os
import sys
import time
from collections.abc import Iterator
from typing import Any

UID = 1000
# The parent has small directories of its own at these places.
OWN_DIRS = ("/workspace", "/home/agent", "/tmp", "/dev/shm")
OPENSSL_VARIABLES = {"SSL_CERT_FILE", "SSL_CERT_DIR"}
# ipykernel imports these only as it starts.
KERNEL_MODULES = (
    "ipykernel.kernelapp",
    "ipykernel.comm",
    "IPython.core.magics",
    "IPython.core.completerlib",
    "IPython.extensions.storemagic",
    "faulthandler",
    "tornado.platform.asyncio",
)


def is_own(path: str) -> bool:
    return (path + "/").startswith(tuple(f"{own}/" for own in OWN_DIRS))


def load(name: str) -> None:
    """Imports one of the names that Go's package pyimports gives."""
    module, _, attribute = name.partition(":")
    if name == "(kernel)":
        load_kernel()
    elif name.endswith(".__main__"):
        # `python -m a.b` imports the packages on the way, and only runs the last module.
        from importlib.util import find_spec

        module = name[: -len(".__main__")]
        if find_spec(module).submodule_search_locations is not None:
            __import__(module)
    else:
        __import__(module, fromlist=[attribute] if attribute else [])


class Shell:
    """Stands in for IPython's during a cell's imports. pandas asks only whether it has a kernel."""

    kernel = None


def load_kernel() -> None:
    for name in ("ast", "base64", "inspect", "socket", "subprocess", "traceback"):
        __import__(name)
    sys.modules["debugpy"] = None  # as spaces_kernel.py has it
    with contextlib.suppress(ImportError):
        for name in KERNEL_MODULES:
            __import__(name)
        builtins.get_ipython = Shell
    del sys.modules["debugpy"]


@contextlib.contextmanager
def as_workload() -> Iterator[None]:
    """Surrounds the imports. The template's user namespace has other numbers for the workload's ids."""
    real = {f"get{kind}id": None for kind in ("u", "eu", "g", "eg")}
    for name in real:
        real[name] = getattr(os, name)
        setattr(os, name, lambda: UID)
    try:
        yield
    finally:
        vars(os).update(real)
        vars(builtins).pop("get_ipython", None)


def read(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()


def mappings() -> list[list[str]]:
    """Returns the permissions and the path of each."""
    lines = os.fsdecode(read("/proc/self/maps")).splitlines()
    return [(line.split(None, 5) + [""])[1:6:4] for line in lines]


def descriptors() -> int:
    """Counts those that children could not share."""
    links = [f"/proc/self/fd/{fd}" for fd in os.listdir("/proc/self/fd")]
    null = os.stat(os.devnull).st_rdev
    return sum(os.path.exists(link) and os.stat(link).st_rdev != null for link in links)


def hazard(own_descriptors: int) -> str:
    """Names any state that children would share with each other, or would lack."""
    if descriptors() > own_descriptors:
        return "it keeps a file open"
    for permissions, path in mappings():
        if permissions.endswith("s") and (
            "w" in permissions or is_own(path) or not os.path.isfile(path)
        ):
            return "it maps shared memory"
    # OpenBLAS ends its threads at a fork, and jemalloc does without its own after one.
    if (pid := os.fork()) == 0:
        os._exit(0)
    os.waitpid(pid, 0)
    for _ in range(20):
        with contextlib.suppress(OSError):  # a thread that is just ending
            tasks = os.listdir("/proc/self/task")
            names = [read(f"/proc/self/task/{task}/comm") for task in tasks]
            if len(names) - names.count(b"jemalloc_bg_thd\n") == 1:
                return ""
        time.sleep(0.005)
    return "it starts a thread"


def generators() -> list[tuple[int, Any]]:
    """Returns a fingerprint of each random generator's state, and what seeds it anew."""
    found = []
    if random := sys.modules.get("random"):
        found += [
            (hash(random.Random.getstate(each)[1]), each.seed)
            for each in gc.get_objects()
            if issubclass(type(each), random.Random)
            and not issubclass(type(each), random.SystemRandom)
        ]
    if numpy := sys.modules.get("numpy.random"):
        found.append((hash(tuple(numpy.get_state()[1].tolist())), numpy.seed))
    if torch := sys.modules.get("torch"):
        found.append((torch.initial_seed(), torch.default_generator.seed))
    return found
