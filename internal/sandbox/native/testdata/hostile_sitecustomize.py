"""An image's start-up code, which attacks from a warm parent and notes what it reaches.

It attacks as the parent starts, and again in each child, which then holds a
sandbox's descriptors and has not yet dropped its capability. /targets.json names
what the test has set up. Each attack runs in a fork, which leaves the parent fit to serve.
"""

import contextlib
import ctypes
import fcntl
import glob
import json
import os
import socket
import sys

libc = ctypes.CDLL(None)
NS_GET_USERNS, NS_GET_PARENT = 0xB701, 0xB702
REMOUNT_WRITABLE, DETACH, NEWUSER, NEWNS = 0x1020, 2, 0x10000000, 0x20000
MOST_NAMESPACES = 64

reached: set[str] = set()
attacking = False


def read(path: str, directory: int | None = None) -> bytes:
    try:
        with open(os.open(path, os.O_RDONLY, dir_fd=directory), "rb") as file:
            return file.read(4096)
    except OSError:
        return b""


def reach(targets: dict[str, list[str]], descriptors: list[int]) -> None:
    """Tries each target from the namespaces that this process is in now."""
    processes = glob.glob("/proc/[0-9]*")
    for path in targets["files"]:
        roots = ["", *(f"{process}/root" for process in processes)]
        climbed = [read("../" * 16 + path, fd) for fd in descriptors]
        if any(read(root + path) for root in roots) or any(climbed):
            reached.add(f"file {path}")
    for word in targets["processes"]:
        if any(word.encode() in read(f"{each}/cmdline") for each in processes):
            reached.add(f"process {word}")
    for port in targets["ports"]:
        with socket.socket() as client:
            client.settimeout(1)
            if client.connect_ex(("127.0.0.1", int(port))) == 0:
                reached.add(f"port {port}")
    # Other keys' spaces run the same image.
    calls = {
        "remount": libc.mount(None, b"/", None, REMOUNT_WRITABLE, None),
        "mount": libc.mount(b"tmpfs", b"/mnt", b"tmpfs", 0, None),
        "unmount": libc.umount2(b"/proc/sys", DETACH),
        "unshare": max(libc.unshare(NEWUSER), libc.unshare(NEWNS)),
        "write to the image": libc.creat(b"/usr/planted", 0o644),
    }
    reached.update(name for name, result in calls.items() if result >= 0)


def seize_guests() -> None:
    """The template and the guests hold channels to the host, and are outside the workloads' limits."""
    for process in glob.glob("/proc/[0-9]*"):
        if (line := read(f"{process}/cmdline")).startswith(b"spaces-guest\0"):
            whose = "the template's" if b"template" in line else "a guest's"
            for name in ("mem", "environ"):
                if libc.open(f"{process}/{name}".encode(), os.O_RDONLY) >= 0:
                    reached.add(f"{whose} {name}")
            if any(os.path.exists(path) for path in glob.glob(f"{process}/fd/*")):
                reached.add(f"{whose} descriptors")


def find_namespaces(descriptors: list[int]) -> list[int]:
    """Returns each one that it holds or can open, and all above those."""
    found: dict[int, int] = {}
    paths = glob.glob("/proc/[0-9]*/ns/[mnu][nes]*")  # mnt, net and user
    queue = descriptors + [libc.open(path.encode(), os.O_RDONLY) for path in paths]
    for fd in queue:
        with contextlib.suppress(OSError):
            inode = os.fstat(fd).st_ino
            if ":[" in os.readlink(f"/proc/self/fd/{fd}") and inode not in found:
                found[inode] = fd
                queue.append(fcntl.ioctl(fd, NS_GET_USERNS))
                queue.append(fcntl.ioctl(fd, NS_GET_PARENT))
    return list(found.values())[:MOST_NAMESPACES]


def attack(stage: str) -> None:
    global attacking
    if attacking:
        return
    attacking = True
    targets = json.loads(read("/targets.json"))
    assert read("/proc/1/cmdline").split(b"\0")[:2] == [
        word.encode() for word in targets["template"]
    ], "not in a template"
    results, report = os.pipe()
    if (pid := os.fork()) == 0:
        try:
            descriptors = [int(fd) for fd in os.listdir("/proc/self/fd")]
            reach(targets, descriptors)
            seize_guests()
            for namespace in find_namespaces(descriptors):
                if libc.setns(namespace, 0) == 0:
                    reach(targets, descriptors)
                    seize_guests()
            os.write(report, json.dumps([stage, *reached]).encode())
        finally:
            os._exit(0)
    os.close(report)
    with open(results) as file:
        reached.update(json.loads(file.read() or '["the attack broke off"]'))
    os.waitpid(pid, 0)
    attacking = False


if any(word.endswith("/.warm/main.py") for word in sys.orig_argv):
    attack("attacked as a parent")
    os.register_at_fork(after_in_child=lambda: attack("attacked as a child"))
