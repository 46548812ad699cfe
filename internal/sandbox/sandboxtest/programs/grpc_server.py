"""Serves gRPC over TLS on loopback, prints its port, and ends with its input."""

import os
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import grpc


def talk(requests: Iterator[bytes], context: grpc.ServicerContext) -> Iterator[bytes]:
    sent = dict(context.invocation_metadata()).get("authorization")
    if sent != "Bearer " + os.environ["TOKEN"]:
        context.abort(grpc.StatusCode.UNAUTHENTICATED, "the token is missing")
    context.set_trailing_metadata([("echo", sent)])
    for request in requests:
        yield request.upper()


methods = {"Talk": grpc.stream_stream_rpc_method_handler(talk)}
server = grpc.server(
    ThreadPoolExecutor(2), [grpc.method_handlers_generic_handler("test.Site", methods)]
)
pair = os.environ["KEY"].encode(), os.environ["CERTIFICATE"].encode()
port = server.add_secure_port("127.0.0.1:0", grpc.ssl_server_credentials([pair]))
server.start()
print(port, flush=True)
sys.stdin.read()
server.stop(None)
