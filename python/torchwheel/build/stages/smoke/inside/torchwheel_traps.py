"""For the probe: tell which file holds an illegal instruction, before the process dies of it."""

from __future__ import annotations

import ctypes
import mmap
import os
import signal
from collections.abc import Callable
from pathlib import Path
from typing import Any

_SA_SIGINFO, _SA_RESETHAND = 4, 0x80000000
_ADDRESS = 2  # si_addr is this word of a siginfo_t
_Handler = ctypes.CFUNCTYPE(None, ctypes.c_int, ctypes.POINTER(ctypes.c_size_t), ctypes.c_void_p)
_kept: list[object] = []


class _Action(ctypes.Structure):
    """glibc's `struct sigaction`."""

    _fields_ = (
        ("handler", ctypes.c_void_p),
        ("mask", ctypes.c_char * 128),
        ("flags", ctypes.c_uint),
        ("restorer", ctypes.c_void_p),
    )


def report_to(tell: Callable[[str], None]) -> None:
    """The handler runs once. The instruction is then tried again, and ends the process."""

    def handle(_signal: int, info: list[int], _context: int) -> None:
        tell(_file_at(info[_ADDRESS]))

    action = _Action(_aligned(_Handler(handle)), b"", _SA_SIGINFO | _SA_RESETHAND)
    ctypes.CDLL(None).sigaction(signal.SIGILL, ctypes.byref(action), None)


def _aligned(function: Any) -> int:  # noqa: ANN401
    """The address of x86-64 code that calls it. qemu 7.2 gives a handler a misaligned stack."""
    address = ctypes.c_void_p.from_buffer(function).value or 0
    if os.uname().machine != "x86_64":
        _kept.append(function)
        return address
    code = mmap.mmap(-1, mmap.PAGESIZE, prot=mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)
    code.write(bytes.fromhex("55 4889e5 4883e4f0"))  # push rbp; mov rbp, rsp; and rsp, -16
    code.write(bytes.fromhex("48b8") + address.to_bytes(8, "little"))  # mov rax, address
    code.write(bytes.fromhex("ffd0 c9 c3"))  # call rax; leave; ret
    _kept.extend([function, code])
    return ctypes.addressof(ctypes.c_char.from_buffer(code))


def _file_at(address: int) -> str:
    for line in os.fsdecode(Path("/proc/self/maps").read_bytes()).splitlines():
        start, end = (int(number, 16) for number in line.split()[0].split("-"))
        if start <= address < end and "/" in line:
            return line[line.index("/") :]
    return ""
