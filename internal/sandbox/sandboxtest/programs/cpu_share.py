"""Spins for two seconds, and prints the share of a CPU that it got."""

import time

started, used = time.monotonic(), time.process_time()
while time.monotonic() < started + 2:
    pass
print((time.process_time() - used) / (time.monotonic() - started))
