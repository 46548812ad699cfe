"""Makes the calls that the supervisor answers, in a space of one CPU and 512 MiB."""

import ctypes
import errno
import os
from concurrent.futures import ThreadPoolExecutor

libc = ctypes.CDLL(None, use_errno=True)
assert libc.sysinfo(None) == -1 and ctypes.get_errno() == errno.EFAULT
assert libc.sched_getaffinity(0, 128, None) == -1 and ctypes.get_errno() == errno.EFAULT
mask = ctypes.create_string_buffer(b"unwritten")
assert libc.sched_getaffinity(0, 3, mask) == -1 and ctypes.get_errno() == errno.EINVAL
assert mask.value == b"unwritten"


def ask(_: int) -> tuple[int, int]:
    mask = (ctypes.c_uint64 * 16)()
    assert libc.sched_getaffinity(0, ctypes.sizeof(mask), mask) == 0
    return sum(mask), os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") >> 20


with ThreadPoolExecutor(32) as pool:
    assert set(pool.map(ask, range(500))) == {(1, 512)}
