"""Tags that follow from what a wheel holds, and not from its backend or its builder."""

import re
import shutil
from pathlib import Path

from packaging.tags import Tag
from packaging.utils import parse_wheel_filename

from torchwheel.audit.linking import symbols
from torchwheel.plan import Cell
from torchwheel.wheel.built import Wheel


def local_tags(built: Wheel, cell: Cell) -> set[Tag]:
    """For this machine alone. Auditwheel replaces such a tag, and would only add to any other."""
    platform, written = f"linux_{cell.platform.machine}", parse_wheel_filename(built.path.name)[3]
    if any((tag.abi, tag.platform) != ("none", "any") for tag in written):
        return {Tag(tag.interpreter, tag.abi, platform) for tag in written}
    # The backend took it for pure Python, so its word on the Python is no better.
    modules = [
        path.name
        for path, elf in built.elves(built.libraries).items()
        if any(map(symbols.PYTHON.match, [*elf.imports, *elf.exports]))
    ]
    if not modules:
        return {Tag("py3", "none", platform)}
    abi = cell.python_tag
    is_stable = all(name.endswith(".abi3.so") for name in modules)
    return {Tag(abi.removesuffix("t"), "abi3" if is_stable else abi, platform)}


def retag(tree: Path, tags: set[Tag]) -> None:
    """Make an unpacked wheel one for a platform."""
    (file,) = tree.glob("*.dist-info/WHEEL")
    kept = [
        line
        for line in file.read_text(encoding="utf-8").splitlines()
        if line and not re.match(r"(?i)(tag|root-is-purelib):", line)
    ]
    lines = [*kept, "Root-Is-Purelib: false", *(f"Tag: {tag}" for tag in sorted(map(str, tags)))]
    file.write_text("\n".join(lines) + "\n", encoding="utf-8")
    for pure in tree.glob("*.data/purelib"):  # auditwheel refuses a library there
        shutil.copytree(pure, tree, dirs_exist_ok=True)
        shutil.rmtree(pure)
