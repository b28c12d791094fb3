"""Poetry's older kind of build script, which only defines `build(setup_kwargs)`.

A generated setup.py used to call that. Since poetry-core 1.5 there is none unless the pyproject
asks for it, so such a script runs without effect, and the wheel has no library.
"""

import re
from collections.abc import Iterator

from torchwheel.plan.project import Project
from torchwheel.system import Log, storage, value_at
from torchwheel.system.tomledit import Edit

_KEY = "generate-setup-file"
_DEFINES = re.compile(r"(?m)^def build\(\s*\w")
_CALLS = re.compile(r"(?m)^[^#\n]*(?<!def )(?<![\w.])build\(")


def edits(project: Project, log: Log) -> Iterator[Edit]:
    declared = value_at(project.tool, "poetry", "build")
    table = declared if isinstance(declared, dict) else {"script": declared}
    if "poetry" not in project.traits or not table.get("script") or _KEY in table:
        return
    text = storage.read_stamp(project.folder / table["script"]) or ""
    if _DEFINES.search(text) and not _CALLS.search(text):
        log.note(f"nothing would call build() in {table['script']}, so Poetry got {_KEY} = true")
        yield ("tool", "poetry", "build"), table | {_KEY: True}
