"""Tries a parent's start-up and imports, and writes down what they depend on.

It is a process of its own because its hooks cannot be taken out again. It
writes a line of findings after start-up and after each import, and stops at
the first that cannot be done ahead of time. The last line counts.
"""

from __future__ import annotations

import gc
import json
import os
import site
import sys
from typing import Any

import spaces_imports

FINDINGS_FD = 5
# A child renews what these modules take from the working directory and from os.urandom.
# The last draws a default key, which a kernel does not use.
RENEWED = ("multiprocessing.process", "numpy.random", "jupyter_client.session")
READS = ("open", "os.mkdir", "os.remove", "os.rename", "os.rmdir", "os.symlink")
LISTS = ("os.listdir", "os.scandir")
SPAWNS = ("subprocess.Popen", "os.posix_spawn", "os.system", "os.exec")
FORBIDDEN = ("os.chdir", "socket.connect", "socket.getaddrinfo", "socket.sendto")

# In variables, "*" stands for all.
seen: dict[str, set[str]] = {
    kind: set() for kind in ("variables", "paths", "listed", "modules", "refusals")
}
temporary: list[str] = []


class Watched:
    """Calls note before each call of a function. It does not bind, as a builtin does not."""

    def __init__(self, function: Any, note: Any) -> None:
        self.function, self.note = function, note

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        self.note(*arguments[:1])
        return self.function(*arguments, **options)


def note_path(path: object = ".", kind: str = "paths") -> None:
    if isinstance(path, (str, bytes, os.PathLike)):
        name = os.path.normpath(os.fsdecode(path))
        if name.startswith("/sys/fs/cgroup"):
            seen["refusals"].add("it reads the cgroup's limits")
        elif not name.startswith("/") or spaces_imports.is_own(name):
            seen[kind].add(name)


def note_unless_renewed(kind: str, entry: str) -> None:
    frame = sys._getframe()
    while frame.f_code.co_name != "<module>":
        frame = frame.f_back
    if not frame.f_globals.get("__name__", "").startswith(RENEWED):
        seen[kind].add(entry)


class Pid(int):
    """Tells whether an import keeps the process id, which would be wrong in a child."""

    kept = 0

    def __del__(self) -> None:
        Pid.kept -= 1


def get_pid(real: Any = os.getpid) -> int:
    caller = sys._getframe(1).f_globals.get("__name__", "")
    if caller.startswith(("tempfile", *RENEWED)):  # these expect a fork
        return real()
    Pid.kept += 1
    return Pid(real())


def audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "import":
        seen["modules"].add(arguments[0].partition(".")[0])
    elif event in READS:
        note_path(arguments[0])
    elif event in LISTS:
        note_path(arguments[0] or ".", "listed")
    elif event in SPAWNS:
        seen["variables"].add("*")
    elif event in ("tempfile.mkstemp", "tempfile.mkdtemp"):
        temporary.append(arguments[0])
    elif event in FORBIDDEN:
        seen["refusals"].add(f"it calls {event}")


def watch_method(owner: type, name: str, note: Any) -> None:
    original = getattr(owner, name)

    def method(self: object, *arguments: Any) -> Any:
        note(*arguments[:1])
        return original(self, *arguments)

    setattr(owner, name, method)


class Arguments(list):
    pass


class Main(type(sys)):
    """Stands in for the program's module. inspect looks at every module, and keeps nothing of this one."""

    def __getattr__(self, name: str) -> Any:
        if (
            name == "__file__"
            and sys._getframe(1).f_globals.get("__name__") != "inspect"
        ):
            seen["refusals"].add("it reads the program's path")
        raise AttributeError(name)


class Finder:
    """Sees the look-ups that do not end in an import, such as importlib.util.find_spec."""

    def find_spec(self, name: str, _path: object, _target: object = None) -> None:
        seen["modules"].add(name.partition(".")[0])


def install_hooks() -> None:
    variables, environ = seen["variables"], type(os.environ)
    for name in ("__getitem__", "__setitem__", "__delitem__"):
        watch_method(environ, name, lambda key: variables.add(os.fsdecode(key)))
    watch_method(environ, "__iter__", lambda: variables.add("*"))
    for name in ("__getitem__", "__iter__", "__contains__", "__len__"):
        watch_method(
            Arguments, name, lambda *_: seen["refusals"].add("it reads sys.argv")
        )
    sys.argv = Arguments(sys.argv)
    for name in ("stat", "lstat", "access", "readlink"):
        setattr(os, name, Watched(getattr(os, name), note_path))
    os.getcwd = Watched(os.getcwd, lambda: note_unless_renewed("variables", "PWD"))
    os.urandom = Watched(
        os.urandom, lambda _: note_unless_renewed("refusals", "it draws random bytes")
    )
    os.getpid = get_pid
    # Python shows a DeprecationWarning only if it is charged to __main__.
    sys.modules["__main__"], spaces_imports.__name__ = Main("__main__"), "__main__"
    sys.meta_path.insert(0, Finder())
    sys.addaudithook(audit)


def watch_ipython() -> None:
    """An import that does more with a kernel's shell than spaces_imports.Shell offers needs the real one."""

    def refuse(*_arguments: object) -> None:
        seen["refusals"].add("it uses IPython's shell")

    if shells := sys.modules.get("IPython.core.interactiveshell"):
        shells.InteractiveShell.initialized = refuse
        watch_method(
            spaces_imports.Shell,
            "__getattribute__",
            lambda name: name == "kernel" or refuse(),
        )
        spaces_imports.Shell.__bool__ = spaces_imports.Shell.__repr__ = refuse


def has_drawn() -> bool:
    """A Mersenne Twister that was only seeded stands at the end of its 624 words."""
    random, numpy = sys.modules.get("random"), sys.modules.get("numpy.random")
    places = [random.getstate()[1][-1]] if random else []
    places += [numpy.get_state()[2]] if numpy else []
    return any(place < 623 for place in places)


def has_tls_context() -> bool:
    """Python's ssl loads the default roots into a context, out of sight of any hook."""
    ssl = sys.modules.get("_ssl")
    return bool(ssl) and any(
        issubclass(type(each), ssl._SSLContext) for each in gc.get_objects()
    )


def main(imports: list[str]) -> None:
    del sys.path[0]
    os.dup2(os.open("/dev/shm", os.O_TMPFILE | os.O_WRONLY), 1)
    os.dup2(1, 2)
    descriptors = spaces_imports.descriptors()
    install_hooks()
    site.main()
    seen["paths"].discard(site.USER_SITE)  # the child sees to that
    for count, name in enumerate([None, *imports]):
        loaded = len(sys.modules)
        if name:
            spaces_imports.load(name)
        if name == "(kernel)":
            watch_ipython()
        if os.fstat(1).st_size:
            seen["refusals"].add("it prints")
        if has_tls_context():
            seen["variables"] |= spaces_imports.OPENSSL_VARIABLES
        if has_drawn():
            seen["refusals"].add("it draws random numbers")
        if any(map(os.path.lexists, temporary)):
            seen["refusals"].add("it keeps a temporary file")
        if Pid.kept:
            seen["refusals"].add("it keeps its process id")
        findings: dict[str, Any] = {kind: sorted(seen[kind]) for kind in seen}
        if refusal := [*seen["refusals"], spaces_imports.hazard(descriptors)][0]:
            if not name:
                os.write(FINDINGS_FD, json.dumps({"failure": refusal}).encode())
            return
        # An import that adds nothing is no reason for another parent.
        if not name or len(sys.modules) > loaded:
            findings["imports"] = imports[:count]
            findings["states"] = [state for state, _ in spaces_imports.generators()]
            os.write(FINDINGS_FD, json.dumps(findings).encode() + b"\n")


if __name__ == "__main__":
    try:
        with spaces_imports.as_workload():
            main(sys.argv[1:])
    finally:
        os._exit(0)
