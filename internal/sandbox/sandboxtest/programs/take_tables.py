"""Takes from the kernel's tables that are shared beyond a space.

With `probe` it takes a little of each, and prints the names of those that it was refused. With
`again` it does so many times over, and gives each back. With a table's name it takes until it
is refused, prints how many it got, and holds them for a minute.
"""

import contextlib
import ctypes
import fcntl
import glob
import os
import resource
import signal
import socket
import sys
import time
from collections.abc import Callable

MOST, MOST_TERMINALS = (
    300_000,
    400,
)  # all the terminals would be missed by other programs
USUAL_PIPE = 16 * os.sysconf("SC_PAGESIZE")
F_SETPIPE_SZ, F_GETPIPE_SZ, IN_MODIFY = 1031, 1032, 2
IO_SETUP, IO_DESTROY = (206, 207) if os.uname().machine == "x86_64" else (0, 1)

libc = ctypes.CDLL(None, use_errno=True)
Undo = Callable[[], object]


def check(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), "refused")
    return result


def closer(*fds: int) -> Undo:
    return lambda: [os.close(fd) for fd in fds]


def instance(_: int) -> Undo:
    return closer(check(libc.inotify_init()))


watchers: list[int] = []
watched = [path.encode() for path in glob.glob(os.path.dirname(os.__file__) + "/*/*")]


def watch(i: int) -> Undo:
    if i // len(watched) == len(watchers):
        watchers.append(check(libc.inotify_init1(0)))
    added = check(
        libc.inotify_add_watch(watchers[-1], watched[i % len(watched)], IN_MODIFY)
    )
    return lambda: libc.inotify_rm_watch(watchers[-1], added)


def timer(_: int) -> Undo:
    made = ctypes.c_void_p()
    check(libc.timer_create(time.CLOCK_MONOTONIC, None, ctypes.byref(made)))
    return lambda: libc.timer_delete(made)


def queued_signal(_: int) -> Undo:
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGRTMIN])
    check(libc.sigqueue(os.getpid(), signal.SIGRTMIN, None))
    return lambda: signal.sigwait([signal.SIGRTMIN])


def message_queue(i: int) -> Undo:
    name = f"/spaces-test-{os.getpid()}-{i}".encode()
    fd = check(libc.mq_open(name, os.O_CREAT | os.O_RDWR, 0o600, None))
    return lambda: (os.close(fd), libc.mq_unlink(name))


def aio_context(_: int) -> Undo:
    context = ctypes.c_void_p()
    check(libc.syscall(IO_SETUP, 512, ctypes.byref(context)))
    return lambda: libc.syscall(IO_DESTROY, context)


def pipe(_: int) -> Undo:
    ends = os.pipe()
    if fcntl.fcntl(ends[0], F_GETPIPE_SZ) < USUAL_PIPE:
        closer(*ends)()
        raise OSError("it is small")
    return closer(*ends)


def large_pipe(_: int) -> Undo:
    ends = os.pipe()
    fcntl.fcntl(ends[0], F_SETPIPE_SZ, 1 << 20)
    return closer(*ends)


sender, receiver = socket.socketpair()


def sent_pipe(_: int) -> Undo:
    ends = os.pipe()
    fcntl.fcntl(ends[0], F_SETPIPE_SZ, 1 << 20)
    socket.send_fds(sender, [b"x"], ends[:1], socket.MSG_DONTWAIT)
    closer(*ends)()
    return lambda: closer(*socket.recv_fds(receiver, 1, 1)[1])()


def terminal(_: int) -> Undo:
    return closer(*os.openpty())


tables = {
    each.__name__: each
    for each in (
        instance,
        watch,
        timer,
        queued_signal,
        message_queue,
        aio_context,
        pipe,
        large_pipe,
        sent_pipe,
        terminal,
    )
}
resource.setrlimit(
    resource.RLIMIT_NOFILE,
    (min(16384, resource.getrlimit(resource.RLIMIT_NOFILE)[1]),) * 2,
)

if sys.argv[1] in ("probe", "again"):
    for name, take in tables.items():
        try:
            for _ in range(1 if sys.argv[1] == "probe" else 20):
                take(0)()
        except OSError:
            print(name)
else:
    taken = 0
    with contextlib.suppress(OSError):
        while taken < (MOST_TERMINALS if sys.argv[1] == "terminal" else MOST):
            tables[sys.argv[1]](taken)
            taken += 1
    print(taken, flush=True)
    time.sleep(60)
