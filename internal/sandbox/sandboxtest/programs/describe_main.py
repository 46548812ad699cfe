"""Prints what Python's start-up has set."""

import os
import sys

print({name: type(value) for name, value in sorted(globals().items())})
print(sys.path, sys.flags, sys.executable, getattr(sys, "orig_argv", None))
print(sorted(os.environ.items()), sys.getrecursionlimit(), globals().get("__file__"))
for stream in (sys.stdin, sys.stdout, sys.stderr):
    print(stream, stream.errors, stream.line_buffering, stream.seekable())
    print(type(stream.buffer), os.get_blocking(stream.fileno()))
print(__name__, os.getcwd(), sys.argv[1:])
