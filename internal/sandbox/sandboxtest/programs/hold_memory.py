"""Holds 240 MiB, in a way that the argument names, and no more than 40 in any one piece. Forks share one piece."""

import ctypes
import mmap
import os
import sys
import time

PIECE, PIECES, PR_SET_DUMPABLE = 40 << 20, 6, 4
way = sys.argv[1]
held: list[object] = [b"a" * PIECE] if way == "Forks" else []

if way == "AHiddenProcess":
    ctypes.CDLL(None).prctl(PR_SET_DUMPABLE, 0)
for _ in range(PIECES):
    if way in ("Processes", "Forks"):
        if os.fork() == 0:
            held.append(b"a" * PIECE if way == "Processes" else None)
            time.sleep(30 if way == "Processes" else 0.5)
            os._exit(0)
    elif way == "SharedMappings":
        mapping = mmap.mmap(-1, PIECE)
        mapping.write(bytes(PIECE))
        held.append(mapping)
    elif way == "Memfds":
        os.write(os.memfd_create("held"), bytes(PIECE))
    else:
        held.append(b"a" * PIECE)

if way in ("Processes", "Forks"):
    sys.exit(os.wait()[1])
time.sleep(30)
