"""The tests need a real server, which ../../python_test.go starts."""

import socket
import threading
from contextlib import suppress
from urllib.parse import urlsplit

import pytest

from agent_spaces import AgentSpaces


@pytest.fixture(scope="session")
def client():
    with AgentSpaces() as client:
        yield client


@pytest.fixture(scope="session")
def space(client):
    with client.spaces.create() as space:
        yield space


@pytest.fixture(scope="session")
def guarded(client):
    """A space in which touch needs approval."""
    overrides = {"shell": {"approval_required": ["touch"]}}
    with client.spaces.create(policy_overrides=overrides) as space:
        yield space


class Relay:
    """Stands before a server, and can break or alter its answers."""

    def __init__(self, target):
        self._target = ("127.0.0.1", urlsplit(target).port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._sockets = []
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        self.sent = b""
        # Gives what to pass on for a piece of an answer, or None to hang up.
        self.alter = lambda piece: piece
        threading.Thread(target=self._accept, daemon=True).start()

    def cut_once(self, marker):
        def alter(piece):
            if marker not in piece:
                return piece
            self.alter = lambda piece: piece
            return None

        self.alter = alter

    def _accept(self):
        with suppress(OSError):
            while True:
                near = self._listener.accept()[0]
                far = socket.create_connection(self._target)
                self._sockets += [near, far]
                for way in (
                    (near, far, self._record),
                    (far, near, lambda p: self.alter(p)),
                ):
                    threading.Thread(target=self._copy, args=way, daemon=True).start()

    def _record(self, piece):
        self.sent += piece
        return piece

    def _copy(self, source, sink, change):
        with suppress(OSError):
            while (piece := source.recv(1 << 16)) and (piece := change(piece)):
                sink.sendall(piece)
        hang_up(source, sink)

    def drop(self):
        hang_up(*self._sockets)

    def close(self):
        hang_up(self._listener, *self._sockets)
        for each in self._listener, *self._sockets:
            each.close()


def hang_up(*sockets):
    for each in sockets:
        with suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)


@pytest.fixture
def relay(client):
    relay = Relay(client.base_url)
    yield relay
    relay.close()


@pytest.fixture
def relayed(relay):
    with AgentSpaces(relay.url) as client:
        yield client
