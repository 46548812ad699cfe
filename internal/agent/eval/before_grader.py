"""Lets a scenario's grader import from the workspace, but only what Python itself does not have."""

import os
import sys

sys.path = [path for path in sys.path if path] + [os.getcwd()]
# A script that the grader starts finds its neighbours as usual.
os.environ.pop("PYTHONSAFEPATH", None)
