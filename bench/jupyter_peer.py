"""Sends cells to a bare ipykernel with jupyter_client.

Each line of stdin is a cell. Its answer is a line with the text of the cell's value.
"""

import sys
from typing import Any

from jupyter_client.manager import start_new_kernel


def main() -> None:
    # The history would be written to a database, which a space's kernel does not do.
    manager, client = start_new_kernel(
        kernel_name="python3", extra_arguments=["--HistoryManager.enabled=False"]
    )
    values: list[str] = []

    def keep(message: dict[str, Any]) -> None:
        if message["msg_type"] == "execute_result":
            values.append(message["content"]["data"]["text/plain"])

    try:
        for cell in sys.stdin:
            client.execute_interactive(cell, output_hook=keep, allow_stdin=False)
            print(*values, flush=True)
            values.clear()
    finally:
        manager.shutdown_kernel(now=True)


if __name__ == "__main__":
    main()
