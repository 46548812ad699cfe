"""Compiles a test so that a failed assert says what it got and what it expected, and passed ones are counted.

Each assert is put in a with statement, and its operands are recorded as they are evaluated, so none runs twice.
"""

import ast
import builtins
import sys

MAX_VALUE_LENGTH = 300


def shorten(text: str) -> str:
    half = MAX_VALUE_LENGTH // 2
    return text if len(text) <= 2 * half else text[:half] + " ... " + text[-half:]


def show(value: object) -> str:
    try:
        return shorten(repr(value))
    except Exception:  # noqa: BLE001
        return "a value that cannot be printed"


def is_literal(node: ast.expr) -> bool:
    return not any(isinstance(each, (ast.Name, ast.Call)) for each in ast.walk(node))


class Check:
    """One assert. In a row of them at the top level, a failure ends the test only after the last."""

    def __init__(self, test: "Test", node: ast.Assert) -> None:
        self.test, self.node, self.condition = test, node, node.test
        self.operands: list[ast.expr] = []
        self.values: dict[int, object] = {}
        self.passed = self.failed = False

    def record(self, index: int, value: object) -> object:
        self.values[index] = value
        return value

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: object, frames: object) -> bool:
        values, self.values = self.values, {}
        if error is None:
            self.passed = True
        elif isinstance(error, Exception):
            self.failed = True
            caller = sys._getframe(1)
            self.explain(error, values, {**caller.f_globals, **caller.f_locals})
        else:
            return False
        if self.node not in self.test.following:
            return False
        if error is not None:
            self.test.errors.append(error)
        if self.test.errors and type(self.test.following[self.node]) is not ast.Assert:
            sys.exit(1)
        return True

    def explain(
        self, error: Exception, values: "dict[int, object]", scope: "dict[str, object]"
    ) -> None:
        inputs = self.describe_inputs(scope)
        if type(error) is AssertionError and len(values) == len(self.operands):
            parts = [*map(str, error.args), self.describe(values), inputs]
            error.args = ("; ".join(filter(None, parts)),)
        elif inputs and hasattr(error, "add_note"):
            error.add_note(inputs)

    def describe(self, values: "dict[int, object]") -> str:
        facts, literals = [], []
        for index, node in enumerate(self.operands):
            if is_literal(node):
                literals.append(show(values[index]))
            else:
                source = ast.get_source_segment(self.test.source, node) or ""
                verb = "returned" if isinstance(node, ast.Call) else "is"
                facts.append(f"{shorten(source)} {verb} {show(values[index])}")
        operators = [type(each) for each in getattr(self.condition, "ops", [])]
        if facts and literals and operators in ([ast.Eq], [ast.Is]):
            return f"{facts[0]}, but {literals[0]} was expected"
        return ", and ".join(facts)

    def describe_inputs(self, scope: "dict[str, object]") -> str:
        """Gives the variables that the condition reads, such as those of a loop over cases."""
        inputs = {
            node.id: scope[node.id]
            for node in ast.walk(self.condition)
            if isinstance(node, ast.Name)
            and node not in self.operands
            and node.id in scope
            and not callable(scope[node.id])
            and not isinstance(scope[node.id], type(sys))
        }
        listed = ", ".join(f"{name} = {show(inputs[name])}" for name in inputs)
        return listed and "with " + listed


class Test(ast.NodeTransformer):
    def __init__(self, source: str, filename: str) -> None:
        self.source = source
        self.checks: list[Check] = []
        self.errors: list[Exception] = []
        tree = ast.parse(source, filename)
        # Each statement of the top level, with the next.
        self.following = dict(zip(tree.body, [*tree.body[1:], None]))
        self.code = compile(self.visit(tree), filename, "exec")
        vars(builtins)["__checks__"] = self.checks

    def count_passed(self) -> int:
        return sum(check.passed and not check.failed for check in self.checks)

    def visit(self, node: ast.AST) -> ast.AST:
        # No expression holds a statement, and a large test is mostly literals.
        return node if isinstance(node, ast.expr) else super().visit(node)

    def visit_Assert(self, node: ast.Assert) -> ast.With:
        check = Check(self, node)
        name = f"__checks__[{len(self.checks)}]"
        self.checks.append(check)

        def parse(source: str, place: ast.AST) -> ast.expr:
            parsed = ast.parse(source, mode="eval").body
            for each in ast.walk(parsed):
                ast.copy_location(each, place)
            return parsed

        def recorded(operand: ast.expr) -> ast.expr:
            call = parse(f"{name}.record({len(check.operands)})", operand)
            call.args.append(operand)
            check.operands.append(operand)
            return call

        condition = node.test
        if isinstance(condition, ast.Compare) and len(condition.ops) == 1:
            left, right = recorded(condition.left), recorded(condition.comparators[0])
            changed = ast.Compare(left, condition.ops, [right])
        elif isinstance(condition, ast.UnaryOp):
            changed = ast.UnaryOp(condition.op, recorded(condition.operand))
        else:
            changed = recorded(condition)
        node.test = ast.copy_location(changed, condition)
        block = ast.With([ast.withitem(parse(name, node))], [node])
        return ast.copy_location(block, node)
