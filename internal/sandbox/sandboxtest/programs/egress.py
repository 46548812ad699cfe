"""Clients of the suite's servers. The first argument names a check, and the rest go to it."""

import http.client
import os
import socket
import sys
from collections.abc import Callable
from urllib.parse import urlsplit


def proxy() -> http.client.HTTPConnection:
    names = ("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy")
    (url,) = {os.environ[name] for name in names}
    return http.client.HTTPConnection(urlsplit(url).netloc)


def direct(port: str, host: str = "one.test") -> socket.socket:
    return socket.create_connection((host, int(port)))


def tunnel(port: str) -> socket.socket:
    connection = proxy()
    connection.set_tunnel("one.test", int(port))
    connection.connect()
    return connection.sock


def raises(kind: type[OSError], action: Callable[[], object]) -> OSError:
    try:
        action()
    except kind as error:
        return error
    raise AssertionError(f"no {kind.__name__}")


def echoes(connection: socket.socket) -> None:
    connection.sendall(b"x")
    assert connection.recv(1) == b"x"


def half_close(way: str, port: str) -> None:
    data = os.urandom(3 << 20)
    connection = {"direct": direct, "tunnel": tunnel}[way](port)
    connection.sendall(data)
    connection.shutdown(socket.SHUT_WR)
    assert connection.makefile("rb").read() == data


def answer_after_end(port: str) -> None:
    with direct(port) as connection:
        assert connection.makefile("rb").read() == b"greeting"
        connection.sendall(b"farewell")


def reset(port: str) -> None:
    connection = direct(port)
    connection.sendall(b"x")
    raises(ConnectionResetError, lambda: connection.recv(1))


def many(port: str) -> None:
    """Makes more connections in all than a space may have at once."""
    for _ in range(4):
        connections = [direct(port) for _ in range(100)]
        for connection in connections:
            echoes(connection)
            connection.close()


def kept_alive(port: str) -> None:
    connection = proxy()
    connection.connect()
    first = connection.sock
    for host, body in (
        ("one", None),
        ("two", b"sized"),
        ("one", iter([b"chun", b"ked"])),
    ):
        connection.request("POST", f"http://{host}.test:{port}/a%2Fb?c", body)
        text = {bytes: "sized", type(None): ""}.get(type(body), "chunked")
        assert (
            connection.getresponse().read().decode()
            == f"{host}.test:{port} /a%2Fb?c {text}"
        )
        assert connection.sock is first
    connection.request(
        "POST",
        f"http://forbidden.test:{port}/",
        bytes(2 << 20),
        {"Host": f"one.test:{port}"},
    )
    assert connection.getresponse().status == 403


def bad_requests() -> None:
    for method, target, headers in (
        ("GET", "/", {}),
        ("CONNECT", "one.test:99999", {}),
        ("GET", "http://one.test/", {"Long": "x" * 100_000}),
    ):
        connection = proxy()
        connection.request(method, target, headers=headers)
        assert connection.getresponse().status == 400, target


def refused(target: str, status: str, mention: str) -> None:
    connection = proxy()
    connection.request("CONNECT", target)
    response = connection.getresponse()
    text = response.reason + response.read().decode()
    assert response.status == int(status), text
    assert mention in text, text


def unknown(host: str) -> None:
    error = raises(socket.gaierror, lambda: socket.getaddrinfo(host, 443))
    assert error.errno == socket.EAI_NONAME, error


def localhost() -> None:
    for host in ("localhost", "app.localhost"):
        assert "127.0.0.1" in {info[4][0] for info in socket.getaddrinfo(host, 80)}


def bind_wildcard(port: str) -> socket.socket:
    return socket.create_server(("", int(port)))


def wildcard_held(port: str, other_port: str) -> None:
    with bind_wildcard(port):
        raises(socket.gaierror, lambda: direct(port))
        echoes(direct(other_port, "two.test"))
        echoes(tunnel(port))
    echoes(direct(port))


def wildcard_shared(port: str, other_port: str) -> None:
    with bind_wildcard(port):
        echoes(direct(port))
        echoes(direct(other_port, "two.test"))
        echoes(tunnel(port))


globals()[sys.argv[1]](*sys.argv[2:])
