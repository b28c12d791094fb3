"""The checks. Each is a pure function from an `AuditedWheel` to its findings."""

from collections.abc import Callable, Iterator

from torchwheel.audit.rules import binaries, cuda, layout, libraries, torch
from torchwheel.audit.subject import AuditedWheel
from torchwheel.findings import Finding

CHECKS: tuple[Callable[[AuditedWheel], Iterator[Finding]], ...] = (
    torch.missing_libraries,
    torch.missing_symbols,
    torch.missing_folder,
    torch.string_abi,
    torch.stable_floor,
    torch.requirement,
    torch.classic_range,
    cuda.other_major,
    cuda.in_cpu_wheel,
    cuda.device_code,
    cuda.promised_archs,
    libraries.missing,
    libraries.driver,
    libraries.undefined,
    libraries.borrowed,
    libraries.vendored,
    libraries.builder_rpath,
    libraries.sibling_rpath,
    binaries.platform_tag,
    binaries.python_tag,
    binaries.segments,
    layout.metadata,
    layout.record,
    layout.paths,
    layout.package_and_binary,
)
