"""The project that `init` makes in an empty folder.

`template/` is that project, under the name `my-ops`. It lacks only the two files of `helpers/`.
"""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path

from torchwheel import helpers
from torchwheel.errors import UsageError
from torchwheel.init.files import NewFile
from torchwheel.init.guesses.torch_choice import DEFAULT_RELEASE
from torchwheel.init.starter.naming import name_from, plainly
from torchwheel.plan.config.reader import FILE_NAME
from torchwheel.plan.project import as_module, read_project

TEMPLATE = Path(__file__).with_name("template")
_HELPERS = Path(helpers.__file__).parent
# In the order of writing. A folder with the first and without the last is an interrupted start.
FILES = (
    "pyproject.toml",
    "CMakeLists.txt",
    "cmake/TorchWheel.cmake",
    "csrc/ops.cpp",
    "csrc/swiglu.h",
    "csrc/swiglu_cpu.cpp",
    "csrc/swiglu_cuda.cu",
    "src/my_ops/__init__.py",
    "src/my_ops/_loader.py",
    "src/my_ops/_swiglu.py",
    "tests/smoke.py",
    "tests/test_swiglu.py",
    "README.md",
    ".clang-format",
    ".gitignore",
    "noxfile.py",
    FILE_NAME,
)
_IN_AN_EMPTY_FOLDER = re.compile(r"(?is)\..*|(readme|licen[cs]e|copying)([-.].*)?|venv")


def starter_files(root: Path, asked: str | None) -> list[NewFile]:
    """A new project's files, or none if `root` has other things. `asked` is the `--name` option."""
    if all(_IN_AN_EMPTY_FOLDER.fullmatch(path.name) for path in root.iterdir()):
        return list(_files(root, name_from(root.name if asked is None else asked)))
    name = _declared_name(root)
    if asked is not None and plainly(asked) != name:
        raise UsageError(
            f"--name is for a new project, and {root} is not empty",
            fix="leave it out, or run this in an empty folder",
        )
    if name and not (root / FILE_NAME).exists():
        files = list(_files(root, name))
        if files[0].is_in_place:
            return files
    return []


def _declared_name(root: Path) -> str | None:
    with contextlib.suppress(ValueError):  # absent or not valid, and so not ours
        return read_project(root, root / "pyproject.toml").name
    return None


def _files(root: Path, name: str) -> Iterator[NewFile]:
    words = {"my-ops": name, "my_ops": as_module(name), "2.13.0": str(DEFAULT_RELEASE)}

    def fill(text: str) -> str:
        return re.sub("|".join(map(re.escape, words)), lambda word: words[word[0]], text)

    for place in FILES:
        path, source = root / fill(place), TEMPLATE / place
        if source.is_file():
            content = fill(source.read_text(encoding="utf-8")).encode()
        else:
            content = (_HELPERS / source.name).read_bytes()
        advice = _lines_to_add(path, content) if place == ".gitignore" else ""
        yield NewFile(path, content, if_different=advice)


def _lines_to_add(path: Path, wanted: bytes) -> str:
    present = path.read_bytes().splitlines() if path.is_file() else []
    missing = [line.decode() for line in wanted.splitlines() if line not in present]
    return f"see that it ignores {' '.join(missing)}" if missing else ""
