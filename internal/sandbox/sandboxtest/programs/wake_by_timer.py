"""Has timers send it SIGCONT five times a second, for twenty seconds."""

import ctypes
import signal
import struct
import time

libc, timer = ctypes.CDLL(None), ctypes.c_void_p()
event = struct.pack("Pii48x", 0, signal.SIGCONT, 0)
# One that repeats would rest once a SIGSTOP had discarded its signal.
for fifths in range(1, 101):
    assert libc.timer_create(time.CLOCK_MONOTONIC, event, ctypes.byref(timer)) == 0
    once = struct.pack("4q", 0, 0, *divmod(fifths * 200_000_000, 10**9))
    assert libc.timer_settime(timer, 0, once, None) == 0
print("armed", flush=True)
time.sleep(120)
