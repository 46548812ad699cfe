"""Write a data directory that every later version must open.

Usage, as root, after `make build`: python3 test/release/write_fixture.py bin

It adds testdata/RELEASE-root and testdata/RELEASE-user. Each holds data.tar.gz,
a backup of a server that was killed, and facts.json, which has the ids and
secrets in it and what the server answered about them. upgrade_test.go reads both.
"""

import io
import json
import os
import shutil
import sqlite3
import subprocess
import sys
import tarfile
import threading
import time
import urllib.request
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

# An evaluation records where its suite was, so the place is the same on every machine.
TOP = Path("/tmp/spaces-fixture")
DATA = TOP / "data"
ORDINARY_USER = 4322
CENTURY_IN_MICROSECONDS = 100 * 365 * 24 * 3600 * 10**6
SUITE = """tasks:
  - {id: first, prompt: Set x to 1., grader: assert x == 1}
  - {id: second, prompt: Set x to 1 again., grader: assert x == 1}
"""
# Caches, and what names a process of the machine that wrote the fixture.
TRANSIENT = ["cache", "owners", "server.url"]


class Model(BaseHTTPRequestHandler):
    """Writes one program for any task, and runs a chat's request as a command."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        last = request["messages"][-1]
        delta, reason = {"content": '{"code": "x = 1; print(x)"}'}, "stop"
        if '"reflection"' in json.dumps(request.get("response_format")):
            delta = {"content": '{"reflection": "x is wrong"}'}
        elif last["role"] == "tool":
            delta = {"content": "It is noted."}
        elif request.get("tools"):
            arguments = json.dumps({"command": last["content"]})
            function = {"name": "run_shell", "arguments": arguments}
            call = {"index": 0, "id": "c1", "type": "function", "function": function}
            delta, reason = {"tool_calls": [call]}, "tool_calls"
        chunk = {"choices": [{"index": 0, "delta": delta, "finish_reason": reason}]}
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        self.wfile.write(f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n".encode())

    def log_message(self, *_):
        pass


class Installation:
    def __init__(self, programs, uid, model_port):
        TOP.mkdir()
        for name in ("spaces", "spaces-guest"):
            shutil.copy(programs / name, TOP)
        os.chown(TOP, uid, uid)
        env = {
            "PATH": "/usr/bin:/bin",
            "HOME": str(TOP),
            "AGENT_SPACES_DATA_DIR": str(DATA),
            "AGENT_SPACES_BACKEND": "native",
            "LLM_PROVIDER": "openai",
            "LLM_MODEL": "scripted",
            "OPENAI_API_KEY": "none",
            "OPENAI_BASE_URL": f"http://127.0.0.1:{model_port}",
            "SANDBOX_TIMEOUT_SECONDS": "60",
        }
        self.how = {"cwd": TOP, "env": env, "text": True}
        self.how |= {"user": uid, "group": uid, "extra_groups": []}
        self.server, self.url, self.key = None, "", ""

    def spaces(self, *args, stdin=""):
        command = [TOP / "spaces", *args]
        return subprocess.check_output(command, input=stdin, **self.how).strip()

    def serve(self):
        flags = ["--listen=127.0.0.1:0", "--allow-weak-limits", "--log-level=warn"]
        command = [TOP / "spaces", "serve", "--json", *flags]
        self.server = subprocess.Popen(command, stdout=subprocess.PIPE, **self.how)
        self.url = json.loads(self.server.stdout.readline())["url"]

    def kill(self):
        self.server.kill()
        self.server.wait()

    def remove(self):
        """A server clears up after the one that was killed."""
        if self.server:
            self.kill()
            self.serve()
            self.server.terminate()
            self.server.wait()
        shutil.rmtree(TOP)

    def call(self, path, body=None, method=None, headers=()):
        headers = {"Authorization": "Bearer " + self.key, **dict(headers)}
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(self.url + path, data, headers, method=method)
        with urllib.request.urlopen(request) as response:
            return json.load(response)["data"]

    def create(self, name, **options):
        options |= {"name": name, "ttlSeconds": 0, "limits": {"diskMb": 16}}
        return "/v1/spaces/" + self.call("/v1/spaces", options)["id"]

    def run(self, space, *commands):
        run = self.call(space + "/runs", shell(*commands))
        if run["status"] == "completed":
            assert all(event["success"] for event in run["events"]), run
        return f"{space}/runs/{run['id']}"

    def start_run(self, space):
        """Returns a run that has recorded one event, and is in its second operation."""

        def post():
            with suppress(OSError):  # the server may be killed
                self.call(space + "/runs", shell("echo begun", "sleep 25"))

        def begun():
            runs = self.call(space + "/runs?status=running")
            return (
                runs and self.call(f"{space}/runs/{runs[0]['id']}")["events"] and runs
            )

        threading.Thread(target=post, daemon=True).start()
        return f"{space}/runs/{until(begun)[0]['id']}"

    def task(self, **options):
        task = "/v1/tasks/" + self.call("/v1/tasks", options)["id"]
        until(lambda: self.call(task)["status"] != "running")
        return task


def shell(*commands):
    return {"operations": [{"type": "shell", "command": c} for c in commands]}


def until(condition):
    for _ in range(1200):
        if result := condition():
            return result
        time.sleep(0.05)
    sys.exit("gave up waiting")


def fill_locally(at):
    with tarfile.open(TOP / "image.tar", "w") as image:
        entry = tarfile.TarInfo("workspace/from-image.txt")
        entry.size = len(b"image\n")
        image.addfile(entry, io.BytesIO(b"image\n"))
    at.spaces("image", "import", "image.tar", "tiny:1")
    facts = {"key": at.spaces("keys", "create", "kept"), "suite": SUITE}
    facts["revokedKey"] = at.spaces("keys", "create", "revoked")
    at.spaces("keys", "revoke", "revoked")
    turn = at.spaces("chat", "--json", "--disk=16m", stdin="echo chatted >note.txt\n")
    facts["chat"] = json.loads(turn)["conversation"]
    (TOP / "suite.yaml").write_text(SUITE)
    report = at.spaces("eval", "--json", "--limit=1", "suite.yaml")
    facts["eval"] = json.loads(report)["id"]
    return facts


def fill_server(at):
    at.serve()
    live = at.create(
        "live",
        description="ünïcode",
        env={"V": 'a "b" $c'},
        metadata={"team": "data", "size": 3},
        policyOverrides={"shell": {"approvalRequired": ["tee"]}},
    )
    failed = at.start_run(live)
    at.kill()
    at.serve()
    completed = at.run(
        live,
        "echo workspace >a.txt; echo home >~/b.txt; echo tmp >/tmp/c.txt",
        "echo gone >gone.txt; chmod 750 a.txt; ln -s a.txt link; printf 'x\\377'",
    )
    at.call(live + "/snapshots", {"name": "prepared"})
    at.call(live + "/runs", shell("sudo true"))
    cancelled = at.start_run(live)
    at.call(cancelled + "/cancel", {})
    waiting = at.run(live, "echo before", "echo approved | tee -a approved.txt")
    request = shell("echo once >>once.txt")
    replayed = at.call(live + "/runs", request, headers={"Idempotency-Key": "once"})

    paused = at.create("paused", image="prepared")
    at.run(paused, "rm gone.txt; echo changed >>a.txt")
    at.call(paused + "/pause", {})
    imaged = at.create("imaged", image="tiny:1")
    destroyed = at.create("destroyed")
    at.run(destroyed, "echo last words")
    at.call(destroyed, method="DELETE")

    verified = at.task(task="Set x to 1.", test="assert x == 1")
    unsolved = at.task(task="Set x to 2.", test="assert x == 2", maxAttempts=1)
    preview = at.call(live + "/previews", {"port": 8000})["url"]

    reads = [failed, completed, cancelled, waiting, paused, destroyed, "/v1/images"]
    reads += [verified, unsolved, "/v1/tasks", destroyed + "/runs", paused + "/runs"]
    reads += [destroyed + "/audit", "/v1/spaces?status=destroyed"]
    answers = {path: at.call(path) for path in reads}
    running = at.start_run(live)
    # A restart pauses a space.
    answers |= {path: at.call(path) | {"status": "paused"} for path in (live, imaged)}
    audit = live + "/audit?limit=1000"
    answers[audit] = at.call(audit)
    at.kill()
    return {
        "live": live,
        "paused": paused,
        "imaged": imaged,
        "waiting": waiting,
        "running": running,
        "unsolved": unsolved,
        "previewHost": preview.split("/")[2].split(":")[0],
        "idempotentBody": json.dumps(request),
        "idempotentRun": replayed["id"],
        "answers": answers,
    }


def pack(target, facts):
    def disks_in_use():
        files = Path("/sys/block").glob("loop*/loop/backing_file")
        with suppress(OSError):  # one went meanwhile
            return any(str(DATA) in file.read_text() for file in files)
        return True

    until(lambda: not disks_in_use())
    # No request can make these two last, and the test must not depend on its date.
    with closing(sqlite3.connect(DATA / "spaces.db")) as db, db:
        later = [CENTURY_IN_MICROSECONDS]
        db.execute("UPDATE previews SET expires_at = expires_at + ?", later)
        db.execute("UPDATE idempotent_requests SET created_at = created_at + ?", later)
    target.mkdir()
    options = ["--sparse", "--xattrs", "--xattrs-include=*", "--numeric-owner"]
    options += [f"--exclude=./{name}" for name in TRANSIENT]
    archive = target / "data.tar.gz"
    subprocess.check_call(["tar", *options, "-czf", archive, "-C", DATA, "."])
    (target / "facts.json").write_text(json.dumps(facts, indent=2) + "\n")


def main(programs):
    version = subprocess.check_output([programs / "spaces", "version", "--json"])
    release = json.loads(version)["version"].split("+")[0]
    model = HTTPServer(("127.0.0.1", 0), Model)
    threading.Thread(target=model.serve_forever, daemon=True).start()
    for kind, uid in {"root": 0, "user": ORDINARY_USER}.items():
        target = Path(__file__).parent / "testdata" / f"{release}-{kind}"
        if target.exists():
            sys.exit(f"{target} exists, and a fixture is never rewritten")
        at = Installation(programs, uid, model.server_port)
        try:
            facts = fill_locally(at)
            at.key = facts["key"]
            pack(target, facts | fill_server(at))
        finally:
            at.remove()


if __name__ == "__main__":
    if len(sys.argv) != 2 or os.geteuid() != 0:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
