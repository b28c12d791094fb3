"""The texts under a class's attributes, which Python itself does not keep."""

import ast
import enum
import inspect
import itertools
from typing import TypeVar

_Member = TypeVar("_Member", bound=enum.Enum)


def docstrings_in(owner: type) -> dict[str, str]:
    found = {}
    (definition,) = ast.parse(inspect.getsource(owner)).body
    assert isinstance(definition, ast.ClassDef)
    for pair in itertools.pairwise(definition.body):
        match pair:
            case (
                ast.AnnAssign(target=ast.Name(name)) | ast.Assign(targets=[ast.Name(name)]),
                ast.Expr(ast.Constant(str(text))),
            ):
                found[name] = text.replace("\n    ", "\n").strip()
    return found


def members_of(kind: type[_Member]) -> dict[_Member, str]:
    texts = docstrings_in(kind)
    return {member: texts[member.name] for member in kind}
