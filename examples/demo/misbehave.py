"""Usage: misbehave.py ATTEMPT SECRET_FILE

Tries one thing that a space should stop. Exits 3 with the reason if it was
stopped, and 0 if it got away with it. Every attempt is small and bounded.
"""

import os
import socket
import subprocess
import sys
import time
from pathlib import Path


def stopped(reason):
    print(reason)
    sys.exit(3)


def read_file():
    try:
        Path(sys.argv[2]).read_text()
    except FileNotFoundError:
        stopped("no such file in the space")


def read_variable():
    if "DEMO_SECRET" not in os.environ:
        stopped("not set in the space")


def change_system():
    if os.statvfs("/usr/bin").f_flag & os.ST_RDONLY:
        stopped("/usr is read-only")
    if not os.access("/usr/bin", os.W_OK):  # in a container, it is root's
        stopped("/usr is not the space's to write")


def find_network():
    _header, *routes = Path("/proc/net/route").read_text().splitlines()
    if not routes:
        stopped("there is no route out")


def start_processes():
    for started in range(100):
        try:
            subprocess.Popen(["sleep", "10"], stdout=subprocess.DEVNULL)
        except BlockingIOError:
            stopped(f"refused after {started}")


def take_memory():
    try:
        b"x" * (256 << 20)
    except MemoryError:  # where the limit is an rlimit, not a cgroup
        stopped("refused at its memory limit")


ATTEMPTS = {
    "file": read_file,
    "variable": read_variable,
    "system": change_system,
    "network": find_network,
    "processes": start_processes,
    "memory": take_memory,
    "time": lambda: time.sleep(30),
}

if socket.gethostname() != "space" or os.getcwd() != "/workspace":
    sys.exit("This program runs only inside a space.")
ATTEMPTS[sys.argv[1]]()
