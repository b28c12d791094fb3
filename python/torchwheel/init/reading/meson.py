"""The calls in a project's meson files. A call that is indented is taken for conditional."""

import re
from collections.abc import Iterator

from torchwheel.init.evidence import Found, Reach
from torchwheel.init.reading.tree import Tree, place_in

_OPTION_FILES = ("meson.options", "meson_options.txt")


def calls(tree: Tree, function: str) -> Iterator[Found[str]]:
    """The text of each call's arguments, up to the first closing parenthesis."""
    for name in (*tree.own("meson.build"), *_OPTION_FILES):
        text = re.sub(r"('[^'\n]*')|#.*", r"\1", tree.text(name))
        pattern = rf"\b{function}\s*\(((?:'[^'\n]*'|[^')]){{0,500}})"
        for call in re.finditer(pattern, text):
            is_plain = "/" not in name and not text[text.rfind("\n", 0, call.start()) + 1].isspace()
            reach = Reach.ALWAYS if is_plain else Reach.MAYBE
            yield Found(call[1], place_in(name, text, call.start()), reach)


def strings(arguments: str) -> list[str]:
    return re.findall(r"'([^'\n]*)'", arguments)


def keyword(arguments: str, name: str) -> str:
    found = re.search(rf"\b{name}\s*:\s*'?([^',\s]*)", arguments)
    return found[1] if found else ""
