"""Tell which build of torch, or of a companion, some files are, without importing them."""

import re
import zipfile
from collections.abc import Mapping
from pathlib import Path

from packaging.version import Version

from torchwheel.variants.names import TorchBuild, Variant

_CUDA_RUNTIMES = r"cuda-toolkit|nvidia-cuda-runtime(-cu\d+)?"


def build_in(site_packages: Path, package: str = "torch") -> TorchBuild | None:
    """The installed build. Its metadata cannot tell: PyPI strips the local version from that."""
    try:
        text = (site_packages / package / "version.py").read_text(encoding="utf-8")
    except FileNotFoundError:
        return None
    return _parse(text, package)


def build_of_wheel(wheel: Path) -> TorchBuild | None:
    try:
        with zipfile.ZipFile(wheel) as archive:
            return _parse(archive.read("torch/version.py").decode(), "torch")
    except (KeyError, zipfile.BadZipFile):
        return None


def variant_of_resolution(versions: Mapping[str, str]) -> Variant | None:
    """The variant that torch's requirements give away before torch is downloaded, if they do."""
    runtimes = [v for name, v in sorted(versions.items()) if re.fullmatch(_CUDA_RUNTIMES, name)]
    return Variant.for_cuda(runtimes[0]) if runtimes else None


def _parse(text: str, package: str) -> TorchBuild | None:
    values = dict(
        re.findall(r"""^(\w+)\s*(?::[^=\n]+)?=\s*['"]([^'"\n]+)['"]""", text, re.MULTILINE)
    )
    if "__version__" not in values:
        return None
    release, _, local = values["__version__"].partition("+")
    if cuda := values.get("cuda"):
        variant = Variant.for_cuda(cuda)
    elif hip := values.get("hip"):
        variant = Variant(local or f"rocm{hip}")
    elif Variant(local).is_supported or values.get("xpu"):
        variant = Variant(local or "xpu")
    elif package == "torch":
        variant = Variant("cpu")
    else:
        return None  # a companion that does not say serves any variant
    return TorchBuild(Version(release), variant)
