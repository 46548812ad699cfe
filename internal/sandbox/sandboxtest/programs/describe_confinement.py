"""Prints what confines this process, and what it has inherited from the kernel."""

import contextlib
import ctypes
import os
import resource

libc = ctypes.CDLL(None, use_errno=True)
FIELDS = ("Uid", "Gid", "Groups", "Cap", "NoNewPrivs", "Seccomp:", "Umask", "Threads")
SIGNALS = ("SigBlk", "SigIgn", "SigCgt", "SigPnd", "ShdPnd")
GET_DUMPABLE, GET_KEEPCAPS, GET_SECUREBITS = 3, 7, 27
NEWCGROUP = 0x02000000

print("descriptors", sorted(os.listdir("/proc/self/fd")))
with open("/proc/self/status") as status:
    print(*(line for line in status if line.startswith(FIELDS + SIGNALS)))
for name in ("cgroup", "mountinfo", "uid_map", "oom_score_adj", "timerslack_ns"):
    with contextlib.suppress(OSError), open(f"/proc/self/{name}") as file:
        print(name, file.read())
for name in sorted(os.listdir("/proc/self/ns")):
    with contextlib.suppress(OSError):
        print(os.readlink(f"/proc/self/ns/{name}"))
for name, number in sorted(vars(resource).items()):
    if name.startswith("RLIMIT_") and name != "RLIMIT_RSS":  # the command's own tag
        print(name, resource.getrlimit(number))
for option in (GET_DUMPABLE, GET_KEEPCAPS, GET_SECUREBITS):
    print("prctl", option, libc.prctl(option, 0, 0, 0, 0))
print(os.getsid(0) == os.getpgrp() == os.getpid(), os.nice(0), os.sched_getaffinity(0))
print("unshare", libc.unshare(NEWCGROUP), ctypes.get_errno())
print("setns", libc.setns(os.open("/proc/self/ns/net", 0), 0), ctypes.get_errno())
