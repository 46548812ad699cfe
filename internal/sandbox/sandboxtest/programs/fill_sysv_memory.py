"""Fills up to 256 MiB of System V segments, which outlive this process."""

import ctypes
import time

SIZE = 1 << 20

libc = ctypes.CDLL(None)
libc.shmat.restype = ctypes.c_void_p
for _ in range(256):
    address = libc.shmat(libc.shmget(0, SIZE, 0o600), None, 0)
    ctypes.memset(address, 1, SIZE)
    libc.shmdt(ctypes.c_void_p(address))
time.sleep(30)  # a monitored limit acts a moment later
