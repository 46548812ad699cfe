"""Puts to use the modules that narrow sandboxes break."""

import asyncio
import getpass
import multiprocessing
import os
import pty
import socket
import sqlite3
import ssl
import subprocess
import sys


async def echo() -> bytes:
    server = await asyncio.start_server(
        lambda _, writer: (writer.write(b"hi"), writer.close()), "localhost", 0
    )
    reader, _ = await asyncio.open_connection(*server.sockets[0].getsockname()[:2])
    return await reader.read()


assert asyncio.run(echo()) == b"hi"

with sqlite3.connect("test.db") as database:
    database.execute("pragma journal_mode=wal")
    database.execute("create table t as select 42")
    assert database.execute("select * from t").fetchall() == [(42,)]

authorities = ssl.create_default_context().cert_store_stats()["x509_ca"]
assert authorities > 0 or sys.argv[1] != "host"  # another image need not have any

with multiprocessing.get_context("fork").Pool(2) as pool:
    assert pool.map(abs, [-1, -2]) == [1, 2]

leader, follower = pty.openpty()
subprocess.run(["tty"], stdin=follower, stdout=follower, check=True)
assert os.read(leader, 100).startswith(b"/dev/pts/")

assert getpass.getuser() == "agent"
assert socket.gethostbyname(socket.gethostname()).startswith("127.")
