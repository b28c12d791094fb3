"""Whether a Mach-O file is still what was signed. Who signed it does not matter.

On Apple's processors the kernel checks each page against the signature, and the linker signs every
file. A tool that changes the file afterwards has to sign it again.
"""

import hashlib

from torchwheel.wheel.image import DamagedError, Image

_WHAT = "the code signature"
_SIGNATURE, _DIRECTORY = 0xFADE0CC0, 0xFADE0C02
_HASHES = {1: "sha1", 2: "sha256", 3: "sha256", 4: "sha384"}  # the third is cut short
_PAGE_BITS = range(12, 17)


def signature_fault(image: Image, place: tuple[int, int] | None) -> str:
    """Empty if there is none. Raises DamagedError if the signature cannot be read."""
    if not place:
        return "is not signed"
    signature = image.part(*place)
    magic, count = signature.one(">I4xI", 0, _WHAT)
    # Slot 0 has the directory, which lists a hash for each page.
    start = dict(signature.many(">II", 12, count, _WHAT)).get(0) if magic == _SIGNATURE else None
    if start is None:
        raise DamagedError(f"{_WHAT} has no directory")
    magic, at, pages, end, width, kind, bits = signature.one(">I12xI8xIIBBxB", start, _WHAT)
    is_known = magic == _DIRECTORY and kind in _HASHES and bits in _PAGE_BITS and width >= 20
    if not is_known or end != place[0] or pages != len(offsets := range(0, end, 1 << bits)):
        raise DamagedError(f"{_WHAT} does not describe the file")
    digests = signature.many(f"{width}s", start + at, pages, _WHAT)
    for offset, (digest,) in zip(offsets, digests, strict=True):
        page = image.read(offset, min(1 << bits, end - offset), "a page")
        if not hashlib.new(_HASHES[kind], page).digest().startswith(digest):
            return f"was changed after it was signed, in the page at byte {offset:,}"
    return ""
