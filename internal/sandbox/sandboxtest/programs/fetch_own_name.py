"""Reaches a server in the space by the space's name, while the proxy variables are set."""

import http.server
import os
import shutil
import socket
import subprocess
import threading
import urllib.request

with open("page", "w") as page:
    page.write("served here")
server = http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler)
threading.Thread(target=server.serve_forever, daemon=True).start()
url = f"http://{socket.gethostname()}:{server.server_port}/page"

assert os.environ["http_proxy"]
assert urllib.request.urlopen(url).read() == b"served here"
if shutil.which("curl"):
    assert subprocess.check_output(["curl", "-sS", url]) == b"served here"
