"""The checks. Each is a pure function from an `AuditedWheel` to its findings."""

from collections.abc import Callable, Iterator

from torchwheel.audit.rules import (
    binaries,
    contents,
    cuda,
    layout,
    libraries,
    process,
    python,
    siblings,
    torch,
)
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
    libraries.unserved,
    libraries.builder_rpath,
    siblings.sibling_rpath,
    siblings.displaceable,
    siblings.soversion_copies,
    process.vendored,
    process.second_libstdcxx,
    process.pybind11,
    process.fast_math,
    process.static_tls,
    python.python_tag,
    python.tied_to_one_python,
    python.abi3_floor,
    python.syntax,
    python.init_name,
    binaries.platform_tag,
    binaries.segments,
    layout.metadata,
    layout.record,
    layout.paths,
    contents.package_and_binary,
    contents.lfs_pointers,
    contents.stray_packages,
)
