"""Tell which build of torch, or of a companion, some files are, without importing them."""

from pathlib import Path

from torchwheel.variants import CPU, TorchBuild
from torchwheel.wheel.archive import UnreadableError, open_archive


def build_in(site_packages: Path, package: str = "torch") -> TorchBuild | None:
    """None also for a companion that does not say, and so serves any variant."""
    file = site_packages / package / "version.py"
    text = file.read_text(encoding="utf-8", errors="replace") if file.is_file() else ""
    return TorchBuild.of_version_file(text, CPU if package == "torch" else None)


def build_of_wheel(wheel: Path) -> TorchBuild | None:
    try:
        with open_archive(wheel) as archive:
            return TorchBuild.of_version_file(archive.text("torch/version.py") or "")
    except UnreadableError:
        return None
