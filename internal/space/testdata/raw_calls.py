"""Sends lines that no generated module would, and prints the code of each answer."""

import json
import os
import socket

with open("/proc/1/cmdline") as first_process:
    assert "spaces-guest" in first_process.read(), "not in a space"

for line in (
    b"not json",
    b'{"capability": "http", "tool": "get", "arguments": {}}',
    b'{"capability": "mirror", "tool": "nope"}',
    b'{"capability": "mirror", "tool": "reflect", "arguments": {"a": "%s"}}'
    % (b"x" * (9 << 20)),
    b'{"capability": "mirror", "tool": "reflect", "arguments": {"password": "hunter2"}}',
):
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(os.environ["AGENT_SPACES_CAPABILITY_SOCKET"])
        connection.sendall(line + b"\n")
        print(
            json.loads(connection.makefile().readline()).get("error", {"code": "ok"})[
                "code"
            ]
        )
