"""Prints all that a space can learn of its writable directories, but for times."""

import fcntl
import os

GET_FLAGS = 0x80086601

for top in ("/workspace", "/home/agent", "/tmp"):
    stat, flags = os.stat(top), fcntl.ioctl(os.open(top, 0), GET_FLAGS, bytes(8))
    print(top, oct(stat.st_mode), stat.st_uid, stat.st_gid, stat.st_nlink, stat.st_size)
    print(os.listdir(top), os.listxattr(top), flags)
room = os.statvfs("/workspace")
print(room.f_bavail, "blocks and", room.f_favail, "inodes are free")
