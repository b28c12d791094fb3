"""Damaged PE and Mach-O files, and the process in which lief reads them."""

import random
import struct
import sys

import pytest

from support.other_systems import (
    FLAT,
    MACOS,
    TORCH_CPU,
    WINDOWS,
    X86_64,
    dll,
    dylib,
    fat,
    wheel_for,
)
from torchwheel.errors import UncheckedError
from torchwheel.variants import platforms
from torchwheel.variants.library_names import as_on_linux
from torchwheel.wheel.archive import UnreadableError
from torchwheel.wheel.contents import read_contents
from torchwheel.wheel.headers import read_header
from torchwheel.wheel.image import DamagedError
from torchwheel.wheel.with_lief import worker

NAMES = [f"name{number:02}" for number in range(12)]
DLL = dll({"a.dll": NAMES[:6], "b.dll": NAMES[6:]}, ["f", "g"], delayed={"c.dll": ["h"]})
DYLIB = dylib({TORCH_CPU: NAMES[:6], FLAT: NAMES[6:]}, ["f", "g"], name="@rpath/a.dylib")
TABLES = 64 + 24 + 112  # of the DLL


def patched(data, offset, value):
    return data[:offset] + struct.pack("<I", value) + data[offset + 4 :]


def read(folder, data, platform):
    number = len([*folder.iterdir()])
    (file := folder / str(number)).write_bytes(data)
    return worker.read(file, platform, folder / f"{number}.log")


DAMAGED = {
    "PE cut in a section": (DLL[:4200], "a section lies past the end"),
    "PE with too many sections": (patched(DLL, 70, 0xFFFF), "section"),
    "PE with no tables": (patched(DLL, TABLES - 4, 0), "list of tables"),
    "PE with its imports astray": (patched(DLL, TABLES + 8, 1 << 30), "lies in no section"),
    "PE that has lost its imports": (
        DLL[: TABLES + 8] + bytes(8) + DLL[TABLES + 16 :],
        "not whole",
    ),
    "PE with a name that is no text": (DLL.replace(b"name03", b"\xff\xfeme03"), ""),
    "Mach-O cut in a segment": (DYLIB[:20000], ""),
    "Mach-O cut in its signature": (DYLIB[:-20], ""),
    "Mach-O with too many commands": (patched(DYLIB, 16, 1 << 30), ""),
    "Mach-O with too few commands": (patched(DYLIB, 16, 4), "load commands"),
    "Mach-O with an unknown command": (
        DYLIB.replace(struct.pack("<II", 0x32, 24), struct.pack("<II", 0x80000070, 24)),
        "0x80000070",
    ),
    "Mach-O binding to an unlisted library": (DYLIB.replace(b"\x20\x01\x40", b"\x20\x09\x40"), ""),
    "fat and cut": (fat(DYLIB, dylib(cpu=X86_64))[:-20000], "its part for x86_64"),
}


@pytest.mark.parametrize("name", DAMAGED)
def test_damage_is_named(tmp_path, name):
    data, words = DAMAGED[name]
    platform = platforms.WINDOWS if name.startswith("PE") else platforms.MACOS
    with pytest.raises(DamagedError, match=words or None):
        read(tmp_path, data, platform)


def test_a_command_of_the_future_that_dyld_may_pass_over_is_no_damage(tmp_path):
    data = DYLIB.replace(struct.pack("<II", 0x32, 24), struct.pack("<II", 0x70, 24))
    assert [*read(tmp_path, data, platforms.MACOS).imports] == NAMES


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # lief's, of a number that it has no name for
@pytest.mark.parametrize(
    ("data", "platform"), [(DLL, platforms.WINDOWS), (DYLIB, platforms.MACOS)], ids=["PE", "Mach-O"]
)
def test_no_mutation_quietly_loses_imports(tmp_path, data, platform):
    """A name may change. A delay-loaded DLL may go, as the loader never reads that table."""
    rng, refused = random.Random(15), 0
    places = [at for at in range(0, len(data) - 4, 4) if any(data[at : at + 4])]
    for _ in range(300):
        value = rng.choice([0, 0xFFFFFFFF, 0x7FFFFFFF, rng.getrandbits(16), rng.getrandbits(32)])
        mutant = patched(data, rng.choice(places), value)
        if (header := read_header(mutant)) and header.is_library_for(platform):
            try:
                native = read(tmp_path, mutant, platform)
            except DamagedError:
                refused += 1
            else:
                assert len(native.imports) >= len(NAMES) - 1 or native.signature_fault
    assert refused > 50


@pytest.mark.parametrize(
    ("platform", "data", "words"),
    [
        (WINDOWS, DLL[:100], "headers are not those of a PE"),
        (WINDOWS, b"MZ", "does not begin as a PE file does"),
        (WINDOWS, bytes(4096), "does not begin as a PE file does"),
        (WINDOWS, patched(DLL, 84, 240), "no library"),
        (MACOS, DYLIB[:900], "is damaged"),
        (MACOS, b"\xca\xfe\xba\xbe\xff\xff\xff\xff", "does not begin as a Mach-O file does"),
    ],
    ids=range(6),
)
def test_a_wheel_with_one_is_unreadable_and_lief_is_silent(tmp_path, capfd, platform, data, words):
    with pytest.raises(UnreadableError, match=words) as caught:
        read_contents(wheel_for(platform, tmp_path, data))
    assert caught.value.member.startswith("demo/_C.")
    assert capfd.readouterr() == ("", "")


FAULTS = {
    "crash": "os.abort()",
    "loop": "while True: pass",
    "hunger": "bytearray(1 << 36)",
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_reader_that_runs_amok_ends_in_an_error_that_names_the_member(
    tmp_path, monkeypatch, fault
):
    (tmp_path / "sitecustomize.py").write_text(f"""
import os, resource
from torchwheel.wheel.with_lief import pe
def read_pe(file, platform, real=pe.read_pe):
    if b"trigger" in file.read_bytes():
        {FAULTS[fault]}
    return real(file, platform)
pe.read_pe = read_pe
def sooner(kind, limits, real=resource.setrlimit):
    less = 9 * (kind == resource.RLIMIT_CPU and {fault == "loop"})
    real(kind, (limits[0] - less, limits[1]))
resource.setrlimit = sooner
""")
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    path = wheel_for(WINDOWS, tmp_path, None, {"demo/second.dll": dll({}, ["trigger"])})
    with pytest.raises(UnreadableError, match=r"demo/second\.dll is damaged"):
        read_contents(path)


def test_without_lief_nothing_is_called_damaged(tmp_path, monkeypatch):
    (tmp_path / "lief.py").write_text("raise ImportError")
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    with pytest.raises(UncheckedError, match="could not be started"):
        read_contents(wheel_for(WINDOWS, tmp_path))


def test_a_library_has_one_name_on_every_system():
    names = {
        "C10.DLL": "libc10.so",
        "cudart64_12.dll": "libcudart.so.12",
        "nvrtc64_120_0.dll": "libnvrtc.so.120",
        "avcodec-61.dll": "libavcodec.so.61",
        "nvcuda.dll": "libcuda.so.1",
        "@rpath/libtorch_cpu.dylib": "libtorch_cpu.so",
        "/usr/lib/libz.1.dylib": "libz.so.1",
        "libm.so.6": "libm.so.6",
    }
    assert {name: as_on_linux(name) for name in names} == names
