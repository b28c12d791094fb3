"""On PYTHONPATH, it makes torchwheel's own modules find the system that PRETEND names.

They see another `sys.platform`, and miss what only Linux or Unix has. Python's modules and the
dependencies see the truth, since they could not do without the other system's own calls.
"""

import builtins
import importlib
import os
import platform
import sys
import types

SYSTEM = os.environ["PRETEND"]
MODULES = {"auditwheel", "rattler"}
NAMES = {"os": {"sched_getaffinity", "posix_fadvise", "memfd_create", "O_PATH", "O_TMPFILE"}}
if SYSTEM == "win32":
    MODULES |= {"fcntl", "grp", "pty", "pwd", "resource", "termios"}
    NAMES["os"] |= {"chown", "fchmod", "fork", "geteuid", "getsid", "getuid", "killpg", "uname"}
    NAMES["os"] |= {"pread", "statvfs", "sysconf", "O_CLOEXEC", "O_DIRECTORY", "O_NOFOLLOW"}
    NAMES["signal"] = {"SIGALRM", "SIGHUP", "SIGKILL", "SIGPIPE", "SIGUSR1", "SIGUSR2"}
    NAMES["mmap"] = {"MAP_PRIVATE", "MAP_SHARED", "PROT_READ"}
    NAMES["select"] = {"poll", "select"}  # there it takes only sockets


def is_ours(frame):
    return frame.f_globals.get("__name__", "").startswith("torchwheel")


class Foreign(types.ModuleType):
    def __getattribute__(self, name):
        own = super().__getattribute__
        if own("__name__") == "sys" and name == "platform" and is_ours(caller(1)):
            return SYSTEM
        if name in NAMES.get(own("__name__"), ()) and is_ours(caller(1)):
            raise AttributeError(f"{SYSTEM} has no {own('__name__')}.{name}")
        return own(name)


def importing(name, *arguments, **options):
    if name.partition(".")[0] in MODULES and is_ours(caller(1)):
        raise ModuleNotFoundError(f"{SYSTEM} has no {name}")
    return real_import(name, *arguments, **options)


def refuse_proc(event, arguments):
    if event in {"open", "os.listdir"} and str(arguments[0]).startswith("/proc"):
        raise FileNotFoundError(f"{SYSTEM} has no /proc")


caller, real_import = sys._getframe, builtins.__import__
for module in ("sys", *NAMES):
    importlib.import_module(module).__class__ = Foreign
builtins.__import__ = importing
platform.machine = lambda: "AMD64" if SYSTEM == "win32" else "arm64"
sys.addaudithook(refuse_proc)
