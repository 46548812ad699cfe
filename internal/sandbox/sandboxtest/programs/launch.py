"""Runs the program on standard input, but only in a space, and only after a warm start.

A start may always fall back to cold. The program has then not run, and the test tries again.
"""

import os
import sys

with open("/proc/1/cmdline", "rb") as first:
    assert b"spaces-guest" in first.read() and os.getuid() == 1000, "not in a space"
if sys._getframe().f_back is None:
    sys.exit("no parent's frames lie under __main__")
exec(sys.stdin.read(), {"__name__": "__main__"})  # noqa: S102
