"""Fits a child to its space, unless a cold start there could have gone otherwise than its parent's."""

from __future__ import annotations

import os
import random
import site
import sys
from typing import Any

import spaces_imports

# Python, the C library and the dynamic linker read such variables as they start.
START_UP_PREFIXES = (
    *("PYTHON", "_PYTHON", "__PYVENV", "LD_", "LC_", "LANG", "TZ", "LOCPATH"),
    *("MALLOC_", "MIMALLOC_", "GLIBC_", "GCONV_", "NLSPATH", "MUSL_"),
)
# The child applies the first, and a shell sets the others for every command.
ORDINARY = {"PYTHONPATH", "PWD", "SHLVL", "_"}
# A kernel chooses matplotlib's backend before its first cell.
KERNEL_CHANGES = {"MPLBACKEND"}
# These find the installed packages on sys.path.
SCANNERS = {"importlib.metadata", "importlib_metadata", "pkg_resources"}
# The parent of a space with secrets has this as the value of each variable that will name a trust store.
TRUST_DIR = "/dev/shm/.trust"
# OpenSSL reads its variables for roots only when a library calls one of its loaders.
# The probe tells whether Python's own module may have.
OPENSSL_FILES = ("libcrypto", "libssl", "_ssl.")
OPENSSL_LOADERS = {
    *("SSL_CTX_set_default_verify_paths", "SSL_CTX_set_default_verify_file"),
    *("SSL_CTX_set_default_verify_dir", "X509_STORE_set_default_paths"),
}


class Parent:
    """What the parent's start-up and imports depend on, and what they left behind."""

    def __init__(
        self,
        env: list[str],
        found: dict[str, Any],
        written: dict[str, bytes | None],
        libraries: set[str],
    ) -> None:
        self.pid, self.env = os.getpid(), env
        self.last_import = (found["imports"] or [""])[-1]
        self.variables = set(found["variables"])
        self.paths = sorted({*found["paths"], *found["listed"], *written})
        self.listed, self.written = set(found["listed"]), written
        self.modes = {path: os.stat(path).st_mode & 0o7777 for path in written}
        self.libraries = libraries
        self.modules = {name.partition(".")[0] for name in sys.modules}
        self.modules |= {*found["modules"], "sitecustomize", "usercustomize"}
        self.modules.discard("__main__")
        self.system_dirs = [sys.prefix, sys.base_prefix, *sys.path]
        self.system_dirs += ["/etc", "/usr", "/lib", "/lib64", "/bin"]
        # A state that the probe had too was seeded on purpose, and stays.
        self.unseeded = [
            seed
            for state, seed in spaces_imports.generators()
            if state not in found["states"] and seed != random.seed  # a fork calls that
        ]
        # Each child changes all of these, and would take too long to search the libraries for so many.
        self.unread = {
            each.partition("=")[0] for each in env if each.endswith(f"={TRUST_DIR}")
        }
        if self.unread and environment_matters(self, self.unread, kernel=False):
            self.variables |= self.unread
            self.unread = set()


def environment_matters(parent: Parent, changed: set[str], kernel: bool) -> bool:
    """Tells whether start-up or an import may have read one of these variables."""
    if parent.variables & (changed | KERNEL_CHANGES if kernel else changed):
        return True
    names = changed - ORDINARY
    if names and "*" in parent.variables:
        return True
    if any(name.startswith(START_UP_PREFIXES) for name in names):
        return True
    # No hook sees C code call getenv, but its library then holds the name.
    for path in parent.libraries if names else ():
        telling = names
        if os.path.basename(path).startswith(OPENSSL_FILES):
            telling = names - spaces_imports.OPENSSL_VARIABLES
        elif names & spaces_imports.OPENSSL_VARIABLES:
            telling = names | OPENSSL_LOADERS
        endings = [os.fsencode(name) + b"\0" for name in telling]
        with open(path, "rb", buffering=0) as library:
            text = b""
            while chunk := library.read(1 << 18):
                text = text[-256:] + chunk
                if any(ending in text for ending in endings):
                    return True
    return False


def shadows(parent: Parent, directory: str, is_site: bool = False) -> bool:
    """Tells whether a directory on sys.path would have changed what the parent loaded."""
    try:
        entries = os.listdir(directory or ".")
    except FileNotFoundError:
        return False
    for entry in entries:
        stem, _, suffix = entry.partition(".")
        kind = suffix.rpartition(".")[2]
        if kind in ("", "py", "pyc", "so") and stem in parent.modules:
            return True
        if kind.endswith(("-info", "egg", "-link")) and SCANNERS & sys.modules.keys():
            return True
        if kind == "pth" and is_site:
            return True
    return False


def files_matter(parent: Parent) -> bool:
    """Tells whether the space has anything where an import looked, other than what that writes."""
    for path in parent.paths:
        if not os.path.lexists(path):
            continue
        if path not in parent.written and path not in (".", *spaces_imports.OWN_DIRS):
            return True
        if (content := parent.written.get(path)) is not None:
            if not os.path.isfile(path) or spaces_imports.read(path) != content:
                return True
        elif not os.path.isdir(path) or (
            path in parent.listed
            and any(f"{path}/{name}" not in parent.written for name in os.listdir(path))
        ):
            return True
    return False


def set_path(parent: Parent, request: dict[str, Any]) -> bool:
    """Adds the space's directories to sys.path, unless any of them matters."""
    if site.ENABLE_USER_SITE and os.access(site.USER_SITE + "/", os.F_OK):
        if shadows(parent, site.USER_SITE, is_site=True):
            return False
        system = site.getsitepackages([sys.base_prefix])
        places = [i for i, entry in enumerate(sys.path) if entry in system]
        sys.path.insert(min(places, default=len(sys.path)), site.USER_SITE)
    if request["Env"] != parent.env and os.environ.get("PYTHONPATH"):
        added = list(map(os.path.abspath, os.environ["PYTHONPATH"].split(":")))
        if any(shadows(parent, each) for each in added):
            return False
        sys.path[:] = dict.fromkeys(added + sys.path)
    sys.path.insert(0, request["SearchFirst"])
    return not (
        shadows(parent, request["SearchFirst"])
        or request["Kernel"]
        and shadows(parent, "")
    )


def overlap(a: str, b: str) -> bool:
    return (a + "/").startswith(b + "/") or (b + "/").startswith(a + "/")


def set_environment(parent: Parent, request: dict[str, Any]) -> bool:
    """Applies the request's, unless the parent would have started otherwise with that."""
    if request["Env"] == parent.env and not request["Kernel"]:
        return True
    env = dict(each.split("=", 1) for each in {*request["Env"]} - {*parent.env})
    gone = {each.split("=")[0] for each in {*parent.env} - {*request["Env"]}}
    if environment_matters(parent, gone.union(env) - parent.unread, request["Kernel"]):
        return False
    for name in gone:
        os.environ.pop(name, None)
    os.environ.update(sorted(env.items()))
    return True


def match(parent: Parent, request: dict[str, Any]) -> bool:
    mounts = request["Mounts"] or ()
    return (
        os.getpid() != parent.pid  # by which OpenSSL notices a fork
        and not any(overlap(a, b) for a in mounts for b in parent.system_dirs)
        and set_environment(parent, request)
        and not files_matter(parent)
        and set_path(parent, request)
    )


def renew(parent: Parent) -> None:
    """Does again what the imports did for one process only."""
    for seed in parent.unseeded:
        seed()
    if threading := sys.modules.get("threading"):
        threading.main_thread()._set_native_id()
    if process := sys.modules.get("multiprocessing.process"):
        process.ORIGINAL_DIR = os.getcwd()
        process.current_process().authkey = os.urandom(32)
    if logging := sys.modules.get("logging"):
        time = sys.modules["time"]
        is_float = isinstance(logging._startTime, float)
        logging._startTime = time.time() if is_float else time.time_ns()


def write_files(parent: Parent) -> None:
    """Leaves in the space what the imports would have, such as matplotlib's list of fonts."""
    for path, content in parent.written.items():
        try:
            if content is None:
                os.mkdir(path, parent.modes[path])
            else:
                with open(path, "xb") as file:
                    os.chmod(path, parent.modes[path])
                    file.write(content)
        except OSError:
            pass  # it is there already, or the disk is full
