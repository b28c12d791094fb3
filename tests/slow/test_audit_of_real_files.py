"""The readers on what real compilers and linkers make, whole and damaged."""

import random
import re
import shutil
import subprocess
import zipfile

import pytest

from support.other_systems import FLAT, TORCH_CPU, X86_64, dll, dylib, fat
from support.published import published_wheel
from torchwheel.indexes.settings import IndexSettings
from torchwheel.install import Uv
from torchwheel.system import Runner
from torchwheel.toolchain import gcc
from torchwheel.variants.platforms import AARCH64, MACOS, WINDOWS
from torchwheel.wheel.elf import read_elf
from torchwheel.wheel.headers import read_header
from torchwheel.wheel.image import DamagedError
from torchwheel.wheel.with_lief import read_all

VESIN, LIBRARY = "vesin_torch-0.7.0-py3-none-{}.whl", "vesin_torch/torch-2.10/{}"
REAL = {
    "PE": (WINDOWS, VESIN.format("win_amd64"), LIBRARY.format("bin/vesin_torch.dll")),
    "Mach-O with opcodes": (
        MACOS,
        VESIN.format("macosx_11_0_arm64"),
        LIBRARY.format("lib/libvesin_torch.dylib"),
    ),
    "Mach-O with chained fixups": (
        MACOS,
        "torchcodec-1.0.0-py3-none-macosx_14_0_arm64.whl",
        "torchcodec/libtorchcodec_core4.dylib",
    ),
}
ARENA = "__thread char arena[2000]; char *start(void) { return arena; }"


def output(*command, **options):
    return subprocess.run(command, check=True, capture_output=True, text=True, **options).stdout


def mutated(data, rng, places):
    if rng.random() < 0.1:
        return data[: rng.randrange(len(data))]
    mutant = bytearray(data)
    for _ in range(rng.choice([1, 1, 3])):
        at = rng.choice(rng.choice(places)) & ~3
        values = [
            bytes(4),
            b"\xff" * 4,
            b"\xff\xff\xff\x7f",
            rng.randbytes(4),
            rng.randbytes(2) + bytes(2),
        ]
        mutant[at : at + 4] = rng.choice(values)
    return bytes(mutant)


@pytest.mark.parametrize("name", REAL)
def test_no_mutation_of_a_published_library_quietly_loses_imports(tmp_path, capfd, name):
    platform, wheel, member = REAL[name]
    with zipfile.ZipFile(published_wheel(wheel)) as archive:
        (file := tmp_path / "library").write_bytes(data := archive.read(member))
    (whole,) = read_all([file], platform)
    # The headers, and the tables around the first name that it imports.
    tables = data.index(next(iter(whole.imports)).encode())
    places = [range(2200 if platform is MACOS else 800), range(tables - 6000, tables + 2000)]
    rng, refused = random.Random(15), 0
    for _ in range(120):
        file.write_bytes(mutant := mutated(data, rng, places))
        if not (header := read_header(mutant)) or not header.is_library_for(platform):
            continue
        try:
            (native,) = read_all([file], platform)
        except DamagedError:
            refused += 1
        else:  # each of up to three changes may make one name another's twin
            assert len(native.imports) >= len(whole.imports) - 3 or native.signature_fault
    assert refused > 30
    assert capfd.readouterr() == ("", "")


@pytest.mark.skipif(not shutil.which("llvm-objdump"), reason="needs LLVM's tools")
def test_llvm_reads_in_the_hand_packed_files_what_was_put_there(tmp_path):
    (file := tmp_path / "a").write_bytes(
        dll({"a.dll": ["first", 7]}, ["own"], delayed={"b.dll": ["late"]})
    )
    said = output("llvm-readobj", "--coff-imports", "--coff-exports", file)
    names = re.findall(r"(?:Name|Symbol): (\S*(?: \(7\))?)", said)
    assert names == ["a.dll", "first", " (7)", "b.dll", "late", "own"]
    file.write_bytes(fat(dylib(cpu=X86_64), dylib({TORCH_CPU: ["one"], FLAT: ["two"]}, ["own"])))
    said = output("llvm-objdump", "--macho", "--arch=arm64", "--bind", "--exports-trie", file)
    assert re.search(r"(?s)_own.*libtorch_cpu +_one.*flat-namespace +_two", said)


@pytest.fixture(scope="module")
def for_aarch64(tmp_path_factory):
    compiler = gcc.install(AARCH64, Uv(Runner(), IndexSettings.from_environment()), None)
    program, file = compiler.program("gcc"), tmp_path_factory.mktemp("aarch64") / "a.so"

    def build(source, *flags):
        objects = [
            output(program, f"-print-file-name={it}").strip() for it in flags if it.endswith(".o")
        ]
        options = [it for it in flags if it.startswith("-")]
        output(
            program, "-shared", "-fPIC", *objects, *options, "-o", file, "-xc", "-", input=source
        )
        with file.open("rb") as opened:
            return read_elf(opened)

    return build


def test_aarch64_has_a_sound_library_by_default(for_aarch64):
    elf = for_aarch64(ARENA)
    assert elf.is_for(AARCH64)
    traits = elf.flushes_to_zero, elf.static_tls, elf.executable_stack, elf.needs_small_pages
    assert not any(traits)


def test_each_trait_is_seen_on_aarch64(for_aarch64):
    assert for_aarch64(ARENA, "crtfastmath.o").flushes_to_zero
    assert for_aarch64(ARENA, "crtfastmath.o", "-Wl,--no-apply-dynamic-relocs").flushes_to_zero
    assert for_aarch64(ARENA, "-ftls-model=initial-exec").static_tls == 2000
    assert for_aarch64(ARENA, "-Wl,-z,execstack").executable_stack
    assert for_aarch64(ARENA, "-Wl,-z,max-page-size=4096").needs_small_pages
