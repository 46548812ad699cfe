"""Serves this directory on port 8000, with some paths that misbehave."""

import http.server
import threading

opened, passed = threading.Semaphore(0), threading.Semaphore(0)


class Handler(http.server.SimpleHTTPRequestHandler):
    def do_GET(self):
        if self.path == "/never":
            threading.Event().wait(600)
        elif self.path == "/gate":
            opened.acquire()
            self.say("text/event-stream", b"data: go\n\n")
        elif self.path == "/passed":
            self.say("text/plain", b"")
            passed.release()
        elif self.path == "/open":
            opened.release()
            passed.acquire()
            self.say("text/plain", b"")
        elif self.path == "/away":
            self.send_response(302)
            self.send_header("Location", "https://redirected.test/")
            self.end_headers()
        else:
            super().do_GET()

    def say(self, kind, body):
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


http.server.ThreadingHTTPServer(("127.0.0.1", 8000), Handler).serve_forever()
