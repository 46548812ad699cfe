"""Waits for /proc/meminfo to follow what this process takes of 512 MiB, and gives back."""

import time


def await_available(least: int, most: int) -> None:
    deadline = time.monotonic() + 60
    while True:
        with open("/proc/meminfo") as meminfo:
            sizes = {line.split()[0]: int(line.split()[1]) >> 10 for line in meminfo}
        if least <= sizes["MemAvailable:"] <= most:
            return
        assert time.monotonic() < deadline, sizes
        time.sleep(0.02)


held = b"a" * (200 << 20)
await_available(260, 312)
del held
await_available(460, 512)
