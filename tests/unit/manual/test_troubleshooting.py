"""The headings of the troubleshooting page are the product's messages, with … for what varies."""

import ast
import functools
import re

from support.projects import REPOSITORY
from torchwheel.findings.diagnosis import diagnoses

PAGE = (REPOSITORY / "docs/troubleshooting.md").read_text(encoding="utf-8")
OURS = PAGE.partition("\n## From torch, pip and the dynamic loader\n")[0]
HEADINGS = [it.replace("`", "") for it in re.findall(r"(?m)^### (.+)", OURS)]
CAUSES = {
    name: re.sub(r"\{[\w-]+\}", "…", it.cause).replace("`", "") for name, it in diagnoses().items()
}


@functools.cache
def strings_in(source):
    def text(node):
        if isinstance(node, ast.JoinedStr):
            return "".join(it.value if isinstance(it, ast.Constant) else "…" for it in node.values)
        return node.value if isinstance(node, ast.Constant) else None

    nodes = [*ast.walk(ast.parse(source))]
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    texts = (text(node) for node in nodes if node not in docstrings)
    return [it.replace("`", "") for it in texts if isinstance(it, str)]


def test_every_cause_that_is_recognised_has_an_entry():
    assert [name for name, it in CAUSES.items() if not it.startswith(tuple(HEADINGS))] == []


def test_every_message_that_is_said_to_be_ours_is_in_the_product():
    paths = (REPOSITORY / "python/torchwheel").rglob("*.py")
    sources = [path.read_text(encoding="utf-8") for path in paths]

    def is_said(heading):
        words = re.findall(r"\w+", heading)
        likely = (it for it in sources if all(word in it for word in words))  # parsing is slow
        return any(heading in text for source in likely for text in strings_in(source))

    others = [it for it in HEADINGS if not any(cause.startswith(it) for cause in CAUSES.values())]
    assert others
    assert [heading for heading in others if not is_said(heading)] == []
