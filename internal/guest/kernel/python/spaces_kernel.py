"""Runs cells in ipykernel if this Python has it, and otherwise in the built-in shell."""

from __future__ import annotations

import os
import sys

HERE = os.path.dirname(os.path.abspath(__file__))


def has_ipykernel() -> bool:
    try:
        import ipykernel.kernelapp  # noqa: F401
    except Exception:  # noqa: BLE001 - a broken installation counts as none
        return False
    return True


def main() -> None:
    sys.path.append(HERE)  # PYTHONSAFEPATH leaves it out
    # ipykernel would load this debugger, which is slow, and which nobody can reach.
    sys.modules["debugpy"] = None
    sys.modules["spaces_kernel"] = sys.modules["__main__"]  # a shell replaces that
    import spaces_forms
    import spaces_runner
    import spaces_upkeep

    runner = spaces_runner.Runner()
    if has_ipykernel():
        from spaces_ipython import Shell

        open(f"{HERE}/ipykernel", "x").close()  # tells the guest the kernel's name
    else:
        from spaces_builtin import Shell
    shell = Shell(runner.publish)
    spaces_forms.install(runner.publish)

    # After the kernel's own imports, which a workspace file must not shadow.
    spaces_upkeep.watch_user_site()
    sys.path[:] = ["", *(entry for entry in sys.path if entry not in ("", HERE)), HERE]
    del sys.modules["debugpy"]
    runner.serve(f"{HERE}/runner", shell)


if __name__ == "__main__":
    main()
