"""Where the tests are. They stay commented out: a suite can be slow, or need a GPU or data."""

import re
import shlex
from collections import Counter
from collections.abc import Iterator

from torchwheel.init.evidence import Setting
from torchwheel.init.reading.build import texts_in
from torchwheel.init.reading.declared import Declared, name_of
from torchwheel.init.reading.tree import lies_in
from torchwheel.plan.project import as_module

_GROUPS = ("test", "tests", "testing")


def guess(declared: Declared) -> Iterator[Setting]:
    comments = [
        "Every wheel is installed and imported. `smoke` can name a script that calls each",
        "operator, and these run your tests against it.",
    ]
    folder, evidence = _folder(declared)
    comments.append(evidence)
    group = next((name for name in _GROUPS if declared.optional.get(name)), None)
    listed = declared.optional[group] if group else []
    # The target's torch is installed already, and so is the project.
    installed = {"torch", as_module(declared.project.name or "")}
    listed = [found for found in listed if as_module(name_of(found)) not in installed]
    requirements = [str(found.value) for found in listed]
    if listed:
        comments.append(f"{listed[0].place} lists what they need.")
    if "pytest" not in map(name_of, listed):
        requirements.insert(0, "pytest")
    yield Setting(tuple(comments), "test-requires", requirements, is_live=False)
    path = shlex.quote(f"PROJECT/{folder}".rstrip("/")).replace("PROJECT", "{project}", 1)
    yield Setting((), "test-command", f"pytest {path}", is_live=False)


def _folder(declared: Declared) -> tuple[str, str]:
    tree, pytest = declared.tree, declared.build.tool("pytest")
    files = [name for name in tree.files if _is_test(name) and not lies_in("vendored", name)]
    # A folder with a licence of its own is somebody else's.
    others = tuple(name.rpartition("LICENSE")[0] for name in tree.files if "/LICENSE" in name)
    files = [name for name in files if not name.startswith(others)]
    settings = pytest.get("ini_options", pytest) if isinstance(pytest, dict) else {}
    for path in texts_in(settings.get("testpaths") if isinstance(settings, dict) else None):
        if any(name.startswith(f"{path.rstrip('/')}/") for name in files):
            place = tree.place_of(declared.build.pyproject_name, "testpaths")
            return path, f"{place} says where the tests are."
    folders = Counter(
        found[0] for name in files if (found := re.match(r"(.*?/)??(tests?|testing)/", name))
    )
    if folders:
        best = min(folders, key=lambda folder: (folder.count("/"), -folders[folder]))
        example = next(name for name in files if name.startswith(best))
        return best, f"The tests are in {best}, such as {example}."
    at_the_top = [name for name in files if "/" not in name]
    if at_the_top:
        return at_the_top[0], f"{at_the_top[0]} is named like a test."
    return "tests", "No tests were found, so the folder below is only an example."


def _is_test(name: str) -> bool:
    return bool(re.fullmatch(r"test.*\.py|.*_test\.py", name.rpartition("/")[2]))
