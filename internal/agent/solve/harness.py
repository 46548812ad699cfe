"""Runs a program as __main__, and then a test in the same namespace.

Standard input holds a line "PROOF SIZE SIZE SIZE"; checks.py (if the test needs
it), a preamble and a program of those sizes in bytes; and the test. The preamble
runs first, in that namespace too. The proof goes to standard error only if the
test runs to its end. In lower case, it announces the program's score so far.
Modules are imported late, since they would cost more than most programs do.
"""

import os
import sys

PREAMBLE, PROGRAM, TEST = "/tmp/preamble/preamble.py", "program.py", "test.py"
MAX_ERRORS_SHOWN = 3


def remember(sources: "dict[str, str]") -> None:
    """Lets tracebacks and inspect show the lines of files that are on no disk."""
    import linecache

    for name, text in sources.items():
        linecache.cache[name] = (
            len(text),
            None,
            [line + "\n" for line in text.split("\n")],
            name,
        )


def print_traceback(error: BaseException, sources: "dict[str, str]") -> None:
    import traceback

    remember(sources)
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals is globals():
        frames = frames.tb_next
    traceback.print_exception(type(error), error, frames)


def load_checks(checks: str, test: str, report: object) -> object:
    """Gives None for a test that must run as it is: one nested too deeply, or any before Python 3.8."""
    library = {"__name__": "checks"}
    try:
        exec(checks, library)  # noqa: S102
        return library["Test"](test, TEST, report)
    except Exception:  # noqa: BLE001
        return None


def ended_by_test(ending: SystemExit, test: str) -> bool:
    """Tells the test's own exit, or unittest's, from one that the program brought about."""
    import re
    import traceback

    stack = [
        (frame.f_code.co_filename, line)
        for frame, line in traceback.walk_tb(ending.__traceback__)
    ]
    lines = [test.split("\n")[line - 1] for name, line in stack if name == TEST]
    if not lines or any(name == PROGRAM for name, _ in stack):
        return False
    return (
        re.search(r"\b(exit|quit|SystemExit|unittest\.main)\b", lines[-1]) is not None
    )


def watch_unittest() -> "dict[type, list[object]]":
    """Collects the results of each TestCase that runs, since a runner only prints them."""
    import unittest

    results, run = {}, unittest.TestCase.run

    def watched(case: unittest.TestCase, result: object = None) -> object:
        outcome = run(case, result)
        results.setdefault(type(case), []).append(outcome or result)
        return outcome

    unittest.TestCase.run = watched
    return results


def only_defines(test: str) -> bool:
    """Tells a test that has functions, but neither calls them nor names any as a test."""
    import ast

    body = ast.parse(test).body
    functions = [
        node
        for node in body
        if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef))
        and not (node.decorator_list or node.name.startswith("test"))
    ]
    return bool(functions) and all(
        node in functions
        or isinstance(node, (ast.Import, ast.ImportFrom))
        or isinstance(node, ast.Expr)
        and isinstance(node.value, ast.Constant)
        for node in body
    )


def run_uncalled(
    test: str, namespace: "dict[str, object]", ran: "dict[type, list[object]]"
) -> None:
    """Runs what a file for pytest or unittest only defines, which would otherwise pass unseen."""
    import ast

    tree = ast.parse(test)
    used = {
        getattr(node, "id", None) or getattr(node, "attr", None)
        for node in ast.walk(tree)
    }

    def call(function: object) -> None:
        result = function()
        if hasattr(result, "__await__"):
            import asyncio

            asyncio.run(result)

    for node in tree.body:
        name = getattr(node, "name", "")
        if name not in namespace:
            continue
        defined, unittest = namespace[name], sys.modules.get("unittest")
        if not isinstance(defined, type):
            if name.startswith("test") and name not in used:
                call(defined)
        elif unittest and issubclass(defined, unittest.TestCase):
            # A base class is tested through its heirs.
            if defined in ran or defined.__subclasses__():
                continue
            suite = unittest.defaultTestLoader.loadTestsFromTestCase(defined)
            if not unittest.TextTestRunner().run(suite).wasSuccessful():
                sys.exit(1)
        elif name.startswith("Test") and name not in used:
            for method in dir(defined):
                if method.startswith("test") and callable(getattr(defined, method)):
                    call(getattr(defined(), method))


def main() -> None:
    proof, *sizes = sys.stdin.buffer.readline().split()
    checks, preamble, program = (sys.stdin.buffer.read(int(n)).decode() for n in sizes)
    test = sys.stdin.buffer.read().decode()
    sources = {PROGRAM: program, TEST: test, PREAMBLE: preamble}
    # Only a module can ask for lines before the end.
    if "import" in preamble + program + test:
        remember(sources)
    report, write = os.dup(2), os.write
    module = sys.modules["__main__"] = type(sys)("__main__")
    module.__file__ = os.path.abspath(PROGRAM)
    sys.argv = [PROGRAM]
    errors, checked = [], None

    def score(points: int) -> None:
        write(report, b"%s%d;" % (proof.lower(), points))

    def show(error: BaseException) -> None:
        """Shows the first error whole, and a line for each of the next few."""
        try:
            if checked:
                checked.explain(error)
        except Exception:  # noqa: BLE001, S110 - the error itself still shows
            pass
        errors.append(type(error))
        if len(errors) == 1:
            print_traceback(error, sources)
        elif len(errors) <= MAX_ERRORS_SHOWN and type(error) is AssertionError:
            print("AssertionError:", error, file=sys.stderr)

    try:
        codes = [compile(text, name, "exec") for name, text in sources.items()]
        checked = checks and load_checks(checks, test, show)
        score(1)
        try:
            exec(codes[2], vars(module))  # noqa: S102
            exec(codes[0], vars(module))  # noqa: S102
        except SystemExit as ending:
            if ending.code not in (None, 0):
                raise
        if not test:
            return
        score(2)
        module.__name__ = "__main__"
        if checked:
            codes[1] = checked.code
            vars(module).update(checked.variables)
        ran = watch_unittest() if "unittest" in test else {}
        try:
            exec(codes[1], vars(module))  # noqa: S102
        except SystemExit as ending:
            if ending.code not in (None, 0) or not ended_by_test(ending, test):
                raise
        if "def test" in test:
            run_uncalled(test, vars(module), ran)
        elif "def " in test and only_defines(test):
            sys.exit("The test only defines functions. It must call them too.")
        if not all(each.wasSuccessful() for some in ran.values() for each in some):
            sys.exit(1)
    except SystemExit:
        raise
    except BaseException as error:  # noqa: BLE001
        show(error)
        sys.exit(1)
    finally:
        if checked and True in checked.passed:
            score(2 + checked.passed.count(True))
    write(report, proof)


harness = sys.modules["__main__"]  # outlives its place in sys.modules
main()
