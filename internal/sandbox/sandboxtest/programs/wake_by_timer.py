"""Has timers send it SIGCONT every argv[1] milliseconds, for twenty seconds."""

import ctypes
import signal
import struct
import sys
import time

libc, timer = ctypes.CDLL(None), ctypes.c_void_p()
event = struct.pack("Pii48x", 0, signal.SIGCONT, 0)
# One that repeats would rest once a SIGSTOP had discarded its signal.
period = int(sys.argv[1])
for milliseconds in range(period, 20_000, period):
    assert libc.timer_create(time.CLOCK_MONOTONIC, event, ctypes.byref(timer)) == 0
    once = struct.pack("4q", 0, 0, *divmod(milliseconds * 10**6, 10**9))
    assert libc.timer_settime(timer, 0, once, None) == 0
print("armed", flush=True)
time.sleep(120)
