"""`import-torch-first`: a library finds torch's only if `import torch` has loaded them."""

from torchwheel.build.preamble import Addition, run_first
from torchwheel.wheel.built import Wheel

# A plain import would bind the name, and so hide a submodule of the package's that is called torch.
_CODE = '__import__("torch")\n'


def importing_torch(wheel: Wheel) -> list[Addition]:
    """For the packages that hold a library. One that lies outside them may be anyone's."""
    hosts = {run_first(library, wheel) for library in wheel.libraries}
    if not hosts <= wheel.sources.keys():
        hosts = {run_first(path, wheel) for path in wheel.sources}
    return [Addition(_CODE, sorted(hosts), "import torch first")] if hosts else []
