"""Forks a kernel between cells, and separates the copy from all that the two would share but files."""

from __future__ import annotations

import contextlib
import fcntl
import gc
import io
import os
import resource
import select
import signal
import socket
import stat
import sys
import threading
import time
import warnings
from typing import Any

import spaces_upkeep

KEPT_FLAGS = os.O_ACCMODE | os.O_APPEND | os.O_NONBLOCK | os.O_SYNC | os.O_DIRECT


def fork(tag: int) -> bool:
    """Returns True in the copy, which is by then the guest's child and leads a session of its own."""
    end_openmp_threads()
    flush_appended_files()
    # Python seeds it anew in a child.
    random = getattr(sys.modules.get("random"), "_inst", None)
    state = random and random.getstate()
    middle = quiet_fork()
    if middle:
        with contextlib.suppress(ChildProcessError):  # the cell ignores SIGCHLD
            _, status = os.waitpid(middle, 0)
            if os.WIFEXITED(status) and (errno := os.WEXITSTATUS(status)):
                raise OSError(errno, os.strerror(errno))
        return False

    middle = os.getpid()
    try:
        # The guest tells whose a process is by this limit.
        hard = resource.getrlimit(resource.RLIMIT_RSS)[1]
        resource.setrlimit(resource.RLIMIT_RSS, (tag, hard))
        if quiet_fork():
            os._exit(0)
        os.setsid()
    except BaseException as error:  # noqa: BLE001 - this process must not go back to serving
        os._exit(getattr(error, "errno", None) or 1)
    while os.getppid() == middle:
        time.sleep(0.0002)
    if random:
        random.setstate(state)
    return True


def quiet_fork() -> int:
    """Python warns of a fork in a process with threads, and a cell may have made warnings errors."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return os.fork()


def end_openmp_threads() -> None:
    """GNU's OpenMP would wait for ever for them in the copy. It starts them again when it needs them."""
    with open("/proc/self/maps", "rb") as maps:
        paths = {
            line.split(None, 5)[-1].strip() for line in maps if b"/libgomp" in line
        }
    for path in paths:
        with contextlib.suppress(OSError, AttributeError):  # deleted, or before GCC 9
            ctypes = spaces_upkeep.import_late("ctypes")
            soft_pause = 1
            ctypes.CDLL(os.fsdecode(path), os.RTLD_NOLOAD).omp_pause_resource_all(
                soft_pause
            )


def flush_appended_files() -> None:
    """Both processes would append what is still in a buffer."""
    if any(fcntl.fcntl(fd, fcntl.F_GETFL) & os.O_APPEND for fd in descriptors()):
        for file in instances((io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)):
            with contextlib.suppress(OSError, ValueError):
                if fcntl.fcntl(file.fileno(), fcntl.F_GETFL) & os.O_APPEND:
                    file.flush()


def instances(kinds: Any) -> list[Any]:
    """Takes tens of milliseconds once large libraries are loaded. isinstance would run a proxy's code."""
    return [each for each in gc.get_objects() if issubclass(type(each), kinds)]


def descriptors() -> dict[int, os.stat_result]:
    found = {}
    for name in os.listdir("/proc/self/fd"):
        with contextlib.suppress(OSError):  # that of the listing
            found[int(name)] = os.fstat(int(name))
    return found


def separate(replacements: dict[int, int], loop: Any) -> None:
    """Puts each replacement in place of a descriptor and its duplicates. loop is the shell's, if it has one."""
    signal.set_wakeup_fd(-1)
    # With a timeout, making a socket object would change the mode of the original's socket.
    timeout = socket.getdefaulttimeout()
    socket.setdefaulttimeout(None)
    found, polls = descriptors(), 0
    given = {
        identity(found[old]): new for old, new in replacements.items() if old in found
    }
    for fd, info in found.items():
        if fd in replacements.values():
            continue
        if identity(info) in given:
            new = os.dup(given[identity(info)])
        elif os.readlink(f"/proc/self/fd/{fd}") == "anon_inode:[eventpoll]":
            with select.epoll() as empty:
                new, polls = os.dup(empty.fileno()), polls + 1
        elif (new := substitute(fd, info.st_mode)) is None:
            continue
        os.dup2(new, fd, inheritable=os.get_inheritable(fd))
        os.close(new)
    renew_loops(loop, polls)
    renew_pools()
    socket.setdefaulttimeout(timeout)


def identity(info: os.stat_result) -> tuple[int, int]:
    return info.st_dev, info.st_ino


def substitute(fd: int, mode: int) -> int | None:
    """Returns a descriptor for the copy alone, or None for one that the two can share."""
    flags = fcntl.fcntl(fd, fcntl.F_GETFL)
    if flags & os.O_PATH:
        return None
    if stat.S_ISSOCK(mode) or stat.S_ISFIFO(mode):
        new = disconnected(fd if stat.S_ISSOCK(mode) else None)
        new.setblocking(not flags & os.O_NONBLOCK)
        return new.detach()
    if not stat.S_ISREG(mode) and not stat.S_ISDIR(mode):
        return None
    link = f"/proc/self/fd/{fd}"
    try:
        reopened = os.open(link, flags & KEPT_FLAGS)
    except OSError as error:
        message = (
            f"cannot open {os.readlink(link)} again ({error.strerror}); close it first"
        )
        raise RuntimeError(message) from None
    with contextlib.suppress(OSError):  # it has no offset
        os.lseek(reopened, os.lseek(fd, 0, os.SEEK_CUR), os.SEEK_SET)
    return reopened


def disconnected(socket_fd: int | None) -> socket.socket:
    """A connection or a pipe looks closed by its peer, so that pools open another. A listener hears nothing."""
    if socket_fd is not None:
        with socket.socket(fileno=os.dup(socket_fd)) as old:
            if old.type == socket.SOCK_DGRAM:
                return socket.socket(old.family, old.type, old.proto)
            if old.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN):
                listener = socket.socket(socket.AF_UNIX)
                listener.bind("")
                listener.listen()
                return listener
    ours, peer = socket.socketpair()
    peer.close()
    return ours


def renew_loops(own: Any, polls: int) -> None:
    """Fills the empty epoll of each of asyncio's loops, whose tasks then go on in the copy too."""
    loops = [own] if own and not own.is_closed() else []
    events = sys.modules.get("asyncio.selector_events")
    if events and polls > len(loops):
        loops = instances(events.BaseSelectorEventLoop)
    for loop in loops:
        if not loop.is_closed():
            loop._close_self_pipe()
            for key in list(loop._selector.get_map().values()):
                loop._selector.unregister(key.fd)
                with contextlib.suppress(OSError, ValueError):  # it had been closed
                    loop._selector.register(key.fileobj, key.events, key.data)
            loop._make_self_pipe()
            loop._default_executor = None


def renew_pools() -> None:
    """A pool that counts on its lost threads would never run what it is given."""
    futures = sys.modules.get("concurrent.futures.thread")
    if futures and futures._threads_queues:
        futures._threads_queues.clear()
        for pool in instances(futures.ThreadPoolExecutor):
            pool._threads, pool._idle_semaphore = set(), threading.Semaphore(0)
            pool._work_queue = type(pool._work_queue)()
    # scikit-learn's n_jobs keeps its workers here.
    if loky := sys.modules.get("joblib.externals.loky.reusable_executor"):
        loky._executor = None
