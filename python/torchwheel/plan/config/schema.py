"""The JSON schema that editors check a configuration with.

Editors take a URL or a path, and the installed package's path differs from one machine to the
next. So a project points at a copy in its own workspace, which is kept current.
"""

from pathlib import Path

from torchwheel.system import storage

SCHEMA = Path(__file__).with_name("schema.json")  # `nox -s reference` writes it
_COPY = ".torchwheel/schema.json"
_DIRECTIVE = f"#:schema ./{_COPY}"
# How a configuration begins. Editors look for the directive at the top of the file.
HEADER = (
    f"{_DIRECTIVE}\n\n"
    "# That line is for editors. In a fresh clone, `torchwheel init` or a build writes the file.\n"
)


def provide_schema(configuration: Path) -> None:
    """Write the copy, if that file points to it."""
    if _DIRECTIVE.encode() not in configuration.read_bytes():
        return
    copy, text = configuration.parent / _COPY, SCHEMA.read_text(encoding="utf-8")
    if storage.read_stamp(copy) != text:
        storage.Workspace(configuration.parent).create()
        storage.write_atomically(copy, text)
