"""Leaves a thread, an atexit handler and a finalizer for Python's exit to run."""

import atexit
import threading


class Last:
    def __del__(self) -> None:
        print("finalizer")


def outlast_main() -> None:
    threading.main_thread().join()
    print("thread")


last = Last()
atexit.register(print, "atexit")
threading.Thread(target=outlast_main).start()
print("main")
