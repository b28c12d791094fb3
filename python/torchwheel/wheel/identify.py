"""Tell which build of torch, or of a companion, some files are, without importing them."""

import contextlib
import re
from pathlib import Path

from packaging.tags import Tag, parse_tag

from torchwheel.errors import UncheckedError
from torchwheel.variants import CPU, REFERENCE, Platform, TorchBuild
from torchwheel.variants.platforms import AUDITED, audited_for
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


def platform_in(site_packages: Path) -> Platform:
    """Of the torch that is installed there. Raises UncheckedError for an unknown one."""
    files = sorted(site_packages.glob("torch-*.dist-info/WHEEL"))
    texts = [file.read_text(encoding="utf-8", errors="replace") for file in files]
    # An install that lacks its .dist-info still has the platform in the name of this module.
    modules = " ".join(path.name for path in site_packages.glob("torch/_C.*"))
    return _platform("".join(texts[:1])) or next(
        (it for it in AUDITED if it.module_suffix in modules), REFERENCE
    )


def platform_of_wheel(wheel: Path) -> Platform:
    """By its contents, as the file may have been renamed."""
    with open_archive(wheel) as archive:
        return _platform(archive.info_file("WHEEL").decode(errors="replace")) or REFERENCE


def _platform(wheel_file: str) -> Platform | None:
    tags: set[Tag] = set()
    for text in re.findall(r"(?im)^tag: *(\S+)", wheel_file):
        with contextlib.suppress(ValueError):
            tags |= {tag for tag in parse_tag(text, limit=100) if tag.platform != "any"}
    if tags and not audited_for(tags):
        named = min(tag.platform for tag in tags)
        raise UncheckedError(f"that torch is for {named}, which the audit does not know")
    return next(iter(audited_for(tags)), None)
