"""Compiles a test so that a failed assert can say what it got and what it expected, and passed ones are counted.

The verdict must stay plain Python's. So an assert only leaves its operands in variables of its own frame:

    __assert__ = 7; __left__ = __right__ = None
    assert (__left__ := f(4)) == (__right__ := 2)
    __passed__[7] = True; __left__ = __right__ = None

Nothing is called, and they are read only once the test has failed.
"""

import _ast as ast  # built in, so it loads at once and no ast.py can stand in for it
import sys

MAX_VALUE_LENGTH = 300
OPERANDS = "__left__", "__right__"
# A test that uses one of these could see the variables above.
INTROSPECTION = {"locals", "globals", "vars", "dir", "f_locals", "f_globals"}


def shorten(text: str) -> str:
    half = MAX_VALUE_LENGTH // 2
    return text if len(text) <= 2 * half else text[:half] + " ... " + text[-half:]


def show(value: object) -> str:
    try:
        return shorten(repr(value))
    except Exception:  # noqa: BLE001
        return "a value that cannot be printed"


def walk(root: ast.AST) -> "list[ast.AST]":
    nodes = [root]
    for node in nodes:
        for value in vars(node).values():
            children = value if isinstance(value, list) else [value]
            nodes += [each for each in children if isinstance(each, ast.AST)]
    return nodes


def place_of(node: ast.AST) -> "dict[str, int]":
    return {name: getattr(node, name) for name in node._attributes}


def parse(source: str, filename: str) -> ast.Module:
    return compile(source, filename, "exec", ast.PyCF_ONLY_AST)


def statements_at(node: ast.AST, source: str) -> "list[ast.stmt]":
    tree, place = parse(source, ""), place_of(node)
    for each in walk(tree):
        if each._attributes:
            vars(each).update(place)
    return tree.body


class Check:
    """One assert, which it changes to record its operands."""

    def __init__(self, node: ast.Assert) -> None:
        self.node, self.operands = node, []
        condition = node.test
        self.names = [each.id for each in walk(condition) if type(each) is ast.Name]
        self.operators = [type(each) for each in getattr(condition, "ops", [])]
        if len(self.operators) == 1:
            condition.left = self.record(condition.left)
            condition.comparators = [self.record(condition.comparators[0])]
        elif type(condition) is ast.UnaryOp:
            condition.operand = self.record_truth(condition.operand)
        else:
            node.test = self.record_truth(condition)

    def record(self, operand: ast.expr) -> ast.expr:
        place = place_of(operand)
        target = ast.Name(OPERANDS[len(self.operands)], ast.Store(), **place)
        self.operands.append(operand)
        return ast.NamedExpr(target, operand, **place)

    def record_truth(self, operand: ast.expr) -> ast.expr:
        # Recording one of these would call a part's __bool__ twice.
        branches = type(operand) in (ast.BoolOp, ast.IfExp, ast.Compare, ast.UnaryOp)
        return operand if branches else self.record(operand)

    def describe_operands(self, source: str, scope: "dict[str, object]") -> str:
        from ast import get_source_segment

        facts, literals = [], []
        for name, node in zip(OPERANDS, self.operands):
            if any(type(each) in (ast.Name, ast.Call) for each in walk(node)):
                text = shorten(get_source_segment(source, node) or "")
                verb = "returned" if type(node) is ast.Call else "is"
                facts.append(f"{text} {verb} {show(scope[name])}")
            else:
                literals.append(show(scope[name]))
        if facts and literals and self.operators in ([ast.Eq], [ast.Is]):
            return f"{facts[0]}, but {literals[0]} was expected"
        return ", and ".join(facts)

    def describe_inputs(self, scope: "dict[str, object]") -> str:
        """Gives the variables that the condition reads, such as those of a loop over cases."""
        shown = [each.id for each in self.operands if type(each) is ast.Name]
        listed = ", ".join(
            f"{name} = {show(scope[name])}"
            for name in dict.fromkeys(self.names)
            if name in scope
            and name not in shown
            and not callable(scope[name])
            and not isinstance(scope[name], type(sys))
        )
        return listed and "with " + listed


class Test:
    """In a row of asserts at the top level, a failure goes to report, and ends the test only after the last."""

    def __init__(self, source: str, filename: str, report: object) -> None:
        self.source, self.report, self.failed = source, report, False
        self.checks: list[Check] = []
        tree = parse(source, filename)
        if not any(
            getattr(node, "id", getattr(node, "attr", None)) in INTROSPECTION
            for node in walk(tree)
        ):
            self.rewrite(tree)
        self.code = compile(tree, filename, "exec")
        self.passed = [False] * len(self.checks)
        self.variables = {"__passed__": self.passed, "__test_run__": self}

    def rewrite(self, parent: ast.AST, in_class: bool = False) -> None:
        """Leaves out what a decorator may compile, and a class's own body, whose variables a metaclass sees."""
        if type(parent) is ast.ClassDef:
            in_class = True
        elif hasattr(parent, "decorator_list"):
            if parent.decorator_list:
                return
            in_class = False
        for field in "body", "orelse", "finalbody", "handlers", "cases":
            old, new = getattr(parent, field, []), []
            for node, following in zip(old, [*old[1:], None]):
                if type(node) is not ast.Assert or in_class:
                    self.rewrite(node, in_class)
                    new.append(node)
                elif type(parent) is not ast.Module:
                    new += self.instrument(node)
                else:
                    new += statements_at(node, "try: 0\nexcept: __test_run__.go_on()")
                    new[-1].body = self.instrument(node)
                    if type(following) is not ast.Assert:
                        new += statements_at(node, "__test_run__.end_row()")
            old[:] = new

    def instrument(self, node: ast.Assert) -> "list[ast.stmt]":
        index, clear = len(self.checks), "__left__ = __right__ = None"
        self.checks.append(Check(node))
        around = statements_at(
            node, f"__assert__ = {index}; {clear}; __passed__[{index}] = True; {clear}"
        )
        return [*around[:2], node, *around[2:]]

    def go_on(self) -> None:
        error = sys.exc_info()[1]
        if not isinstance(error, Exception):
            self.end_row()
            raise error
        self.failed = True
        self.report(error)

    def end_row(self) -> None:
        if self.failed:
            sys.exit(1)

    def explain(self, error: BaseException) -> None:
        """Adds to an error what is known of the innermost assert that it came through."""
        step, found = error.__traceback__, None
        while step:
            frame = step.tb_frame
            index = frame.f_locals.get("__assert__")
            if index is not None and frame.f_code.co_filename == self.code.co_filename:
                check = self.checks[index]
                if check.node.lineno <= step.tb_lineno <= check.node.end_lineno:
                    self.passed[index], found = False, (check, step)
            step = step.tb_next
        if not found:
            return
        check, step = found
        scope = {**step.tb_frame.f_globals, **step.tb_frame.f_locals}
        inputs = check.describe_inputs(scope)
        if type(error) is AssertionError and not step.tb_next:
            operands = check.describe_operands(self.source, scope)
            parts = [*map(str, error.args), operands, inputs]
            error.args = ("; ".join(filter(None, parts)),)
        elif inputs and hasattr(error, "add_note"):
            error.add_note(inputs)
