"""Runs cells in ipykernel's kernel and shell, without its ZeroMQ sockets and their threads."""

from __future__ import annotations

import asyncio
import builtins
import contextlib
import contextvars
import getpass
import os
import signal
import socket
import sys
import warnings
from typing import Any

import spaces_forms
import spaces_upkeep
from ipykernel.kernelapp import IPKernelApp
from IPython.display import clear_output
from tornado.ioloop import IOLoop
from traitlets.config import Config

SETTINGS = {
    "HistoryManager": {"enabled": False},
    # display_page makes a result of `name?`.
    "InteractiveShell": {"colors": "nocolor", "display_page": True},
}
PUBLISHED = (
    "execute_result",
    "display_data",
    "update_display_data",
    "clear_output",
    "error",
)


class App(IPKernelApp):
    """Still loads the user's configuration, extensions and start-up files."""

    def skip(self) -> None:
        pass

    init_connection_file = write_connection_file = log_connection_info = skip
    init_poller = init_sockets = init_heartbeat = skip
    # So print shares its pipe with subprocesses and C code. Output then keeps
    # its order, and waits for a slow reader instead of piling up.
    init_io = skip

    def parse_command_line(self, _argv: object = None) -> None:
        """Building the parser takes a fifth of the start. These win over config files, as flags do."""
        self.argv, self.cli_config = [], Config(SETTINGS)
        self.update_config(self.cli_config)

    def init_kernel(self) -> None:
        self.kernel = self.kernel_class.instance(
            parent=self,
            session=self.session,
            log=self.log,
            profile_dir=self.profile_dir,
            user_ns=self.user_ns,
        )
        self.kernel.io_loop = IOLoop.current()


class Shell:
    def __init__(self, publish: spaces_forms.Publish) -> None:
        def send(
            _socket: object, message: Any, content: Any = None, *_: Any, **__: Any
        ) -> None:
            if not isinstance(message, str):
                message, content = message["header"]["msg_type"], message["content"]
            if message in PUBLISHED:
                publish(message, content)

        self.loop = asyncio.new_event_loop()
        asyncio.set_event_loop(self.loop)
        # IPython makes this directory whatever its flags say, by default in the home.
        chosen = "IPYTHONDIR" in os.environ
        os.environ.setdefault("IPYTHONDIR", os.path.dirname(__file__))
        app = App.instance()
        app.session.send = send
        app.initialize([])
        if not chosen:
            del os.environ["IPYTHONDIR"]
        self.kernel, self.ipython = app.kernel, app.shell
        self.context = contextvars.copy_context()

        formatter = self.ipython.display_formatter
        self.format_as_ipython, formatter.format = formatter.format, self.format
        self.ipython.system = self.system
        # IPython's own would end the kernel some time after the cell.
        self.ipython.push({"exit": sys.exit, "quit": sys.exit}, interactive=False)
        builtins.clear_output = clear_output
        # These raise StdinNotImplementedError.
        builtins.input, getpass.getpass = self.kernel.raw_input, self.kernel.getpass
        # These are about the kernel itself, and would end up in a cell's stderr.
        warnings.filterwarnings("ignore", "To exit: use|Output cache limit")

    def format(self, value: object, *arguments: Any, **options: Any) -> Any:
        if figure := spaces_forms.figure(value):
            return figure, {}
        forms, metadata = self.format_as_ipython(value, *arguments, **options)
        return {**spaces_forms.table(value), **forms}, metadata

    def system(self, command: str) -> None:
        command = self.ipython.var_expand(command, depth=1)
        self.ipython.user_ns["_exit_code"] = spaces_upkeep.run_command(command)

    def execute(self, code: str) -> dict[str, Any]:
        """IPython publishes the traceback itself."""
        task = self.context.run(self.loop.create_task, self.run_cell(code))
        self.run_until(task)
        result = task.result()
        if result.success:
            return {"status": "ok"}
        error = result.error_before_exec or result.error_in_exec
        return {"status": "error", "ename": type(error).__name__, "evalue": str(error)}

    async def run_cell(self, code: str) -> Any:
        """Uses only IPython's public methods, since the kernel's own expect its threads."""
        self.kernel.set_parent([], self.kernel.session.msg("execute_request"))
        try:
            try:
                python = self.ipython.transform_cell(code)
            except Exception:  # noqa: BLE001 - run_cell reports it
                python = ""
            on_this_loop = str(self.ipython.loop_runner) == "asyncio"
            if on_this_loop and self.ipython.should_run_async(
                code, transformed_cell=python
            ):
                return await self.run_awaiting_cell(code, python)
            return self.ipython.run_cell(code, store_history=True)
        finally:  # decimal and numpy keep their settings in context variables
            self.context = contextvars.copy_context()

    async def run_awaiting_cell(self, code: str, python: str) -> Any:
        cell, raise_interrupt = asyncio.current_task(), signal.getsignal(signal.SIGINT)

        def interrupt(*arguments: Any) -> None:
            """A cancellation waits for the loop's next turn, so a task that blocks the loop gets an exception."""
            running = asyncio.current_task(self.loop)
            if not running:
                self.loop.call_soon_threadsafe(cell.cancel)
                return
            if running is not cell:
                cell.cancel()  # before the next of the tasks that it awaits can block
            raise_interrupt(*arguments)

        signal.signal(signal.SIGINT, interrupt)
        result = await self.ipython.run_cell_async(code, True, transformed_cell=python)
        self.ipython.events.trigger("post_execute")
        self.ipython.events.trigger("post_run_cell", result)
        return result

    def idle(self, connection: socket.socket) -> None:
        """Runs the tasks that cells have left, until a request comes."""
        ready = self.loop.create_future()
        self.loop.add_reader(connection, lambda: ready.done() or ready.set_result(None))
        self.run_until(ready)
        self.loop.remove_reader(connection)

    def after_fork(self) -> None:
        """%%bash keeps a loop in a thread, which the copy lacks."""
        if scripts := self.ipython.magics_manager.registry.get("ScriptMagics"):
            scripts.event_loop = None

    def run_until(self, future: asyncio.Future[Any]) -> None:
        """Goes on if another task stops the loop, or raises through it."""
        future.add_done_callback(lambda _: self.loop.stop())
        while not future.done():
            with contextlib.suppress(SystemExit, KeyboardInterrupt):
                self.loop.run_forever()
