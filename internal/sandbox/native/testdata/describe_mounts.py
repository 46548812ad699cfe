"""Prints how listmount and statmount answer for the caller's own mounts."""

import ctypes
import errno
import struct

LISTMOUNT, STATMOUNT, ROOT, BASIC = 458, 457, 2**64 - 1, 2
libc = ctypes.CDLL(None, use_errno=True)


def ask(number: int, mount: int, mask: int) -> int:
    request, answer = struct.pack("IIQQ", 24, 0, mount, mask), (ctypes.c_uint64 * 512)()
    failed = libc.syscall(number, request, answer, ctypes.c_size_t(512), 0) < 0
    print(errno.errorcode[ctypes.get_errno()] if failed else "ok")
    return answer[0]


ask(STATMOUNT, ask(LISTMOUNT, ROOT, 0), BASIC)
