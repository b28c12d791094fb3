"""Runs auditwheel as on another processor. It repairs any, but `--plat` admits only the host's.

Usage: run_auditwheel.py MACHINE ARGUMENT...
"""

import platform
import runpy
import sys

if __name__ == "__main__":
    machine = sys.argv.pop(1)
    platform.machine = lambda: machine
    runpy.run_module("auditwheel", run_name="__main__", alter_sys=True)
