"""Runs cells where there is no ipykernel, and answers in Jupyter's messages."""

from __future__ import annotations

import ast
import builtins
import contextlib
import inspect
import json
import linecache
import os
import signal
import socket
import struct
import sys
import threading
import traceback
import types
from collections.abc import Iterator
from typing import Any

import spaces_display
import spaces_upkeep

MORE, LONG = 1, 2  # flags of a ZMTP frame


class Runner:
    def __init__(self, connection: socket.socket) -> None:
        self.connection = connection
        self.incoming = connection.makefile("rb")
        self.sending = threading.Lock()
        self.pid = os.getpid()
        self.parent = b"{}"
        self.cells = 0
        self.interruptible = False
        self.loop: Any = None
        self.outputs = spaces_upkeep.Outputs()
        self.main = types.ModuleType("__main__")

    def receive(self) -> list[bytes]:
        parts, flags = [], MORE
        while flags & MORE:
            head = self.incoming.read(1)
            if not head:
                os._exit(0)
            flags = head[0]
            size = int.from_bytes(self.incoming.read(8 if flags & LONG else 1), "big")
            parts.append(self.incoming.read(size))
        return parts

    def send(self, kind: str, content: dict[str, Any]) -> None:
        if os.getpid() != self.pid:
            return
        header = json.dumps({"msg_type": kind}).encode()
        body = json.dumps(content, default=str, skipkeys=True).encode()
        parts = [b"<IDS|MSG>", b"", header, self.parent, b"{}"]
        frames = [struct.pack(">BQ", MORE | LONG, len(part)) + part for part in parts]
        frames += [struct.pack(">BQ", LONG, len(body)), body]
        with self.interrupts(allowed=False), self.sending:
            self.connection.sendall(b"".join(frames))

    @contextlib.contextmanager
    def interrupts(self, allowed: bool) -> Iterator[None]:
        if threading.current_thread() is not threading.main_thread():
            yield
            return
        before, self.interruptible = self.interruptible, allowed
        try:
            yield
        finally:
            self.interruptible = before

    def interrupt(self, _signal: int, _frame: object) -> None:
        if self.interruptible:
            raise KeyboardInterrupt

    def answer(self, code: str) -> None:
        reply: dict[str, Any] = {"status": "ok"}
        signal.signal(signal.SIGINT, self.interrupt)
        for step in (lambda: self.execute(code), spaces_display.show_figures):
            try:
                with self.interrupts(allowed=True):
                    step()
            except BaseException as error:  # noqa: BLE001 - the cell's, to be reported
                self.interruptible = False
                if reply["status"] == "ok":
                    reply = describe(error)
        if os.getpid() != self.pid:  # a fork that ran to the end of the cell
            os._exit(0)
        with contextlib.suppress(OSError):  # the cell closed every descriptor
            self.outputs.flush()
        self.send("execute_reply", reply)
        self.send("status", {"execution_state": "idle"})

    def execute(self, code: str) -> None:
        self.cells += 1
        name = f"<cell {self.cells}>"
        linecache.cache[name] = (len(code), None, code.splitlines(True), name)
        spaces_upkeep.notice_new_modules()
        flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        tree = compile(code, name, "exec", flags | ast.PyCF_ONLY_AST, True)
        steps = [(tree, "exec")]
        if tree.body and is_shown(tree.body[-1], code):
            steps.append((ast.Expression(tree.body.pop().value), "eval"))
        value = None
        for step in [compile(node, name, mode, flags, True) for node, mode in steps]:
            value = eval(step, vars(self.main))
            if step.co_flags & inspect.CO_COROUTINE:
                value = self.wait_for(value)
        if value is not None:
            vars(self.main)["_"] = value
            spaces_display.display(value)

    def wait_for(self, coroutine: Any) -> object:
        # It is slow to import and seldom needed, and the workspace must not shadow it.
        path, sys.path = sys.path, [entry for entry in sys.path if entry]
        try:
            import asyncio
        finally:
            sys.path = path

        self.loop = self.loop or asyncio.new_event_loop()
        asyncio.set_event_loop(self.loop)
        task = self.loop.create_task(coroutine)
        try:
            return self.loop.run_until_complete(task)
        finally:
            if task.cancel():  # an interrupted cell must not go on during a later one
                self.loop.run_until_complete(asyncio.wait([task]))


def is_shown(last: ast.stmt, code: str) -> bool:
    """Tells whether a cell's last statement is an expression that no semicolon follows."""
    rest = code.encode().splitlines()[last.end_lineno - 1][last.end_col_offset :]
    return isinstance(last, ast.Expr) and not rest.lstrip().startswith(b";")


def describe(error: BaseException) -> dict[str, Any]:
    """Gives the reply for an exception, without the runner's own frames."""
    report = traceback.TracebackException.from_exception(error)
    here = os.path.dirname(__file__)
    while report.stack and not report.stack[0].filename.startswith("<cell "):
        del report.stack[0]
    report.stack[:] = [f for f in report.stack if os.path.dirname(f.filename) != here]
    value = str(report)
    if isinstance(error, SyntaxError) and (error.text or "").lstrip()[:1] in ("!", "%"):
        value += "; magics and !commands need ipykernel, which this Python lacks"
    return {
        "status": "error",
        "ename": type(error).__name__,
        "evalue": value,
        "traceback": ["".join(report.format()).rstrip()],
    }


def serve(path: str) -> None:
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(path)
        listener.listen()
        runner = Runner(listener.accept()[0])
    spaces_display.install(lambda data: runner.send("display_data", {"data": data}))
    builtins.display = spaces_display.display
    builtins.exit = builtins.quit = sys.exit  # Python's own would close stdin
    launcher = sys.modules["__main__"]  # kept, since its code is still running
    sys.modules.update(spaces_kernel=launcher, __main__=runner.main)
    sys.argv = [""]
    while True:
        _, _, runner.parent, _, _, content = runner.receive()
        runner.answer(json.loads(content)["code"])
