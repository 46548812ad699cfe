"""Runs a child's program as Python's own main would, and ends it sooner where nobody could tell."""

from __future__ import annotations

import atexit
import ctypes
import gc
import io
import os
import runpy
import sys
import types
import weakref
from importlib.machinery import SourceFileLoader
from os import listdir  # a program may replace the one in os
from typing import Any

HERE = os.path.dirname(__file__)
PY_FILE_INPUT, F_GETFL = 257, 3
FILES = {io.FileIO, io.BufferedReader, io.BufferedWriter, io.TextIOWrapper}
# The callbacks of these modules' weak references only remove an entry from a table.
ONLY_FORGETTING = (None, "weakref", "_weakrefset", "matplotlib.transforms")

libc, api = ctypes.PyDLL(None), ctypes.pythonapi
libc.fopen.restype, libc.exit.restype = ctypes.c_size_t, None
api.PyRun_FileExFlags.restype = ctypes.py_object
api.PyRun_FileExFlags.argtypes = [
    *(ctypes.c_size_t, ctypes.c_char_p, ctypes.c_int),
    *(ctypes.py_object, ctypes.py_object, ctypes.c_int, ctypes.c_void_p),
]
compile("", "", "exec")  # its first use builds the types of the syntax tree
api.PyThreadState_Get.restype = ctypes.POINTER(ctypes.c_int * 16)

# Handlers run last to first, so exit_quickly can stand in for the rest of the exit only if it is the first.
quick_exit = atexit._ncallbacks() == 0
# status is the exit code, once the program has ended and if that is certain.
status: int | None = None
standard_streams: tuple[Any, ...] = ()
# descriptors counts those of a program that has opened none, as it lists them.
descriptors = 0


def find_levels_left() -> ctypes.c_int | None:
    """From 3.12 a thread's state has its count of Python calls left, and then the limit."""
    state, limit = api.PyThreadState_Get().contents, sys.getrecursionlimit()
    for i in range(15) if sys.version_info >= (3, 12) else ():
        if limit - 100 < state[i] < limit == state[i + 1]:
            return ctypes.c_int.from_buffer(state, 4 * i)
    return None


levels_left = find_levels_left()
leave_level = getattr(api, "Py_LeaveRecursiveCall", None)  # from 3.9


def give_back_levels(through_c: bool) -> None:
    """The parent's module and run each take a level of recursion. Before 3.12 a call through C does too."""
    if levels_left is not None:
        levels_left.value += 2
    elif leave_level and sys.version_info < (3, 12):
        for _ in range(2 + through_c):
            leave_level()


def add_audit_hook(hook: Any, add: Any = sys.addaudithook) -> None:
    """A program's hook would see what exit_quickly looks at."""
    global quick_exit
    quick_exit = False
    add(hook)


def run(request: dict[str, Any]) -> None:
    global status, standard_streams
    mode, target = request["Mode"], request["Target"]
    scope = vars(sys.modules["__main__"])
    sys.argv[:] = [mode or target, *request["Args"]]
    if hasattr(sys, "orig_argv"):  # from Python 3.10
        sys.orig_argv[:] = request["Argv"]
    stdin = sys.stdin
    standard_streams = sys.stdout, sys.stderr, stdin, stdin.buffer, stdin.buffer.raw
    give_back_levels(through_c=mode != "-m")
    sys.addaudithook = add_audit_hook

    if mode == "-m":
        runpy._run_module_as_main(target)
    elif mode == "-c":
        code = compile(target + "\n", "<string>", "exec", dont_inherit=True)
        if sys.version_info >= (3, 13):
            import linecache

            key = code if hasattr(linecache, "_interactive_cache") else "<string>"
            linecache._register_code(key, target + "\n", "<string>")
        exec(code, scope)  # noqa: S102
    else:
        path = request["Script"] if sys.version_info >= (3, 9) else target
        sys.path_importer_cache[path] = None
        loader = SourceFileLoader("__main__", path)
        scope.update(__loader__=loader, __file__=path)
        if sys.version_info < (3, 15):
            scope["__cached__"] = None
        name = path.encode()
        if not (file := libc.fopen(name, b"rbe")):
            raise FileNotFoundError(path)
        api.PyRun_FileExFlags(file, name, PY_FILE_INPUT, scope, scope, True, None)
        scope.pop("__file__", None)
        scope.pop("__cached__", None)
    status = 0
    if sys.gettrace() or sys.getprofile():
        atexit.unregister(exit_quickly)
        gc.unfreeze()
    # With no thread to join and no other handler to run, Python's exit would come straight there.
    elif "threading" not in sys.modules and atexit._ncallbacks() == 1 and quick_exit:
        exit_quickly()


def fail(error: BaseException) -> None:
    """Readies the exception that is being handled for a bare raise, which Python then reports."""
    global status
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename.startswith(HERE):
        frames = frames.tb_next
    error.__traceback__ = frames
    if sys.version_info < (3, 11):  # which keeps the traceback apart
        parts = [ctypes.py_object(part) for part in (type(error), error, frames)]
        for part in parts:
            api.Py_IncRef(part)
        api.PyErr_SetExcInfo(*parts)

    if not isinstance(error, SystemExit):
        usual = getattr(sys, "excepthook", None) is sys.__excepthook__
        status = 1 if usual and not isinstance(error, KeyboardInterrupt) else None
    elif (
        error.code is None or type(error.code) in (int, bool) and 0 <= error.code < 256
    ):
        status = int(error.code or 0)


def warns_of_open_files() -> bool:
    for action, message, category, module, line in sys.modules["warnings"].filters:
        applies = issubclass(ResourceWarning, category)
        if applies and (action != "ignore" or not (message or module or line)):
            return action != "ignore"
    return True


def has_finalizer(each: object) -> bool:
    if type(each) in FILES:
        if each.closed or any(each is stream for stream in standard_streams):
            return False
        return each.writable() or warns_of_open_files()
    if type(each) is types.GeneratorType:
        # Closing one runs its handlers, which code lists from Python 3.11.
        handlers = getattr(each.gi_code, "co_exceptiontable", True)
        return bool(each.gi_frame and (handlers or each.gi_yieldfrom is not None))
    if type(each) is weakref.ref:
        module = getattr(each.__callback__, "__module__", None)
        return module not in ONLY_FORGETTING
    return type(each) not in (io.StringIO, io.BytesIO)


def can_skip_teardown() -> bool:
    """The parent's objects are frozen, so these are the program's. C code may hold a file for it too."""
    own = gc.get_objects()
    kinds = {kind for kind in set(map(type, own)) if hasattr(kind, "__del__")}
    kinds.add(weakref.ref)
    suspects = [each for each in own if type(each) in kinds]
    if any(map(has_finalizer, suspects)):
        return False
    if sys.stdout is not standard_streams[0] or sys.stderr is not standard_streams[1]:
        return False
    sys.stdout.flush()
    sys.stderr.flush()
    readers = {f.fileno() for f in suspects if type(f) is io.FileIO and not f.closed}
    readers = {
        fd for fd in readers if fd > 2 and not libc.fcntl(fd, F_GETFL) & os.O_ACCMODE
    }
    return len(listdir("/proc/self/fd")) <= descriptors + len(readers)


def exit_quickly() -> None:
    """The last of the atexit handlers, so threads have been joined. Teardown takes longer than most programs."""
    try:
        if quick_exit and status is not None and can_skip_teardown():
            libc.exit(status)
    except Exception:  # noqa: BLE001, S110 - Python's own exit meets the same, and reports it
        pass
    gc.unfreeze()


atexit.register(exit_quickly if quick_exit else gc.unfreeze)
