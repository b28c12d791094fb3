"""The reader of clang's offload bundles, on sound input and on every kind of damage."""

import contextlib
import io
import struct
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.other_gpus import aligned, bundle, compressed
from torchwheel.wheel.image import DamagedError, Image
from torchwheel.wheel.offload import read_bundles

FORMS = [None, *((version, method) for version in (1, 2, 3) for method in ("zlib", "zstd"))]
NAMES = ["gfx90a:sramecc+:xnack-", "gfx942", "gfx1100", "gfx11-generic", "gfx9-4-generic"]
WRITTEN = st.lists(
    st.tuples(st.sets(st.sampled_from(NAMES), min_size=1).map(sorted), st.sampled_from(FORMS)),
    min_size=1,
    max_size=4,
)
QUICK = settings(max_examples=60, deadline=None, derandomize=True, database=None)


def packed(archs, form, payload=8):
    return compressed(bundle(archs, payload), *form) if form else bundle(archs, payload)


def archs_in(data):
    found = read_bundles(Image(io.BytesIO(data)), 0, len(data))
    return sorted(sorted(map(str, archs)) for archs in found.elements())


@QUICK
@given(WRITTEN)
def test_bundles_of_any_form_give_back_their_archs(written):
    data = aligned(*(packed(*each) for each in written))
    assert archs_in(data) == archs_in(data + bytes(9000)) == sorted(archs for archs, _ in written)


@QUICK
@given(WRITTEN, st.dictionaries(st.integers(0, 200), st.integers(0, 255), min_size=1, max_size=4))
def test_an_edited_bundle_is_read_or_refused(written, changes):
    data = bytearray(aligned(*(packed(*each) for each in written)))
    for place, value in changes.items():
        data[place % len(data)] = value
    with contextlib.suppress(DamagedError):
        assert len(archs_in(bytes(data))) <= len(written)


@pytest.mark.parametrize("form", FORMS)
def test_a_bundle_that_is_cut_short_is_refused(form):
    data = packed(NAMES, form)
    for length in (1, 6, 30, len(data) // 2):
        with pytest.raises(DamagedError, match="HIP"):
            archs_in(data[:length])


@pytest.mark.parametrize(
    ("entry", "arch"),
    [
        ("hip-amdgcn-amd-amdhsa-gfx906", "gfx906"),
        ("hipv4-amdgcn-amd-amdhsa-unknown-gfx90a:xnack+", "gfx90a:xnack+"),
        ("hip-spirv64-amd-amdhsa--amdgcnspirv", "amdgcnspirv"),
        ("hipv4-amdgcn-amd-amdhsa--gfx20000:future+", "gfx20000:future+"),
    ],
)
def test_each_spelling_of_an_entry(entry, arch):
    head = b"__CLANG_OFFLOAD_BUNDLE__" + struct.pack("<QQQQ", 1, 120, 8, len(entry))
    assert archs_in((head + entry.encode()).ljust(128, b"x")) == [[arch]]


def test_an_entry_with_no_code_keeps_no_promise():
    assert archs_in(bundle(["gfx942"], payload=0)) == []


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"CCOB\x09\0\1\0" + bytes(40), "version 9 with compression method 1 is not known"),
        (compressed(b"not a bundle" * 9), "does not begin as one does"),
        (compressed(bundle(["gfx942"]))[:32] + b"?" * 200, "cannot be unpacked"),
        (compressed(bundle(["gfx942"])[:-4]), "an entry lies past its end"),
        (b"__CLANG_OFFLOAD_BUNDLE__" + struct.pack("<QQQQ", 1, 0, 0, 1 << 40), "claims to be"),
        (bundle(["gfx942"]) + b"junk", "has no bundle at byte"),
    ],
)
def test_damage_is_named(data, words):
    with pytest.raises(DamagedError, match=words):
        archs_in(data)


@pytest.mark.parametrize("method", ["zlib", "zstd"])
def test_a_bomb_is_not_unpacked(method):
    data = packed(["gfx942"], (3, method), payload=32 << 20)
    tracemalloc.start()
    try:
        assert archs_in(data) == [["gfx942"]]
        assert tracemalloc.get_traced_memory()[1] < 1 << 20
    finally:
        tracemalloc.stop()
