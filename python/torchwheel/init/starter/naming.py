"""Name a new project.

The one name serves as the distribution's, the package's and the operators' namespace. It holds only
ASCII letters, digits and hyphens, so it needs no quoting in any of the project's files.
"""

import keyword
import re
import sys
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from torchwheel.errors import UsageError
from torchwheel.plan.project import as_module
from torchwheel.system import read_toml
from torchwheel.variants import Variant

LONGEST = 40  # with more, the template's lines would need breaking


def name_from(text: str) -> str:
    """The distribution's name. Raises UsageError if a project of that name would not work."""
    name = plainly(text)
    if not (objection := next(_objections(name), None)):
        return name
    others = (name.rpartition("-")[0], f"{name}-ops", f"my-{name}", "my-ops")
    usable = next(other for other in others if not any(_objections(other)))
    raise UsageError(
        f"{text!r} cannot be the name of a project",
        cause=objection,
        fix=f"choose another, as in: torchwheel init --name {usable}",
    )


def plainly(text: str) -> str:
    """`My Ops` and `my_ops` give `my-ops`. Accents are dropped, and other scripts stay."""
    letters = unicodedata.normalize("NFKD", text).casefold()
    bare = "".join(letter for letter in letters if not unicodedata.combining(letter))
    return "-".join(re.findall(r"[^\W_]+", bare))


def _objections(name: str) -> Iterator[str]:
    module = as_module(name)
    if not re.fullmatch(r"[a-z][a-z0-9]*(-[a-z0-9]+)*", name):
        yield "a package's name begins with a letter, and has only ASCII letters and digits"
    if len(name) > LONGEST:
        yield f"it has more than {LONGEST} characters"
    if Variant.of_wheel(name, ""):
        yield "its ending names a variant of torch, and torchwheel adds that to each wheel"
    if keyword.iskeyword(module):
        yield f"{module} is a keyword of Python"
    if module in sys.stdlib_module_names:
        yield f"{module} is a module of Python's standard library"
    for group in read_toml(Path(__file__).with_name("taken.toml"))["taken"]:
        if module in group["names"]:
            yield f"{module} is {group['by']}"
