"""The checks. Each is a pure function from an `AuditedWheel` to its findings."""

from collections.abc import Callable, Iterator

from torchwheel.audit.rules import (
    binaries,
    contents,
    gpus,
    layout,
    libraries,
    process,
    python,
    siblings,
    torch,
)
from torchwheel.audit.subject import AuditedWheel
from torchwheel.findings import Finding
from torchwheel.findings.rules import applies_on
from torchwheel.variants.platforms import System

Check = Callable[[AuditedWheel], Iterator[Finding]]

CHECKS: tuple[Check, ...] = (
    torch.missing_libraries,
    torch.missing_symbols,
    torch.needs_gpu_build,
    torch.missing_folder,
    torch.string_abi,
    torch.stable_floor,
    torch.requirement,
    torch.classic_range,
    torch.dropped_names,
    gpus.other_major,
    gpus.in_cpu_wheel,
    gpus.device_code,
    gpus.promised_archs,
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
    python.init_name,
    python.module_suffix,
    binaries.platform_tag,
    binaries.segments,
    binaries.signatures,
    layout.metadata,
    layout.installable,
    layout.record,
    layout.paths,
    contents.package_and_binary,
    contents.lfs_pointers,
    contents.stray_packages,
    python.syntax,  # last, as it waits for another process
)

# Those that judge a bundle as a whole, and not each of its builds.
OF_THE_WHOLE = (torch.requirement, layout.metadata, layout.installable, layout.record, layout.paths)

# Those that can refuse a build of torch on which the wheel links.
BEYOND_LINKING = (torch.dropped_names, process.vendored, process.pybind11)

# Those for the rules that `rules.toml` limits to some systems, each with one of its rules.
LIMITED: dict[Check, str] = {
    torch.string_abi: "string-abi",
    libraries.borrowed: "borrowed-libstdcxx",
    libraries.builder_rpath: "builder-rpath",
    siblings.displaceable: "displaceable-sibling",
    siblings.soversion_copies: "soversion-copies",
    process.second_libstdcxx: "second-libstdcxx",
    process.fast_math: "fast-math",
    process.static_tls: "static-tls",
    binaries.segments: "misaligned-segment",
    binaries.signatures: "code-signature",
}


def checks_on(system: System) -> list[Check]:
    return [it for it in CHECKS if it not in LIMITED or applies_on(LIMITED[it], system)]
