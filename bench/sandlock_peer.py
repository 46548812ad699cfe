"""Runs each command line that it reads in a new Sandlock sandbox, and answers with a line of JSON.

Its arguments are the directory that holds the package, and the paths that a sandbox may read.
"""

import json
import os
import sys

sys.path.insert(0, sys.argv[1])

from sandlock import Sandbox

for line in sys.stdin:
    sandbox = Sandbox(
        fs_readable=[*sys.argv[2:], "/proc", "/dev"],
        fs_writable=[os.getcwd(), "/dev/null"],
    )
    result = sandbox.run(json.loads(line))
    failure = "" if result.success else f"{result}\n{result.stderr.decode()}"
    print(
        json.dumps({"stdout": result.stdout.decode(), "failure": failure}), flush=True
    )
