"""A warm parent: starts up, imports, and then forks a child for each request.

Its argument is its configuration, as JSON. A request is a message with
descriptors attached and no data of any space's. The parent only passes them on.
"""

from __future__ import annotations

import _socket
import gc
import json
import os
import sys
from _signal import SIG_DFL, SIG_IGN, SIGCHLD
from importlib.machinery import BuiltinImporter
from typing import Any

import spaces_child
import spaces_imports
import spaces_match
import spaces_run
from spaces_child import libc
from spaces_run import api

REQUESTS_FD, REPORT_FD, FINDINGS_FD = 3, 4, 5
HERE = os.path.dirname(__file__)
MOST_FILE_BYTES = 2 << 20
CLONE_NEWPID = 0x20000000


class CannotWarm(Exception):
    """Says why this Python cannot be a parent."""


def start_probe(config: dict[str, Any]) -> tuple[int, int]:
    findings = os.open(HERE, os.O_TMPFILE | os.O_RDWR)
    pid = os.posix_spawn(
        sys.executable,
        [sys.executable, "-S" + config["Flags"], f"{HERE}/spaces_probe.py"]
        + config["Imports"],
        dict(variable.split("=", 1) for variable in config["Env"]),
        file_actions=[
            (os.POSIX_SPAWN_CLOSE, REQUESTS_FD),
            (os.POSIX_SPAWN_DUP2, findings, REPORT_FD),
            (os.POSIX_SPAWN_DUP2, REPORT_FD, FINDINGS_FD),
        ],
    )
    return pid, findings


def finish_probe(pid: int, findings: int) -> dict[str, Any]:
    os.waitpid(pid, 0)
    with open(findings, "rb") as file:
        file.seek(0)
        lines = file.read().splitlines() or [b'{"failure": "its start-up failed"}']
    found = json.loads(lines[-1])
    if "failure" in found:
        raise CannotWarm(found["failure"])
    return found


def own_files() -> dict[str, bytes | None]:
    """Returns what is in the parent's own directories. A directory has None."""
    found: dict[str, bytes | None] = {}
    for own in spaces_imports.OWN_DIRS:
        for top, dirs, files in os.walk(own):
            for path in [f"{top}/{name}" for name in dirs + files]:
                is_file = os.path.isfile(path)
                found[path] = spaces_imports.read(path) if is_file else None
    return found


def prepare(config: dict[str, Any]) -> tuple[spaces_match.Parent, dict[str, Any]]:
    if os.readlink("/proc/self/exe") != os.path.realpath(config["Python"]):
        raise CannotWarm("it is a wrapper around another program")
    with open("/proc/self/ns/pid", "rb") as own_pids:
        if libc.setns(own_pids.fileno(), CLONE_NEWPID) != 0:
            raise CannotWarm("setns is denied; in a container, use deploy/seccomp.json")
    if sys.getfilesystemencoding() != "utf-8":
        raise CannotWarm("its locale is not UTF-8")
    if any(not path.startswith(HERE) for path in own_files()):
        raise CannotWarm("it writes files as it starts")
    del sys.path[0]
    spaces_child.kept.append(sys.modules["__main__"])
    main = sys.modules["__main__"] = type(sys)("__main__")
    main.__loader__, main.__builtins__ = BuiltinImporter, sys.modules["builtins"]
    if sys.version_info < (3, 14):
        main.__annotations__ = {}

    descriptors = spaces_imports.descriptors()
    probe = start_probe(config)
    for name in config["Standard"]:
        __import__(name)
    found = finish_probe(*probe)
    for path, content in reversed(own_files().items()):
        (os.rmdir if content is None else os.unlink)(path)
    for name in [name for name in sys.modules if name.startswith("spaces_")]:
        del sys.modules[name]
    sys.path_importer_cache.pop(HERE, None)
    sys.path_importer_cache.pop(sys.argv[0], None)

    mapped = {path for _, path in spaces_imports.mappings()}
    with spaces_imports.as_workload():
        for name in found["imports"]:
            spaces_imports.load(name)
    libc.fflush(None)
    if hazard := spaces_imports.hazard(descriptors):
        raise CannotWarm(hazard)
    written = own_files()
    if any(path.startswith("/workspace/") for path in written):
        raise CannotWarm("it writes to the working directory")
    if sum(len(content or b"") for content in written.values()) > MOST_FILE_BYTES:
        raise CannotWarm("it writes large files")

    libraries = {path for _, path in spaces_imports.mappings()} - mapped
    libraries = {path for path in libraries if os.path.isfile(path)}
    if hash(sys.modules["random"].getstate()[1]) in found["states"]:
        raise CannotWarm("it seeds the random module, which a fork undoes")
    parent = spaces_match.Parent(config["Env"], found, written, libraries)
    sources = [getattr(each, "__dict__", {}) for each in list(sys.modules.values())]
    files = [source.get("__file__") for source in sources] + sys.path
    # Only an installer changes the standard library, and that changes its directories too.
    standard = os.path.dirname(os.__file__) + "/"
    files = [
        os.path.dirname(f) if f.startswith(standard) and "-packages" not in f else f
        for f in [*files, *libraries, config["Python"]]
        if type(f) is str
    ]
    status = spaces_imports.read("/proc/self/status")
    return parent, {
        "Imports": found["imports"],
        "Files": sorted({f for f in files if os.path.exists(f)}),
        "Memory": int(status.split(b"RssAnon:")[1].split()[0]) << 10,
    }


def serve() -> list[int]:
    """Returns only in a child, which is in the sandbox's pid namespace and nothing else yet."""
    requests = _socket.socket(fileno=REQUESTS_FD)
    own_pids = os.open("/proc/self/ns/pid", os.O_RDONLY)
    before_fork, after_fork = api.PyOS_BeforeFork, api.PyOS_AfterFork_Child
    libc.signal(SIGCHLD, SIG_IGN)  # the kernel reaps
    while True:
        request, attached = spaces_child.receive(requests)
        if not request:
            os._exit(0)
        if len(attached) > 1 and libc.setns(attached[1], CLONE_NEWPID) == 0:
            # daemon forks again and exits. That leaves an orphan, which the guest
            # inherits and reaps as any other command. It is in a session of its own.
            if libc.fork() == 0:
                if libc.daemon(True, True) != 0:
                    os._exit(1)
                before_fork()
                after_fork()
                libc.signal(SIGCHLD, SIG_DFL)
                requests.close()
                os.close(own_pids)
                return [int(request), *attached]
            libc.setns(own_pids, CLONE_NEWPID)
        for fd in attached:
            os.close(fd)


def main() -> dict[str, Any]:
    """Returns only in a child, with its request."""
    config = json.loads(sys.argv[1])
    filter_program = spaces_child.seccomp_program(bytes.fromhex(config["Filter"]))
    try:
        parent, report = prepare(config)
    except CannotWarm as reason:
        sys.exit(str(reason))
    with open(REPORT_FD, "w") as file:
        json.dump(report, file)
    # A child copies each page that it writes to, and freeing or collecting an object does that.
    spaces_child.kept += [config, parent, sys.argv[:], getattr(sys, "orig_argv", [])[:]]
    del report
    spaces_run.descriptors = len(os.listdir("/proc/self/fd")) - 1  # less REQUESTS_FD
    gc.collect()
    gc.freeze()
    namespaces, *attached = serve()
    try:
        return spaces_child.enter_sandbox(parent, filter_program, namespaces, attached)
    except BaseException:  # noqa: BLE001 - the guest starts the program cold
        os._exit(1)
