"""Fails if a call that leads to privilege, or into rarely used kernel code, succeeds."""

import ctypes
import os
import platform
import socket

libc = ctypes.CDLL(None, use_errno=True)
ARM = platform.machine() == "aarch64"
NEWUSER, NEWNS, NEWNET, SIGCHLD = 0x10000000, 0x20000, 0x40000000, 17
GET_NO_NEW_PRIVS = 39


def call(number: int, *arguments: object) -> int:
    own = os.getpid()
    result = libc.syscall(number, *arguments)
    if os.getpid() != own:
        os._exit(0)
    return result


clone_args = (ctypes.c_uint64 * 8)(NEWUSER, 0, 0, 0, SIGCHLD)
results = {
    "unshare user": libc.unshare(NEWUSER),
    "unshare mount": libc.unshare(NEWNS),
    "unshare net": libc.unshare(NEWNET),
    "clone user": call(220 if ARM else 56, NEWUSER | SIGCHLD, 0, 0, 0, 0),
    "clone3 user": call(435, clone_args, ctypes.sizeof(clone_args)),
    "mount": libc.mount(b"tmpfs", b"/tmp", b"tmpfs", 0, None),
    "open_tree": call(428, -100, b"/tmp", 1),
    "chroot": libc.chroot(b"/tmp"),
    "setuid": libc.setuid(0) if os.getuid() else -1,
    "mknod": libc.mknod(b"device", 0o060600, os.makedev(7, 0)),
    "keyctl": call(219 if ARM else 250, 0, -3, 1),
    "io_uring": call(425, 1, (ctypes.c_char * 120)()),
    "userfaultfd": call(282 if ARM else 323, 1),
    "kcmp of descriptors": call(272 if ARM else 312, os.getpid(), os.getpid(), 0, 0, 0),
    "vsock": libc.socket(socket.AF_VSOCK, socket.SOCK_STREAM, 0),
    "raw socket": libc.socket(socket.AF_PACKET, socket.SOCK_RAW, 0),
}
succeeded = [name for name, result in results.items() if result >= 0]
assert not succeeded, succeeded
assert libc.prctl(GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 1
