"""Starts ipykernel if this Python has it, and otherwise the built-in runner."""

from __future__ import annotations

import os
import subprocess
import sys
from typing import Any

HERE = os.path.dirname(os.path.abspath(__file__))


def serve_ipykernel(app: Any) -> None:
    app.initialize(
        [
            "-f",
            f"{HERE}/connection.json",
            f"--ipython-dir={HERE}",
            "--HistoryManager.enabled=False",
            "--InteractiveShell.cache_size=3",
        ]
    )
    shell = app.shell

    def system(command: str) -> None:
        """Runs `!command` with no terminal, which would add colours and wait for input."""
        shell.user_ns["_exit_code"] = subprocess.call(
            shell.var_expand(command, depth=1),
            shell=True,
            executable=os.environ.get("SHELL"),
        )

    shell.system = system
    # IPython's own would end the kernel some time after the cell.
    for name in ("exit", "quit"):
        shell.user_ns.pop(name, None)
    put_workspace_first()
    app.start()


def put_workspace_first() -> None:
    """Comes after the kernel's own imports, which a file there must not shadow."""
    sys.path[:] = ["", *(entry for entry in sys.path if entry not in ("", HERE)), HERE]


def main() -> None:
    sys.path.append(HERE)  # PYTHONSAFEPATH leaves it out
    try:
        from ipykernel.kernelapp import IPKernelApp
    except Exception:  # noqa: BLE001 - a broken installation counts as none
        import spaces_runner

        put_workspace_first()
        spaces_runner.serve(f"{HERE}/runner")
    else:
        # With no stream class, print shares its pipe with subprocesses and C code.
        # So output keeps its order, and waits for a slow reader instead of piling up.
        serve_ipykernel(IPKernelApp.instance(outstream_class=None))


if __name__ == "__main__":
    main()
