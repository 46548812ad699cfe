"""Prints how many children it could make. With an argument, it leaves them running."""

import contextlib
import os
import signal
import sys
import time

MOST, SECONDS = 200, 120
stay = len(sys.argv) > 1
children: list[int] = []

with contextlib.suppress(BlockingIOError):
    while len(children) < MOST:
        child = os.fork()
        if child == 0:
            time.sleep(SECONDS)
            os._exit(0)
        children.append(child)

print(len(children))
for child in [] if stay else children:
    os.kill(child, signal.SIGKILL)
    os.waitpid(child, 0)
