"""The switches that a project declares to CMake, meson or hatchling, around what it compiles."""

import re
from collections.abc import Iterator
from pathlib import Path

from torchwheel.build.stages.compile.left_out.switch import Switch
from torchwheel.plan.project import Project
from torchwheel.system import storage, value_at

_CMAKE_BUILDS = re.compile(r"add_(library|subdirectory|module)|install\s*\(|return\s*\(")
_MESON_BUILDS = re.compile(r"_module\s*\(|library\s*\(|subdir")
_MESON_OFF = re.compile(r"option\s*\(\s*'([\w-]+)'[^)]*\bvalue\s*:\s*(false|'disabled')")


def switches(staged: Path, project: Project) -> Iterator[Switch]:
    traits = project.traits
    if "cmake" in traits:
        yield from _of_cmake(staged, takes_defines=project.uses_scikit_build_core)
    if "meson" in traits:
        yield from _of_meson(staged)
    for target in ((), ("targets", "wheel")):
        hooks = value_at(project.tool, "hatch", "build", *target, "hooks")
        for name, hook in hooks.items() if isinstance(hooks, dict) else ():
            if hook.get("enable-by-default") is False:
                yield Switch("pyproject.toml", f"HATCH_BUILD_HOOK_ENABLE_{name.upper()}", "1")


def _of_cmake(staged: Path, *, takes_defines: bool) -> Iterator[Switch]:
    file = "CMakeLists.txt"
    text = _code(staged / file)
    tests = _guards(text, _CMAKE_BUILDS)
    for name, value in re.findall(r'\$?ENV\{(\w+)\}"?(?:\s+STREQUAL\s+"?(\w+))?', tests):
        yield Switch(file, name, value or "1")
    for name in re.findall(r'(?i)\boption\s*\(\s*(\w+)\s+"[^"]*"\s*(?:OFF|FALSE|NO|0)?\s*\)', text):
        if takes_defines and re.search(rf"\b{name}\b", tests):
            yield Switch(file, f"cmake.define.{name}", "ON", key="config-settings")


def _of_meson(staged: Path) -> Iterator[Switch]:
    tests = _guards(_code(staged / "meson.build"), _MESON_BUILDS)
    options = _code(staged / "meson.options") + _code(staged / "meson_options.txt")
    for name, off in _MESON_OFF.findall(options):
        if f"'{name}'" in tests:
            wanted = f"-D{name}={'true' if off == 'false' else 'enabled'}"
            yield Switch("meson.build", "setup-args", wanted, key="config-settings")


def _code(file: Path) -> str:
    return re.sub(r"(?m)^\s*#.*", "", storage.read_stamp(file) or "")


def _guards(text: str, builds: re.Pattern[str]) -> str:
    """The `if` lines that are open where something is built. Both languages close with `endif`."""
    found: list[str] = []
    open_ones: list[str] = []
    for line in text.splitlines():
        if re.match(r"(?i)\s*if\b", line):
            open_ones.append(line)
        elif re.match(r"(?i)\s*endif\b", line):
            open_ones = open_ones[:-1]
        elif builds.search(line.lower()):
            found += open_ones
    return "\n".join(found)
