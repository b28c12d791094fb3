"""The entry points that a wheel declares."""

import configparser
import re
from dataclasses import dataclass

from torchwheel.errors import BuildError
from torchwheel.wheel.archive import open_archive
from torchwheel.wheel.built import Wheel

BACKENDS = "torch.backends"  # `import torch` calls each of these

_CALLED = {"console_scripts", "gui_scripts", BACKENDS}
_VALUE = re.compile(r"([\w.]+)\s*(?::\s*([\w.]+))?\s*(\[.*\])?")


@dataclass(frozen=True)
class EntryPoint:
    """`module` is empty if the value names none, which some groups allow."""

    group: str
    name: str
    value: str
    module: str = ""
    attribute: str = ""
    has_extras: bool = False

    @property
    def target(self) -> str:
        return f"{self.module}:{self.attribute}" if self.attribute else self.module

    @property
    def is_called(self) -> bool:
        return self.group in _CALLED

    def __str__(self) -> str:
        return f"the {self.group} entry point `{self.name} = {self.value}`"


class _Parser(configparser.RawConfigParser):
    def optionxform(self, optionstr: str) -> str:
        return optionstr


def entry_points_of(wheel: Wheel) -> list[EntryPoint]:
    parser = _Parser(delimiters="=", strict=False)
    with open_archive(wheel.path) as archive:
        text = archive.text(f"{archive.dist_info}/entry_points.txt")
    try:
        parser.read_string(text or "", "entry_points.txt")
    except configparser.Error as error:
        problem = f"the entry points of {wheel.path.name} cannot be read"
        raise BuildError(problem, evidence=str(error), fix="write each as name = value") from None
    points = []
    for group in parser.sections():
        for name, value in parser.items(group):
            parsed = _VALUE.fullmatch(value)
            module, attribute, extras = parsed.groups("") if parsed else ("", "", "")
            points.append(EntryPoint(group, name, value, module, attribute, bool(extras)))
    return points
