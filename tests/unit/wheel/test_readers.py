"""The ELF, fatbin, zip and table readers, on sound input and on every kind of damage."""

import contextlib
import functools
import io
import os
import struct
import zipfile
from collections import Counter

import pytest
from elftools.elf.elffile import ELFFile
from hypothesis import given, settings
from hypothesis import strategies as st
from packaging.version import Version

from support.binaries import TAG, TORCH, audit, fatbin, library, wheel, with_gpu_code
from torchwheel.audit.torches import Library, Torch, table
from torchwheel.errors import TorchwheelError
from torchwheel.variants import TorchBuild, Variant
from torchwheel.wheel import archive
from torchwheel.wheel.archive import UnreadableError, open_archive
from torchwheel.wheel.elf import read_elf
from torchwheel.wheel.fatbin import read_fatbin
from torchwheel.wheel.image import DamagedError, Image
from torchwheel.wheel.sparse import SkippedError, SparseCopy

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100)

entries = st.builds(
    "{}_{}{}".format,
    st.sampled_from(["sm", "compute"]),
    st.integers(50, 129),
    st.sampled_from(["", "a", "f"]),
)
containers = st.lists(st.lists(entries, min_size=1, max_size=4), max_size=4)
extremes = st.sampled_from([b"\0" * 8, b"\xff" * 8, b"\xff" * 4, b"\xff\xff\xff\x7f", b"\1"])
edits = st.lists(st.tuples(st.integers(0, 1 << 20), extremes | st.binary(max_size=4)), max_size=4)


@functools.cache
def outside_padding(data):
    return [place for place in range(0, len(data), 2) if any(data[place : place + 8])]


def edited(data, changes):
    places = outside_padding(data)
    data = bytearray(data)
    for number, new in changes:
        place = places[number % len(places)]
        data[place : place + len(new)] = new
    return bytes(data)


def containers_in(data):
    return read_fatbin(Image(io.BytesIO(data)), 0, len(data))


@pytest.mark.parametrize("style", ["gnu", "sysv"])
def test_symbols_agree_with_pyelftools_with_or_without_a_section_table(style):
    data = library("getenv", "other", defines=("a", "b", "c"), flags=(f"-Wl,--hash-style={style}",))
    symbols = [*ELFFile(io.BytesIO(data)).get_section_by_name(".dynsym").iter_symbols()][1:]
    elf = read_elf(io.BytesIO(data))
    assert elf.exports == {s.name for s in symbols if s["st_shndx"] != "SHN_UNDEF"}
    assert elf.imports == {"getenv": ("libc.so.6", "GLIBC_2.2.5"), "other": None}
    assert elf.needed == (*TORCH, "libc.so.6")
    assert read_elf(io.BytesIO(data[:60] + bytes(4) + data[64:])) == elf


@pytest.mark.parametrize("qualifier", ["const", ""])
@pytest.mark.parametrize("loader", ["cuModuleLoadData", "dlsym", "getenv"])
def test_fatbins_among_the_data_count_as_one_if_they_can_be_loaded(qualifier, loader):
    look_alike = fatbin(["sm_70"])[:20] + bytes(80)
    data = b"a" + fatbin(["sm_80"], ["compute_90"]) + look_alike + fatbin(["sm_75"])
    array = f"{qualifier} char code[] = {{{','.join(map(str, data))}}};"

    elf = read_elf(io.BytesIO(library(loader, source=array)))

    found = [sorted(map(str, archs)) for archs in elf.gpu_code]
    assert found == ([] if loader == "getenv" else [["7.5", "8.0", "9.0+PTX"]])


@seeded
@given(edits)
def test_an_edited_elf_is_read_or_refused(changes):
    data = edited(with_gpu_code(fatbin(["sm_80"])), changes)
    with contextlib.suppress(DamagedError):
        elf = read_elf(io.BytesIO(data))
        assert all(name.encode("latin-1") in data for name in [*elf.imports, *elf.exports])


@seeded
@given(st.integers(1, 1 << 20))
def test_an_elf_that_is_cut_short_is_refused(cut):
    data = library("getenv")
    with pytest.raises(DamagedError):
        read_elf(io.BytesIO(data[: cut % len(data)]))


@seeded
@given(containers, st.integers(0, 600))
def test_a_fatbin_gives_back_its_archs(written, padding):
    read = containers_in(bytes(padding).join(fatbin(container) for container in written))
    spelled = [{f"{'compute' if a.ptx else 'sm'}_{a.sm}" for a in c} for c in read.elements()]
    assert Counter(map(frozenset, spelled)) == Counter(map(frozenset, written))


@seeded
@given(containers.filter(bool), edits)
def test_an_edited_fatbin_is_read_or_refused(written, changes):
    with contextlib.suppress(DamagedError):
        assert containers_in(edited(fatbin(*written), changes)).total() <= len(written)


@seeded
@given(st.lists(entries, min_size=1), st.integers(1, 71))
def test_a_fatbin_that_is_cut_short_is_refused(container, cut):
    with pytest.raises(DamagedError):
        containers_in(fatbin(container)[:-cut])


def sparse_copy(data, chunk):
    copy = SparseCopy(store := io.BytesIO())
    for start in range(0, len(data), chunk):
        copy.write(data[start : start + chunk])
    return Image(copy), store.getvalue()


@seeded
@given(containers, st.integers(30, 20_000), edits, st.integers(0, 1 << 20))
def test_a_skimmed_copy_gives_the_true_bytes_or_none(written, chunk, changes, place):
    data = b"before" + fatbin(*written, payload=5000) + b"after"
    assert read_fatbin(sparse_copy(data, chunk)[0], 6, len(data) - 11) == containers_in(data[6:-5])
    for offset, new in changes:  # in the first headers
        data = data[: offset % 90] + new + data[offset % 90 + len(new) :]
    image, _ = sparse_copy(data, chunk)
    for start in range(place % 700, len(data) - 64, 700):
        with contextlib.suppress(SkippedError):
            assert image.read(start, 64, "") == data[start : start + 64]


def test_skimming_leaves_out_most_of_the_gpu_code():
    _, stored = sparse_copy(fatbin(["sm_80", "sm_90"], ["sm_80"], payload=50_000), 8192)
    assert stored.count(b"x") < 1000


def test_data_that_only_looks_like_a_fatbin_hides_nothing(tmp_path):
    headers = fatbin(["sm_80"], payload=1_000_000)[:80]
    source = f"const char decoy[] = {{{','.join(map(str, headers))}}};"
    result = audit(wheel(tmp_path, library("forgotten", source=source)))
    assert [finding.rule for finding in result.findings] == ["undefined-symbol"]


@seeded
@given(changes=edits)
def test_an_edited_wheel_is_audited_or_refused(tmp_path_factory, changes):
    path = wheel(tmp_path_factory.getbasetemp() / "edited")
    with zipfile.ZipFile(path) as before:
        sizes = [info.file_size for info in before.infolist()]
    path.write_bytes(edited(path.read_bytes(), changes))
    with contextlib.suppress(TorchwheelError):
        if not audit(path).findings:
            with zipfile.ZipFile(path) as after:
                assert [info.file_size for info in after.infolist()] == sizes


@pytest.mark.parametrize(
    ("binary", "problem"),
    [
        (lambda: library()[:3000], "past the end of the file"),
        (lambda: b"\0" + library()[1:], "does not begin as an ELF file does"),
        (lambda: with_gpu_code(fatbin(["sm_80"])[:20] + bytes(68)), "fatbin has no valid entry"),
    ],
)
def test_a_damaged_member_is_named(tmp_path, binary, problem):
    with pytest.raises(UnreadableError, match=f"demo/_C.so is damaged: .*{problem}"):
        audit(wheel(tmp_path, binary()))


@pytest.mark.parametrize("size", [0, 1, (256 << 10) - 1, 256 << 10, 3_000_001])
@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_members_of_any_size_come_out_whole(tmp_path, size, method):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", method) as opened:
        opened.writestr("a", text := (os.urandom(size // 4).hex() + "x" * size)[:size])
    with open_archive(tmp_path / "a.zip") as opened:
        assert opened.text("a") == text


def stating(path, member, size):
    """Change the unpacked size in the archive's directory."""
    data = bytearray(path.read_bytes())
    struct.pack_into("<I", data, data.rindex(member.encode()) - 22, size)
    path.write_bytes(data)
    return path


def test_a_member_is_not_inflated_past_its_stated_size(tmp_path):
    path = stating(wheel(tmp_path, None, {"bomb": bytes(5_000_000)}), "bomb", 10)
    with pytest.raises(UnreadableError, match="bomb is damaged"):
        audit(path)


def test_too_many_bytes_are_refused_unread(tmp_path):
    path = wheel(tmp_path, None, {f"part{number}": "" for number in range(9)})
    for number in range(9):
        stating(path, f"part{number}", 4_000_000_000)
    with pytest.raises(UnreadableError, match="bytes unpacked, over the limit"):
        audit(path)


def test_too_many_members_are_refused_unlisted(tmp_path):
    many = archive.MOST_MEMBERS + 1
    path = tmp_path / f"demo-1.0-{TAG}.whl"
    path.write_bytes(
        struct.pack("<4sQ12x4Q", b"PK\6\6", 44, many, many, 0, 0)
        + struct.pack("<4s12xI", b"PK\6\7", 1)
        + struct.pack("<4s18x", b"PK\5\6")
    )
    with pytest.raises(UnreadableError, match=f"{many:,} members, over the limit"):
        audit(path)


@seeded
@given(st.lists(st.frozensets(st.text("a_ 1\t\xe9", max_size=3)), min_size=1, max_size=3))
def test_a_table_gives_back_each_librarys_exports(exports):
    build = TorchBuild(Version("2.0.0"), Variant("cpu"))
    libraries = [Library(f"lib{n}.so", "", "torch", (), its) for n, its in enumerate(exports)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(table, "_BLOCK_LINES", 3)
        read = table.Table(table.pack([Torch(build, tuple(libraries))])).torches[build]
    for symbol in {"", "a", "aaaa", "z"}.union(*exports):
        is_stored = " " not in symbol
        assert read.exporters(symbol) == [
            it.name for it in libraries if symbol in it.exports and is_stored
        ]
