"""A limit on Python that only the backend can tell, such as a setup.py's `python_requires`."""

import re
from pathlib import Path

from packaging.metadata import RawMetadata, parse_email

from torchwheel.errors import BuildError
from torchwheel.plan import Cell
from torchwheel.plan.project import admits_python
from torchwheel.system import storage

_WRITES_METADATA = re.compile(r"(?m)^writing (.+\.egg-info/PKG-INFO)$")


def foretold_metadata(output: str, staged: Path) -> RawMetadata:
    """Setuptools writes it when it is asked for its requirements, so it costs no further run."""
    named = _WRITES_METADATA.findall(output)
    return parse_email(storage.read_stamp(staged / named[-1]) or "")[0] if named else {}


def refuse_excluded_python(metadata: RawMetadata, cell: Cell) -> None:
    required = metadata.get("requires_python", "")
    if admits_python(required, cell.python):
        return
    known = (f"3.{minor}" for minor in range(9, 30))
    admitted = next((it for it in known if admits_python(required, it)), None)
    choose = f'write python = ["{admitted}"] in the configuration, or ' if admitted else ""
    raise BuildError(
        f"{metadata.get('name')} requires Python {required}, and this cell has {cell.python}",
        cause="no installer would take the wheel",
        fix=f"{choose}widen the project's requirement",
    )
