"""Tries every way to stop or read PID 1, and fails if one of the latter works.

The arguments are files in /proc/1 that the kernel is known to show, and "signals" if it lets those through.
"""

import contextlib
import ctypes
import os
import resource
import sys

libc = ctypes.CDLL(None, use_errno=True)
PTRACE_SEIZE = 0x4206

for thread in map(int, os.listdir("/proc/1/task")):
    for number in () if "signals" in sys.argv[1:] else range(1, 65):
        libc.kill(thread, number)
        libc.sigqueue(thread, number, None)
    assert libc.ptrace(PTRACE_SEIZE, thread, None, None) != 0

for limit in (resource.RLIMIT_NOFILE, resource.RLIMIT_AS, resource.RLIMIT_CPU):
    with contextlib.suppress(PermissionError):
        resource.prlimit(1, limit, (0, 0))

for name, mode in (
    ("mem", "rb"),
    ("environ", "rb"),
    ("exe", "ab"),
    ("fd/3", "rb"),
    ("oom_score_adj", "wb"),
):
    if name in sys.argv[1:]:
        continue
    with contextlib.suppress(OSError), open(f"/proc/1/{name}", mode):
        raise AssertionError(f"opened /proc/1/{name}")
