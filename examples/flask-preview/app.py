"""A web app that runs in a space, and listens only on the space's own loopback."""

import os
import socket

from flask import Flask

app = Flask(__name__)


@app.get("/")
def home() -> str:
    return f"<h1>Hello from Flask</h1>\n<p>Served by {socket.gethostname()} from {os.getcwd()}.</p>\n"


app.run(host="127.0.0.1", port=5000)
