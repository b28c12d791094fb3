"""Small DLLs and Mach-O libraries, packed by hand, and wheels of them.

A slow test has LLVM's tools read them, so that they are more than what our reader accepts.
"""

import hashlib
import struct

from support.stubs import make_wheel

WINDOWS, MACOS = "win_amd64", "macosx_11_0_arm64"
ARM64, X86_64 = 0x100000C, 0x1000007
FLAT, WEAK_LOOKUP = -2, -3
TORCH_CPU = "@rpath/libtorch_cpu.dylib"
EVERYWHERE = "aoti_torch_get_dim"  # in torch_cpu, in every release

_PAGE = 0x1000


def _padded(data, size):
    return bytes(data) + bytes(-len(data) % size)


class _Data(bytearray):
    """The one section of a DLL that holds all its tables."""

    def add(self, data):
        self.extend(bytes(-len(self) % 8))
        address = _PAGE + len(self)
        self.extend(data)
        return address

    def text(self, text):
        return self.add(text.encode() + b"\0")

    def names(self, names):
        """A number stands for an ordinal."""
        slots = [
            1 << 63 | it if isinstance(it, int) else self.add(b"\0\0%b\0" % it.encode())
            for it in names
        ]
        return struct.pack(f"<{len(slots) + 1}Q", *slots, 0)


def dll(imports=None, exports=(), *, delayed=None, forwards=None, machine=0x8664, sections=None):
    """`imports` and `delayed` have the names for each DLL. `forwards` is as `{"f": "lib.g"}`."""
    data, tables = _Data(b"\xc3"), {}
    imports = {"torch_cpu.dll": [EVERYWHERE]} if imports is None else imports
    if imports:
        slots = {library: data.names(names) for library, names in imports.items()}
        addresses = {library: data.add(its) for library, its in slots.items()}
        tables[12] = min(addresses.values()), sum(map(len, slots.values()))
        rows = b"".join(
            struct.pack("<I8xII", data.add(its), data.text(library), addresses[library])
            for library, its in slots.items()
        )
        tables[1] = data.add(rows + bytes(20)), len(rows) + 20
    if delayed:
        rows = b""
        for library, names in delayed.items():
            slots = data.names(names)
            places = data.text(library), data.add(bytes(8)), data.add(slots), data.add(slots)
            rows += struct.pack("<5I12x", 1, *places)
        tables[13] = data.add(rows + bytes(32)), len(rows) + 32
    if exports or forwards:
        tables[0] = _export_table(data, dict.fromkeys(exports) | (forwards or {}))
    return _pe(machine, tables, {".rdata": bytes(data) + bytes(64), **(sections or {})})


def _export_table(data, targets):
    names, start = sorted(targets), data.add(bytes(40))
    count = len(names)
    addresses = [data.text(targets[it]) if targets[it] else _PAGE for it in names]
    lists = (
        data.add(struct.pack(f"<{count}I", *addresses)),
        data.add(struct.pack(f"<{count}I", *map(data.text, names))),
        data.add(struct.pack(f"<{count}H", *range(count))),
    )
    struct.pack_into("<12x7I", data, start - _PAGE, data.text("a.dll"), 1, count, count, *lists)
    return start, _PAGE + len(data) - start


def _pe(machine, tables, sections):
    rows, body = b"", b""
    for name, data in sections.items():
        place, raw = _PAGE + len(body), _padded(data, _PAGE)
        rows += struct.pack(
            "<8s4I12xI", name.encode(), len(data), place, len(raw), place, 0xE0000040
        )
        body += raw
    header = b"MZ" + bytes(58) + struct.pack("<I", 64)
    header += struct.pack("<4sHH12xHH", b"PE", machine, len(sections), 240, 0x2022)
    header += struct.pack("<H22xQIIH6xH6x", 0x20B, 0x180000000, _PAGE, 0x200, 6, 6)
    header += struct.pack("<II4xHH4Q4xI", _PAGE + len(body), _PAGE, 2, 0x160, *[_PAGE] * 4, 16)
    header += b"".join(struct.pack("<II", *tables.get(n, (0, 0))) for n in range(16))
    return _padded(header + rows, _PAGE) + body


def dylib(imports=None, exports=(), *, name="", rpaths=(), weak=(), reexports=(), **options):
    """`imports` has the names for each install name, or for FLAT. Without `name` it is a bundle.

    `weak` are libraries or symbols. The options are `cpu`, `macos`, `signed` and `text`.
    """
    imports = {TORCH_CPU: [EVERYWHERE]} if imports is None else imports
    libraries = [*(it for it in imports if isinstance(it, str)), *reexports]
    binds, trie = _binds(imports, libraries, weak), _trie(exports)
    linkedit, start = binds + trie + bytes(8), 8 * _PAGE
    end = start + len(_padded(linkedit, 16))
    signature_size = len(_signature(bytes(end))) if options.get("signed", True) else 0
    commands = [
        _segment("__TEXT", 0, start // 2, ("__cstring", 2 * _PAGE)),
        _segment("__DATA", start // 2, start // 2, ("__data", start // 2)),
        _segment("__LINKEDIT", start, end - start + signature_size),
        struct.pack(
            "<II8xII16xII", 0x80000022, 48, start, len(binds), start + len(binds), len(trie)
        ),
        struct.pack("<6I", 2, 24, start, 0, start + len(linkedit) - 8, 8),
        struct.pack("<6I", 0x32, 24, 1, *[options.get("macos", 11) << 16] * 2, 0),
        *([_naming(0xD, name)] if name else []),
        *(
            _naming(0x8000001F if it in reexports else 0x80000018 if it in weak else 0xC, it)
            for it in libraries
        ),
        *(_naming(0x8000001C, it, 12) for it in rpaths),
        *([struct.pack("<4I", 0x1D, 16, end, signature_size)] if signature_size else []),
    ]
    cpu, joined = options.get("cpu", ARM64), b"".join(commands)
    fields = cpu, 3 * (cpu == X86_64), 6 if name else 8, len(commands), len(joined), 0x84
    text = _padded(struct.pack("<7I4x", 0xFEEDFACF, *fields) + joined, 2 * _PAGE)
    data = _padded(text + options.get("text", b""), start) + _padded(linkedit, 16)
    return data + (_signature(data) if signature_size else b"")


def fat(*parts):
    header, body = struct.pack(">II", 0xCAFEBABE, len(parts)), b""
    for part in parts:
        cpu = struct.unpack_from("<4xII", part)
        header += struct.pack(">5I", *cpu, 4 * _PAGE + len(body), len(part), 14)
        body += _padded(part, 4 * _PAGE)
    return _padded(header, 4 * _PAGE) + body


def _segment(name, offset, size, *sections):
    rows = b"".join(
        struct.pack("<16s16sQQI28x", own.encode(), name.encode(), at, _PAGE, at)
        for own, at in sections
    )
    places = offset, -(-size // (4 * _PAGE)) * 4 * _PAGE, offset, size
    head = struct.pack("<II16s4Q", 0x19, 72 + len(rows), name.encode(), *places)
    return head + struct.pack("<3I4x", 3, 3, len(sections)) + rows


def _naming(command, text, fixed=24):
    size = len(_padded(bytes(fixed) + text.encode() + b"\0", 8))
    return (struct.pack("<3I", command, size, fixed).ljust(fixed, b"\0") + text.encode()).ljust(
        size, b"\0"
    )


def _binds(imports, libraries, weak):
    program = b"\x51\x71\x00"  # pointers, from the start of __DATA
    for library, names in imports.items():
        program += bytes(
            [0x30 | library & 15]
            if isinstance(library, int)
            else [0x20, libraries.index(library) + 1]
        )
        for name in names:
            program += b"%c_%b\0\x90" % (0x40 | (name in weak or library in weak), name.encode())
    return _padded(program + b"\0", 8)


def _trie(names):
    """One edge for each name, so none may begin with another."""
    edges = [b"_%b\0" % name.encode() for name in names]
    first = 2 + sum(len(edge) + 2 for edge in edges)
    offsets = (first + 4 * number for number in range(len(edges)))
    root = b"".join(
        edge + bytes([0x80 | at & 127, at >> 7]) for edge, at in zip(edges, offsets, strict=True)
    )
    return _padded(bytes([0, len(edges)]) + root + b"\x02\x00\x10\x00" * len(edges), 8)


def _signature(data):
    pages = [hashlib.sha256(data[at : at + _PAGE]).digest() for at in range(0, len(data), _PAGE)]
    size = 48 + 32 * len(pages)
    fields = 0xFADE0C02, size, 0x20001, 2, 48, 44, 0, len(pages), len(data), 32, 2, 0, 12
    directory = struct.pack(">9I4B4x4s", *fields, b"a") + b"".join(pages)
    return struct.pack(">5I", 0xFADE0CC0, 20 + size, 1, 0, 20) + directory


def wheel_for(platform, folder, binary=None, files=None, *, python="py3-none", **options):
    """As `binaries.wheel`. The binary is `demo/_C.pyd` or `demo/_C.so`."""
    name, default = ("demo/_C.pyd", dll) if platform.startswith("win") else ("demo/_C.so", dylib)
    members = {"demo/__init__.py": "", name: binary or default()} | (files or {})
    members = {member: data for member, data in members.items() if data is not None}
    version, requires = options.get("version", "1.0"), options.get("requires", ["torch==2.10.0"])
    return make_wheel(
        folder, "demo", version, members, requires=requires, tag=f"{python}-{platform}"
    )


def torch_for(platform, folder, release, variant, libraries, label=""):
    """A stub of torch's wheel. `libraries` go into torch/lib."""
    cuda = f"{variant[2:-1]}.{variant[-1]}" if variant.startswith("cu") else None
    files = {"torch/version.py": f"__version__ = '{release}+{variant}'\ncuda = {cuda!r}\n"}
    files |= {f"torch/lib/{name}": data for name, data in libraries.items()}
    return make_wheel(folder, "torch", release + label, files, tag=f"py3-none-{platform}")
