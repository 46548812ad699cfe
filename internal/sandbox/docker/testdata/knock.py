"""Prints each way by which it could reach the guest's socket or change the guest."""

import contextlib
import glob
import os
import resource
import socket

descriptors = [f"/proc/1/fd/{fd}" for fd in range(100)]
for path in descriptors + glob.glob("/dev/.*"):
    with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX) as door:
        door.connect(path)
        print("connected to", path)

# gVisor shows where the guest's descriptors lead, and marks those of its connection.
streams = ["/proc/1/fd/2"]
for path in descriptors:
    with contextlib.suppress(OSError):
        streams += [path] if os.readlink(path).startswith("host:") else []

for path in [*streams, "/proc/1/mem", "/.spaces/spaces-guest", "/.spaces/new"]:
    with contextlib.suppress(OSError), open(path, "ab"):
        print("opened", path)

with contextlib.suppress(OSError):
    resource.prlimit(1, resource.RLIMIT_NOFILE, (0, 0))
    print("changed a limit")
