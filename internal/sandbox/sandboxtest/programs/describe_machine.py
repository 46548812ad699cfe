"""Prints the machine's size, as each of the ways to ask gives it."""

import os

with open("/proc/meminfo") as meminfo:
    by_file = int(meminfo.readline().split()[1]) >> 10
by_call = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") >> 20
online = os.sysconf("SC_NPROCESSORS_ONLN")
assert os.cpu_count() == online
print(f"cpus {online} {len(os.sched_getaffinity(0))}, memory {by_file} {by_call}")
