"""Starts ipykernel if this Python has it, and otherwise the built-in runner."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import warnings
from typing import Any

HERE = os.path.dirname(os.path.abspath(__file__))


def serve_ipykernel(base: Any) -> None:
    import spaces_upkeep
    from traitlets.config import Config

    settings = {
        "IPKernelApp": {"connection_file": f"{HERE}/connection.json"},
        "HistoryManager": {"enabled": False},
        # display_page makes a result of `name?`.
        "InteractiveShell": {"colors": "nocolor", "display_page": True},
    }

    class App(base):
        # With no stream class, print shares its pipe with subprocesses and C code.
        # So output keeps its order, and waits for a slow reader instead of piling up.
        outstream_class = None

        def parse_command_line(self, _argv: object = None) -> None:
            """Building the parser takes a fifth of the start. These win over config files, as flags do."""
            self.argv, self.cli_config = [], Config(settings)
            self.update_config(self.cli_config)

    # IPython makes this directory whatever its flags say, by default in the home.
    chosen = "IPYTHONDIR" in os.environ
    os.environ.setdefault("IPYTHONDIR", HERE)
    app = App.instance()
    app.initialize([])
    if not chosen:
        del os.environ["IPYTHONDIR"]
    shell, pack = app.shell, app.session.pack

    def pack_any_text(message: object) -> bytes:
        """A lone surrogate has no UTF-8, and would cost the cell its answer."""
        try:
            return pack(message)
        except UnicodeEncodeError:
            return json.dumps(message, default=str, skipkeys=True).encode()

    app.session.pack = pack_any_text
    shell.events.register("pre_execute", spaces_upkeep.notice_new_modules)
    # ipykernel answers no more once it cannot flush its output.
    shell.events.register("post_execute", spaces_upkeep.Outputs().flush)

    def system(command: str) -> None:
        """Runs `!command` with no terminal, which would add colours and wait for input."""
        shell.user_ns["_exit_code"] = subprocess.call(
            shell.var_expand(command, depth=1),
            shell=True,
            executable="/bin/bash" if os.path.exists("/bin/bash") else None,
        )

    shell.system = system
    # IPython's own would end the kernel some time after the cell.
    shell.push({"exit": sys.exit, "quit": sys.exit}, interactive=False)
    # These are about the kernel itself, and would end up in a cell's stderr.
    warnings.filterwarnings(
        "ignore", "To exit: use|Output cache limit|Message serialization failed"
    )
    finish_imports()
    app.start()


def finish_imports() -> None:
    """Comes after the kernel's own imports, which a workspace file must not shadow."""
    import spaces_upkeep

    spaces_upkeep.watch_user_site()
    sys.path[:] = ["", *(entry for entry in sys.path if entry not in ("", HERE)), HERE]
    del sys.modules["debugpy"]


def main() -> None:
    sys.path.append(HERE)  # PYTHONSAFEPATH leaves it out
    # ipykernel would load this debugger, which is slow, and which nobody can reach.
    sys.modules["debugpy"] = None
    try:
        from ipykernel.kernelapp import IPKernelApp
    except Exception:  # noqa: BLE001 - a broken installation counts as none
        IPKernelApp = None
    # Outside the handler, or each exception of a cell would have that one as its context.
    if IPKernelApp is None:
        import spaces_runner

        finish_imports()
        spaces_runner.serve(f"{HERE}/runner")
    else:
        serve_ipykernel(IPKernelApp)


if __name__ == "__main__":
    main()
