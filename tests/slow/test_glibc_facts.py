"""`[glibc-functions]` in facts.toml, against the sysroots themselves."""

from dataclasses import replace
from fnmatch import fnmatchcase

from elftools.elf.elffile import ELFFile
from packaging.version import Version

from torchwheel.indexes.settings import IndexSettings
from torchwheel.install import Uv
from torchwheel.system import Runner
from torchwheel.toolchain.old_system import OldSystem
from torchwheel.variants import facts, host


def functions_of(glibc):
    system = OldSystem.install(
        replace(host(), glibc=glibc), Uv(Runner(), IndexSettings.from_environment())
    )
    names = set()
    for library in system.folders[0].glob("lib*.so.?"):
        with library.open("rb") as file:
            symbols = ELFFile(file).get_section_by_name(".dynsym").iter_symbols()
            defined = (it for it in symbols if it["st_shndx"] != "SHN_UNDEF")
            names |= {it.name for it in defined if it["st_info"]["type"] != "STT_OBJECT"}
    return {name for name in names if not name.startswith("_")}


def test_each_listed_function_is_new_at_the_level_that_is_advised_for_it():
    levels = {glibc: functions_of(glibc) for glibc in facts.table("old-runtimes")}
    for came, patterns in facts.table("glibc-functions").items():
        advised = next(level for level in levels if Version(level) >= Version(came))
        for pattern in patterns:
            having = [
                lv for lv, names in levels.items() if any(fnmatchcase(n, pattern) for n in names)
            ]
            assert having[:1] == [advised], pattern
