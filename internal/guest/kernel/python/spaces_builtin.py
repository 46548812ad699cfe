"""Runs cells where there is no ipykernel."""

from __future__ import annotations

import ast
import builtins
import contextlib
import inspect
import linecache
import re
import shlex
import sys
import types
from typing import Any

import spaces_display
import spaces_forms
import spaces_upkeep

FLAGS = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT


class Shell:
    def __init__(self, publish: spaces_forms.Publish) -> None:
        self.cells = 0
        self.loop: Any = None
        self.main = sys.modules["__main__"] = types.ModuleType("__main__")
        spaces_display.install(publish)
        builtins.exit = builtins.quit = sys.exit  # Python's own would close stdin
        builtins._run_command = self.run_command
        sys.argv = [""]

    def idle(self, _connection: object) -> None:
        pass

    def after_fork(self) -> None:
        pass

    def execute(self, code: str) -> dict[str, Any]:
        try:
            self.evaluate(code)
        except BaseException:
            with contextlib.suppress(Exception):  # the cell's own is reported
                spaces_display.show_figures()
            raise
        spaces_display.show_figures()
        return {"status": "ok"}

    def evaluate(self, code: str) -> None:
        self.cells += 1
        name = f"<cell {self.cells}>"
        linecache.cache[name] = (len(code), None, code.splitlines(True), name)
        tree, code = parse(code, name)
        steps = [(tree, "exec")]
        if tree.body and is_shown(tree.body[-1], code):
            steps.append((ast.Expression(tree.body.pop().value), "eval"))
        value = None
        for step in [compile(node, name, mode, FLAGS, True) for node, mode in steps]:
            value = eval(step, vars(self.main))
            if step.co_flags & inspect.CO_COROUTINE:
                value = self.wait_for(value)
        if value is not None:
            vars(self.main)["_"] = value
            spaces_display.show("execute_result", value)

    def wait_for(self, coroutine: Any) -> object:
        asyncio = spaces_upkeep.import_late("asyncio")
        self.loop = self.loop or asyncio.new_event_loop()
        asyncio.set_event_loop(self.loop)
        task = self.loop.create_task(coroutine)
        try:
            return self.loop.run_until_complete(task)
        finally:
            if task.cancel():  # an interrupted cell must not go on during a later one
                self.loop.run_until_complete(asyncio.wait([task]))

    def run_command(self, command: str) -> None:
        """As in IPython, {expressions} are filled in, unless one of them fails."""
        names = {**vars(self.main), **sys._getframe(1).f_locals}
        with contextlib.suppress(Exception):
            command = re.sub(
                r"\{\{|\}\}|\{([^{}]*)\}",
                lambda m: m[0][0] if m[1] is None else str(eval(m[1], names)),
                command,
            )
        vars(self.main)["_exit_code"] = spaces_upkeep.run_command(command)


def parse(code: str, name: str) -> tuple[ast.Module, str]:
    """Rewrites a !command or a magic only where Python refuses it, so never within a string."""
    lines = re.split(r"\r\n?|\n", code)
    while True:
        try:
            return compile(code, name, "exec", FLAGS | ast.PyCF_ONLY_AST, True), code
        except SyntaxError as error:
            at = min(error.lineno or 1, len(lines)) - 1
            line = lines[at].lstrip()
            if not line.startswith(("!", "%")):
                raise
            indent, last = lines[at][: -len(line)], at
            while line.endswith("\\") and last + 1 < len(lines):
                last += 1
                line, lines[last] = line[:-1] + " " + lines[last], ""
            statement = translate(line)
            if not statement:
                error.msg = (
                    f"{line.split()[0]} needs ipykernel, which this Python lacks"
                )
                raise
        lines[at] = indent + statement
        code = "\n".join(lines)


def translate(line: str) -> str | None:
    if line.startswith("!"):
        return f"_run_command({line[1:]!r})"
    if line.split()[0] == "%pip":
        return translate(f"!{shlex.quote(sys.executable)} -m {line[1:]}")
    return "pass" if line.split() == ["%matplotlib", "inline"] else None


def is_shown(last: ast.stmt, code: str) -> bool:
    """Tells whether a cell's last statement is an expression that no semicolon follows."""
    rest = code.encode().splitlines()[last.end_lineno - 1][last.end_col_offset :]
    return isinstance(last, ast.Expr) and not rest.lstrip().startswith(b";")
