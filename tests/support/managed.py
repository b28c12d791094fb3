"""Projects for the managed toolchain, and ways to look into what it builds."""

import io
import uuid
import zipfile
from pathlib import Path

from elftools.elf.elffile import ELFFile

from support.projects import CMAKE, Project
from torchwheel.system import storage

CONFIG = 'torch = "2.13.0"\n{keys}\n[targets.cpu]\n'
NOBODY_LISTENS = "http://127.0.0.1:1"

LOADS = """\
import pathlib, torch
torch.ops.load_library(next(pathlib.Path(__file__).parent.glob("_C*.so")))
"""


def managed_project(root, stub_env, files=CMAKE, keys=""):
    """With a stub torch, and the user's toolchains. No other test has compiled its source."""
    env = stub_env | {"TORCHWHEEL_CACHE_DIR": str(storage.cache_folder())}
    env = {name: value for name, value in env.items() if not name.startswith("CCACHE_")}
    salt = f'#include <stdio.h>\nconst char *salt = "{uuid.uuid4()}", *file = __FILE__;\n'
    salted = {name: text + salt for name, text in files.items() if name.endswith(".c")}
    return Project(root, env).write(files | salted | {"torchwheel.toml": CONFIG.format(keys=keys)})


def copy_of(project, root):
    kept = (path for path in project.root.rglob("*") if path.is_file())
    files = {path.relative_to(project.root): path for path in kept}
    sources = {
        name: path.read_bytes()
        for name, path in files.items()
        if name.parts[0] not in {".torchwheel", "dist"}
    }
    return Project(root, project.env).write(sources)


def cache_results(project, source, **env):
    """Build, and return ccache's word on each compile of that source: `hit` or `miss`."""
    log = Path(f"{project.root}.stats")
    log.write_text("")
    project.run("build", CCACHE_STATSLOG=log, **env)
    entries = (entry.splitlines() for entry in log.read_text().split("# ")[1:])
    words = [word for name, *rest in entries if name.endswith(source) for word in rest]
    verdicts = {"direct_cache_hit": "hit", "preprocessed_cache_hit": "hit", "cache_miss": "miss"}
    return [verdicts[word] for word in words if word in verdicts]


def library_of(project):
    (wheel,) = project.root.glob("dist/*.whl")
    with zipfile.ZipFile(wheel) as archive:
        (name,) = [name for name in archive.namelist() if name.endswith(".so")]
        return archive.read(name)


def dynamic_tags(library):
    section = ELFFile(io.BytesIO(library)).get_section_by_name(".dynamic")
    return {tag["d_tag"] for tag in section.iter_tags()}


def unversioned_needs(library):
    """The symbols that it takes from a library without versions, such as torch's."""
    elf = ELFFile(io.BytesIO(library))
    symbols, versions = map(elf.get_section_by_name, (".dynsym", ".gnu.version"))
    return [
        symbol.name
        for symbol, version in zip(symbols.iter_symbols(), versions.iter_symbols(), strict=True)
        if symbol["st_shndx"] == "SHN_UNDEF"
        and symbol["st_info"]["bind"] == "STB_GLOBAL"
        and not isinstance(version["ndx"], int)
    ]
