"""Takes the guest's requests on one socket, and answers in Jupyter's messages.

It starts no thread, so the process can be forked between cells.
"""

from __future__ import annotations

import array
import base64
import contextlib
import json
import os
import signal
import socket
import struct
import sys
import threading
import traceback
from collections.abc import Iterator
from typing import Any

import spaces_forms
import spaces_upkeep

MORE, LONG = 1, 2  # flags of a ZMTP frame


class Runner:
    connection: socket.socket
    # A Shell of spaces_builtin or spaces_ipython.
    shell: Any

    def __init__(self) -> None:
        self.unread = bytearray()
        self.descriptors = array.array("i")
        self.sending = threading.RLock()
        self.pid = os.getpid()
        # The header of the request that is being answered, if any.
        self.parent: bytes | None = None
        self.interruptible = self.interrupted = False
        self.outputs = spaces_upkeep.Outputs()

    def serve(self, path: str, shell: Any) -> None:
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(path)
            listener.listen()
            self.connection, self.shell = listener.accept()[0], shell
        while True:
            if not self.unread:
                shell.idle(self.connection)
            _, _, header, _, _, content = self.receive()
            kind = json.loads(header)["msg_type"]
            if kind == "execute_request":
                self.parent = header
                self.finish(self.execute(json.loads(content)["code"]))
            elif kind == "fork_request":
                self.fork(json.loads(content))

    def receive(self) -> list[bytes]:
        """Loses nothing if a signal's handler raises meanwhile."""
        while not (parts := take_message(self.unread)):
            data, attached, _, _ = self.connection.recvmsg(
                1 << 16, socket.CMSG_SPACE(64), socket.MSG_CMSG_CLOEXEC
            )
            if not data:
                os._exit(0)
            self.unread += data
            for _, _, descriptors in attached:
                self.descriptors.frombytes(descriptors)
        return parts

    def send(self, kind: str, content: dict[str, Any], metadata: bytes = b"{}") -> None:
        self.connection.sendall(encode(kind, content, self.parent, metadata))

    def publish(self, kind: str, content: dict[str, Any]) -> None:
        """Waits until the guest has read all that was printed before, so that no later print overtakes it."""
        if os.getpid() != self.pid:
            return
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(Exception):  # a cell can put anything there
                stream.flush()
        if kind == "clear_output":
            spaces_forms.budget.renew()
        with self.interrupts(allowed=False), self.sending:
            if self.parent:
                self.send(kind, content, b'{"ack":true}')
                self.receive()

    def finish(self, reply: dict[str, Any]) -> None:
        with self.sending:
            self.send("execute_reply", reply)
            self.send("status", {"execution_state": "idle"})
            self.parent = None

    @contextlib.contextmanager
    def interrupts(self, allowed: bool) -> Iterator[None]:
        """An interrupt that comes while none is allowed takes effect afterwards."""
        if threading.current_thread() is not threading.main_thread():
            yield
            return
        before, self.interruptible = self.interruptible, allowed
        try:
            yield
        finally:
            self.interruptible = before
        if before and self.interrupted:
            self.interrupt()

    def interrupt(self, *_signal: object) -> None:
        self.interrupted = not self.interruptible
        if self.interruptible:
            raise KeyboardInterrupt

    def execute(self, code: str) -> dict[str, Any]:
        self.interrupted = False
        signal.signal(signal.SIGINT, self.interrupt)
        spaces_upkeep.notice_new_modules()
        spaces_forms.budget.renew()
        try:
            with self.interrupts(allowed=True):
                reply = self.shell.execute(code)
        except BaseException as error:  # noqa: BLE001 - the cell's, to be reported
            self.interruptible = False
            reply = describe(error)
        if os.getpid() != self.pid:  # a fork that ran to the end of the cell
            os._exit(0)
        with contextlib.suppress(OSError):  # the cell closed every descriptor
            self.outputs.flush()
        return reply

    def fork(self, request: dict[str, Any]) -> None:
        """Returns in both processes. The copy's socket gets one report, of success or failure."""
        attached, self.descriptors = self.descriptors[:3], self.descriptors[3:]
        report: dict[str, Any] | None = None
        try:
            forks = spaces_upkeep.import_late("spaces_fork")
            if forks.fork(request["tag"]):
                own = (self.connection.fileno(), *self.outputs.spares())
                forks.separate(dict(zip(own, attached)), self.shell.loop)
                os.environ.update(request["env"] or {})
                self.shell.after_fork()
                self.unread, self.descriptors = bytearray(), array.array("i")
                self.pid, self.sending = os.getpid(), threading.RLock()
                report = {"status": "ok"}
        except BlockingIOError:
            advice = "the space is at its process limit; raise limits.processes"
            report = {"status": "error", "evalue": advice}
        except BaseException as error:  # noqa: BLE001 - the original must live on
            report = describe(error)
        with contextlib.suppress(OSError):  # the guest has given up
            if report:
                os.write(attached[0], encode("fork_reply", report))
        if os.getpid() != self.pid:
            os._exit(1)
        for fd in attached:
            os.close(fd)


def encode(
    kind: str, content: dict[str, Any], parent: bytes = b"{}", metadata: bytes = b"{}"
) -> bytes:
    header = json.dumps({"msg_type": kind}).encode()
    body = json.dumps(content, default=jsonable, skipkeys=True).encode()
    parts = [b"<IDS|MSG>", b"", header, parent, metadata]
    frames = [struct.pack(">BQ", MORE | LONG, len(part)) + part for part in parts]
    return b"".join([*frames, struct.pack(">BQ", LONG, len(body)), body])


def take_message(unread: bytearray) -> list[bytes]:
    """Removes the first message, if it is whole."""
    spans, at, flags = [], 0, MORE
    while flags & MORE:
        if at >= len(unread):
            return []
        flags = unread[at]
        start = at + (9 if flags & LONG else 2)
        at = start + int.from_bytes(unread[at + 1 : start], "big")
        spans.append((start, at))
    if at > len(unread):
        return []
    parts = [bytes(unread[start:end]) for start, end in spans]
    del unread[:at]
    return parts


def jsonable(value: Any) -> object:
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, (set, frozenset, range)):
        return list(value)
    for method in ("isoformat", "tolist"):
        if hasattr(type(value), method):
            return getattr(value, method)()
    return str(value)


def describe(error: BaseException) -> dict[str, Any]:
    """Gives the reply for an exception, without the runner's own frames."""
    report = traceback.TracebackException.from_exception(error)
    here = os.path.dirname(__file__)
    while report.stack and not report.stack[0].filename.startswith("<cell "):
        del report.stack[0]
    report.stack[:] = [f for f in report.stack if os.path.dirname(f.filename) != here]
    return {
        "status": "error",
        "ename": type(error).__name__,
        "evalue": str(report),
        "traceback": ["".join(report.format()).rstrip()],
    }
