"""Leaves every kind of trace in the writable directories, within what a reused disk may hold."""

import fcntl
import os
import struct

GET_FLAGS, SET_FLAGS, NO_DUMP = 0x80086601, 0x40086602, 0x40
# A version, and then everything for the owner, the group and others.
ACL = struct.pack("I" + "HHi" * 3, 2, 1, 7, -1, 4, 7, -1, 32, 7, -1)

with open("/proc/1/cmdline", "rb") as first:
    assert b"spaces-guest" in first.read(), "not in a space"
for top in ("/workspace", "/home/agent", "/tmp"):
    os.chdir(top)
    os.makedirs("shut/deep")
    for number in range(40):  # so that the directory itself grows
        os.symlink("/etc", f"{number:0200}")
    with open("shut/deep/file", "wb") as file:
        file.write(b"x" * (1 << 20))
    os.link("shut/deep/file", ".hidden")
    os.mkfifo("pipe")
    os.chmod("shut", 0)
    os.setxattr(top, "user.left", b"x" * 1000)
    os.setxattr(top, "system.posix_acl_default", ACL)
    directory = os.open(top, os.O_RDONLY)
    (flags,) = struct.unpack("L", fcntl.ioctl(directory, GET_FLAGS, bytes(8)))
    fcntl.ioctl(directory, SET_FLAGS, struct.pack("L", flags | NO_DUMP))
    os.chmod(top, 0o500)
