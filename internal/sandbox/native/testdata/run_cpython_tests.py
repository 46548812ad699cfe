"""Runs a module of CPython's test suite, and writes each case's outcome to outcomes.json.

The arguments are "warm" or "cold", and the module.
"""

import json
import sys

start, module = sys.argv[1:]
if start == "warm" and sys._getframe().f_back is None:
    sys.exit("it started cold, and will be tried again")

import importlib
import unittest
from collections.abc import Iterator


def cases(suite: unittest.TestSuite) -> Iterator[unittest.TestCase]:
    for test in suite:
        yield from cases(test) if isinstance(test, unittest.TestSuite) else [test]


# With no resources, the suite leaves out what needs a network, much memory or much time.
vars(importlib.import_module("test.support")).update(use_resources=[], verbose=0)
loaded = unittest.defaultTestLoader.loadTestsFromName(f"test.{module}")
outcomes = {case.id(): "passed" for case in cases(loaded)}
with open("outcomes.json", "w") as file:
    result = loaded.run(unittest.TestResult())
    for outcome in ("skipped", "expectedFailures", "failures", "errors"):
        for case, detail in getattr(result, outcome):
            outcomes[getattr(case, "test_case", case).id()] = f"{outcome}\n{detail}"
    json.dump(outcomes, file)
