"""Write which of CPython's symbols only some of its releases export. Run after export_tables.py."""

import json

from torchwheel.audit.linking.symbols import PYTHON
from torchwheel.audit.python import interpreters
from torchwheel.indexes.settings import IndexSettings
from torchwheel.install import Uv
from torchwheel.system import Runner
from torchwheel.toolchain.pythons import install
from torchwheel.variants import host
from torchwheel.wheel.elf import read_elf


def exports_of(python: str) -> set[str]:
    """conda-forge links libpython into the program, which so exports all of it."""
    with install(python, host(), Uv(Runner(), IndexSettings.from_environment())).open("rb") as file:
        return set(filter(PYTHON.match, read_elf(file).exports))


def main() -> None:
    exports = {python: exports_of(python) for python in interpreters.with_torch()}
    groups: dict[str, list[str]] = {}
    for name in sorted(set().union(*exports.values())):
        if len(having := [python for python in exports if name in exports[python]]) < len(exports):
            groups.setdefault(" ".join(having), []).append(name)
    table = {"pythons": [*exports], "only": {key: " ".join(it) for key, it in groups.items()}}
    interpreters.EXPORTS.write_text(
        json.dumps(table, indent=1, sort_keys=True) + "\n", encoding="utf-8"
    )


if __name__ == "__main__":
    main()
