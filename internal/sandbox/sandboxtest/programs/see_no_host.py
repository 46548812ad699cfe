"""Fails if the host shows, or a user other than root can write to the image.

The arguments are a variable of the host's, and then paths of the host's.
"""

import os
import sys

variable, *paths = sys.argv[1:]
assert variable not in os.environ
for path in paths:
    for root in ("", "/proc/self/root", "/proc/self/cwd/../../../../../.."):
        assert not os.path.exists(root + path), root + path
for path in ("/", "/usr", "/etc", os.path.dirname(os.__file__), sys.executable):
    assert os.getuid() == 0 or not os.access(path, os.W_OK), path
# The fourth is the listing's own.
assert len(os.listdir("/proc/self/fd")) == 4, os.listdir("/proc/self/fd")
