"""Runs preamble.py in the program's namespace, just before the program's first line.

Joined to the program as text, it would shift the line numbers that the model is
shown, and make a `from __future__` import a syntax error.
"""

import os
import sys
from types import FrameType

HERE = os.path.dirname(__file__)


def before_program(frame: FrameType, _event: str, _argument: object) -> None:
    # The harness is __main__ too, but has no file.
    if frame.f_globals.get("__name__") == "__main__" and "__file__" in frame.f_globals:
        sys.setprofile(None)
        with open(os.path.join(HERE, "preamble.py"), encoding="utf-8") as source:
            exec(compile(source.read(), source.name, "exec"), frame.f_globals)  # noqa: S102


# The program's children get no preamble.
os.environ["PYTHONPATH"] = os.environ["PYTHONPATH"].partition(os.pathsep)[2]
sys.setprofile(before_program)
