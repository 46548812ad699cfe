"""Says which interpreter this is, and what environment it was given."""

import json
import os
import platform
import sys

description = {
    "version": platform.python_version(),
    "executable": sys.executable,
    "prefixes": sorted({sys.prefix, sys.base_prefix}),
    "env": dict(os.environ),
}
print(json.dumps(description))
