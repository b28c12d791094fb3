"""Whether the wheel's modules can be imported on the Pythons that it admits."""

import functools
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from torchwheel.audit.linking import symbols
from torchwheel.audit.linking.gaps import GapKind
from torchwheel.audit.python import interpreters
from torchwheel.audit.python.package import module_of
from torchwheel.audit.python.uses import Place
from torchwheel.audit.subject import AuditedWheel
from torchwheel.findings import Finding
from torchwheel.findings.rules import finding, warning
from torchwheel.variants.platforms import System
from torchwheel.wheel.contents import Binary
from torchwheel.wording import counted

_ENTRIES = ("PyInit_", "PyModExport_")
_FOR_ONE_PYTHON = re.compile(r"\.cp(?:ython-)?3(\d+)([a-z]*)-[^.]+\.(so|pyd)$")
_PYTHON_DLL = re.compile(r"python(3\d+t?)\.dll")


def _tag(wheel: AuditedWheel) -> str:
    tag = min(wheel.contents.tags, key=str)
    return f"{tag.interpreter}-{tag.abi}"


def _is_wide(wheel: AuditedWheel) -> bool:
    tags = wheel.contents.tags
    return any(tag.abi.startswith("abi3") or tag.interpreter.startswith("py") for tag in tags)


def _for_every_python(wheel: AuditedWheel) -> list[Binary]:
    """The libraries that are to load on several Pythons."""
    libraries = wheel.contents.libraries if wheel.pythons and _is_wide(wheel) else []
    return [binary for binary in libraries if not _its_python(binary)]


def _its_python(binary: Binary) -> str:
    """Such as `cp312`, if the DLL that it needs or its own name ties it to one."""
    if dll := next(filter(None, map(_PYTHON_DLL.fullmatch, binary.native.needed)), None):
        return f"cp{dll[1]}"
    suffix = _FOR_ONE_PYTHON.search(binary.path.name)
    return f"cp3{suffix[1]}{suffix[2]}" if suffix else ""


def python_tag(wheel: AuditedWheel) -> Iterator[Finding]:
    """A wheel may have a copy of a module for each Python."""
    tagged = {tag.interpreter if tag.abi == "none" else tag.abi for tag in wheel.contents.tags}
    wanted = {f"cp{it.replace('.', '')}" for it in wheel.pythons} if _is_wide(wheel) else tagged
    copies: defaultdict[object, dict[Binary, str]] = defaultdict(dict)
    for binary in wheel.contents.libraries:
        python = _its_python(binary)
        place = binary.path.parent / binary.path.name.partition(".")[0]
        # Where only the DLL that it needs ties it to a Python, its path may hold the number.
        copies[str(place).replace(python[2:], "")][binary] = python
    for module in copies.values():
        if all(module.values()) and (unserved := wanted - {*module.values()}):
            for binary, python in module.items():
                message = f"is a module for {python} alone, but the wheel is tagged {_tag(wheel)}"
                details = [f"it has no copy for {', '.join(sorted(unserved))}"]
                yield finding("python-tag", binary.member, message, details)


def module_suffix(wheel: AuditedWheel) -> Iterator[Finding]:
    """A cross build that asks the wrong Python for the suffix gives a module such a name."""
    suffix, named = wheel.contents.platform.module_suffix, defaultdict(list)
    for binary in wheel.contents.libraries:
        is_seen = binary.path.name.endswith(suffix) or not _FOR_ONE_PYTHON.search(binary.path.name)
        named[module_of(binary.path)].append(None if is_seen else binary)
    for module, binaries in named.items():
        if module and all(binaries) and wheel.package.imports_of(module):
            message = (
                f"is not found by `import {module}`, which looks for a name that ends in {suffix}"
            )
            fix = "take the suffix from the Python of the wheel's platform: sysconfig's EXT_SUFFIX"
            yield from (
                replace(finding("init-name", it.member, message), fix=fix) for it in binaries if it
            )


def tied_to_one_python(wheel: AuditedWheel) -> Iterator[Finding]:
    uses_bindings = wheel.wants(GapKind.TORCH_PYTHON)
    for binary in _for_every_python(wheel) if len(wheel.pythons) > 1 else ():
        but = f"but the wheel is tagged {_tag(wheel)}"
        if wants := uses_bindings.get(binary.member):
            message = f"uses libtorch_python, which differs by Python, {but}"
            yield finding("python-tag", binary.member, message, map(symbols.demangle, wants))
        elif (pybind11 := binary.native.pybind11) and pybind11.checks_python:
            message = f"is a pybind11 module, which refuses all but one Python, {but}"
            is_imported = wheel.package.imports_of(module_of(binary.path))
            yield (finding if is_imported else warning)("python-tag", binary.member, message)


def abi3_floor(wheel: AuditedWheel) -> Iterator[Finding]:
    """Many a function is older than its place in the stable ABI, and then the library loads."""
    for binary in _for_every_python(wheel):
        used = sorted(filter(symbols.PYTHON.match, binary.native.imports))
        lacking = {name: _lacking(wheel, name) for name in used}
        if details := [
            f"{name}  (not in {', '.join(its)})" for name, its in lacking.items() if its
        ]:
            hurt = [it for it in wheel.pythons if any(it in its for its in lacking.values())]
            message = f"cannot load on Python {', '.join(hurt)}, which the tag {_tag(wheel)} allows"
            yield finding("abi3-floor", binary.member, message, details)
        elif used and (details := _outside_stable_abi(used, wheel.pythons[0])):
            message = (
                f"uses {counted(len(details), 'symbol')} outside the stable ABI of Python "
                f"{wheel.pythons[0]}, so it links but may misbehave on some Pythons"
            )
            yield warning("abi3-floor", binary.member, message, details)


def _lacking(wheel: AuditedWheel, symbol: str) -> list[str]:
    """Windows' python3.dll has nothing but the stable ABI of its Python."""
    if wheel.contents.platform.system is not System.WINDOWS:
        return interpreters.lacking(symbol, wheel.pythons)
    return [it for it in wheel.pythons if interpreters.minor(it) < _stable_since().get(symbol, 0)]


@functools.cache
def _stable_since() -> dict[str, int]:
    import abi3info  # slow to import

    listed = [*abi3info.FUNCTIONS.values(), *abi3info.DATAS.values()]
    return {entry.symbol.name: entry.added.minor for entry in listed}


def _outside_stable_abi(used: list[str], oldest: str) -> list[str]:
    since = _stable_since()
    return [
        f"{name}  ({f'stable since 3.{since[name]}' if name in since else 'not stable'})"
        for name in used
        if name not in since or since[name] > interpreters.minor(oldest)
    ]


def syntax(wheel: AuditedWheel) -> Iterator[Finding]:
    for new in wheel.new_syntax() or ():
        member, details = wheel.contents.member_at(new.path), [f"line {new.line}: {new.what}"]
        if new.python:
            oldest = wheel.pythons[0]
            message = f"has the syntax of Python {new.python}, but the wheel allows Python {oldest}"
            report = finding if wheel.package.is_offered(new.path) else warning
            yield report("requires-python", member, message, details)
        elif wheel.package.is_always_run(new.path):  # any other may be a template
            yield finding("requires-python", member, "has a syntax error on every Python", details)


def init_name(wheel: AuditedWheel) -> Iterator[Finding]:
    """A library that is only ever opened by its path needs no entry, or may call it anything."""
    for binary in wheel.contents.libraries:
        module = module_of(binary.path)
        stem = module.rpartition(".")[2]  # a compiled __init__ goes by its package's name
        is_hidden = binary.path.parent / stem / "__init__.py" in wheel.package.files
        if not module or is_hidden or any(it + stem in binary.native.exports for it in _ENTRIES):
            continue
        entries = sorted(name for name in binary.native.exports if name.startswith(_ENTRIES))
        imports = _imports_of(wheel, binary, stem)
        exported = f"{', '.join(entries[:3])} and " if entries else ""
        message = f"exports {exported}no PyInit_{stem}, so `import {module}` fails"
        if imports and all(it.is_guarded for it in imports) and _has_nothing_to_offer(binary):
            yield warning(
                "init-name", binary.member, f"{message}, though the package catches that error"
            )
        elif imports:
            yield finding("init-name", binary.member, message, [f"in {it.file}" for it in imports])
        elif entries and binary not in wheel.needed and not wheel.package.may_open(binary.path):
            yield finding("init-name", binary.member, message)


def _imports_of(wheel: AuditedWheel, binary: Binary, stem: str) -> list[Place]:
    """If its package binds that name itself, other files get the attribute and import nothing."""
    imports, init = (
        wheel.package.imports_of(module_of(binary.path)),
        binary.path.with_name("__init__.py"),
    )
    binds = rb"(?m)^\s*%b\s*(:.*)?=|\bas %b\b" % (stem.encode(), stem.encode())
    if imports and re.search(binds, wheel.package.files.get(init, b"")):
        return [place for place in imports if place.file == init]
    return imports


def _has_nothing_to_offer(binary: Binary) -> bool:
    """Such a library registers operators, which is done by the time that Python complains."""
    return set(filter(symbols.PYTHON.match, binary.native.imports)) <= {"PyModule_Create2"}
