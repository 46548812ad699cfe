"""Uses the secret in $TOKEN. $ONE is its host, and $TWO another that is allowed.

Its arguments name the checks to run, first through the proxy and then without it.
"""

import base64
import gzip
import hashlib
import json
import os
import ssl
import sys
import urllib.request
from collections.abc import Iterator
from http.client import HTTPResponse

TOKEN, ONE, TWO = (os.environ[name] for name in ("TOKEN", "ONE", "TWO"))
BEARER = {"Authorization": f"Bearer {TOKEN}"}
BASIC = {"Authorization": "Basic " + base64.b64encode(f"x:{TOKEN}".encode()).decode()}
TIMEOUT = 60


def fetch(url: str, headers: dict[str, str], data: bytes | None = None) -> HTTPResponse:
    return opener.open(urllib.request.Request(url, data, headers), timeout=TIMEOUT)


def expect(got: object, want: object) -> None:
    assert got == want, f"got {got!r}, want {want!r}"


def sent() -> None:
    for headers in (BEARER, BASIC):
        got = fetch(f"{ONE}/judge?key={TOKEN}", headers).read()
        expect(got, b"the value\n" * 2)


def elsewhere() -> None:
    for url in (f"{TWO}/judge", f"{ONE}/redirect"):
        for headers in (BEARER, BASIC):
            reply = fetch(f"{url}?key={TOKEN}", headers)
            expect(reply.read().decode(), f"{TOKEN}\n" * 2)
            expect(reply.url, f"{TWO}/judge?key={TOKEN}")


def echoed() -> None:
    for headers in (BEARER, BASIC, {**BEARER, "Accept-Encoding": "gzip"}):
        reply = fetch(f"{ONE}/echo", headers)
        body = reply.read()
        if reply.headers["Content-Encoding"]:
            body = gzip.decompress(body)
        seen = json.loads(body)
        expect(reply.headers["X-Echo"], headers["Authorization"])
        expect(seen["Authorization"], [headers["Authorization"]])
        expect(seen["X-Api-Key"], [os.environ["API_KEY"]])


def events() -> None:
    stream = fetch(f"{ONE}/events", BEARER)
    for i in range(3):
        expect(stream.readline() + stream.readline(), f"data: {i}\n\n".encode())
        fetch(f"{ONE}/acknowledge", {}).read()
    expect(stream.read(), b"")


def upload() -> None:
    # At level 0 the placeholder stands in the body as it is.
    body = gzip.compress(TOKEN.encode() + os.urandom(1 << 20), 0)
    got = fetch(f"{ONE}/upload", {**BEARER, "Content-Encoding": "gzip"}, body).read()
    expect(got.decode(), f"gzip {len(body)} {hashlib.sha256(body).hexdigest()}")


def strict() -> None:
    assert sys.version_info >= (3, 13), sys.version
    assert context.verify_flags & ssl.VERIFY_X509_STRICT
    sent()


def websocket() -> None:
    from websockets.sync.client import connect

    url = ONE.replace("https", "wss") + "/socket"
    with connect(url, additional_headers=BEARER, proxy=proxy) as socket:
        for message in ("one", TOKEN, b"two" * 100_000):
            socket.send(message)
            expect(socket.recv(TIMEOUT), message.upper())


def grpc() -> None:
    import queue

    import grpc

    options = [("grpc.enable_http_proxy", int(bool(proxy)))]
    metadata = [("authorization", BEARER["Authorization"])]
    credentials = grpc.ssl_channel_credentials()
    with grpc.secure_channel(os.environ["GRPC"], credentials, options) as channel:
        talk = channel.stream_stream("/test.Site/Talk")
        outgoing: queue.Queue[bytes | None] = queue.Queue()
        requests: Iterator[bytes] = iter(outgoing.get, None)
        call = talk(requests, metadata=metadata, timeout=TIMEOUT)
        for message in (b"one", TOKEN.encode(), b"two" * 100_000):
            outgoing.put(message)
            expect(next(call), message.upper())
        outgoing.put(None)
        expect(list(call), [])
        expect(dict(call.trailing_metadata())["echo"], BEARER["Authorization"])
        refused = talk(iter([b"one"]), timeout=TIMEOUT)
        expect(refused.code(), grpc.StatusCode.UNAUTHENTICATED)
        expect(refused.details(), "the token is missing")


context = ssl.create_default_context()
for proxy in (os.environ["HTTPS_PROXY"], None):
    opener = urllib.request.build_opener(
        urllib.request.ProxyHandler({"https": proxy} if proxy else {}),
        urllib.request.HTTPSHandler(context=context),
    )
    for check in sys.argv[1:]:
        print(check, "through", proxy, file=sys.stderr)
        globals()[check]()
