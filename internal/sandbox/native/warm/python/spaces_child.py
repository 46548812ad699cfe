"""Takes a child from the fork to its program: into the sandbox, past the guest's check, and onto its streams."""

from __future__ import annotations

import _socket
import ctypes
import io
import json
import os
import struct
import sys
from typing import Any

import spaces_imports
import spaces_match

libc = ctypes.PyDLL(None)
libc.prctl.argtypes = [ctypes.c_int] + [ctypes.c_size_t] * 4
libc.signal.argtypes = [ctypes.c_int, ctypes.c_size_t]
libc.sbrk.argtypes = [ctypes.c_size_t]
libc.sbrk.restype = libc.malloc.restype = ctypes.c_size_t
for name in ("setns", "unshare", "capset", "setrlimit", "fork", "daemon"):
    getattr(libc, name)  # looked up once, here

CLONE_NEWCGROUP = 0x02000000
# These follow the order of wire.WarmNamespaces, after the pid namespace.
NAMESPACES = (0x40000000, 0x10000000, 0x08000000, 0x04000000, 0x20000, CLONE_NEWCGROUP)
PR_SET_DUMPABLE, PR_SET_SECCOMP, PR_CAPBSET_DROP, PR_SET_MM = 4, 22, 24, 35
SECCOMP_MODE_FILTER, PR_SET_MM_MAP, CAPABILITY_VERSION = 2, 14, 0x20080522
PEEK_AT_SIZE = _socket.MSG_PEEK | _socket.MSG_TRUNC
read_json = json.JSONDecoder().scan_once
# kept holds what must not be freed.
kept: list[object] = []
Layout = ctypes.c_char * 104  # struct prctl_mm_map
# These are the bounds of the code, the data, the heap and the stack.
STAT = spaces_imports.read("/proc/self/stat").rpartition(b")")[2].split()
LAYOUT = [int(STAT[field - 3]) for field in (26, 27, 45, 46, 47, 28)]


def keep(content: bytes) -> int:
    """Returns the address of a copy that is never freed."""
    return ctypes.memmove(libc.malloc(len(content)), content, len(content))


def seccomp_program(instructions: bytes) -> int:
    return keep(struct.pack("HP", len(instructions) // 8, keep(instructions)))


def receive(channel: _socket.socket) -> tuple[bytes, list[int]]:
    message, attachments, _, _ = channel.recvmsg(16, 128)
    return message, [fd for *_, fds in attachments for fd in memoryview(fds).cast("i")]


def check(result: int) -> None:
    if result != 0:
        raise OSError


def confine(filter_program: int, namespaces: list[int], cgroups: list[int]) -> None:
    """Until the capabilities go, at the end, no process of the space can trace this one."""
    for members in cgroups:
        os.write(members, b"0")
    for namespace, kind in zip(namespaces[1:], NAMESPACES):
        check(libc.setns(namespace, kind))
    if len(namespaces) == len(NAMESPACES):
        check(libc.unshare(CLONE_NEWCGROUP))
    for fd in namespaces + cgroups:
        os.close(fd)
    os.dup2(0, 1)
    os.dup2(0, 2)
    capability = 0  # entering a user namespace has filled the bounding set again
    while libc.prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) == 0:
        capability += 1
    check(libc.prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, filter_program, 0, 0))
    check(libc.capset(struct.pack("Ii", CAPABILITY_VERSION, 0), bytes(24)))
    check(libc.prctl(PR_SET_DUMPABLE, 1, 0, 0, 0))


def show_command_line(request: dict[str, Any]) -> None:
    """Points /proc/self/cmdline and environ at the request's, for ps and pkill. A kernel may refuse."""
    arguments = "\0".join([*request["Argv"], ""]).encode()
    text = arguments + "\0".join([*request["Env"], ""]).encode()
    start, layout = keep(text), Layout()
    middle, end, no_exe = start + len(arguments), start + len(text), 0xFFFFFFFF
    fields = (*LAYOUT[:-1], libc.sbrk(0), LAYOUT[-1], start, middle, middle, end)
    struct.pack_into("12Q2I", layout, 0, *fields, 0, 0, no_exe)
    libc.prctl(PR_SET_MM, PR_SET_MM_MAP, ctypes.addressof(layout), len(layout), 0)


def take_streams(guest: _socket.socket) -> None:
    _, streams = receive(guest)
    check(len(streams) - 3)
    for number, fd in enumerate(streams):
        os.dup2(fd, number)
        os.close(fd)
    guest.close()
    # The old object has noted that the parent's /dev/null can seek.
    old, buffer = sys.stdin, io.BufferedReader(io.FileIO(0, closefd=False), 4096)
    kept.append(old)
    buffer.raw.name = "<stdin>"
    sys.stdin = sys.__stdin__ = io.TextIOWrapper(
        buffer, old.encoding, old.errors, "\n", old.line_buffering, old.write_through
    )
    sys.stdin.mode = "r"


def enter_sandbox(
    parent: spaces_match.Parent, filter_program: int, namespaces: int, fds: list[int]
) -> dict[str, Any]:
    """Returns the request once the guest lets it run. A failure before that means a cold start."""
    guest = _socket.socket(fileno=fds[0])
    confine(filter_program, fds[1 : 1 + namespaces], fds[1 + namespaces :])
    size = guest.recv_into(bytearray(1), 1, PEEK_AT_SIZE)
    request, _ = read_json(guest.recv(size).decode(), 0)
    os.chdir(request["Dir"])
    for resource, soft, hard in request["Rlimits"]:
        check(libc.setrlimit(resource, struct.pack("QQ", soft, hard)))
    if not spaces_match.match(parent, request):
        guest.send(json.dumps({"LastImport": parent.last_import}).encode())
        os._exit(0)
    spaces_match.renew(parent)
    guest.send(b'{"Pid": %d}' % os.getpid())
    show_command_line(request)
    take_streams(guest)
    spaces_match.write_files(parent)
    return request
