"""Every configuration key, declared once: its name, default, parser and where it may stand."""

import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from packaging.version import Version

from torchwheel.plan.config import values
from torchwheel.plan.config.sources import DeclaredSource, parse_sources
from torchwheel.variants import RUNNING_PYTHON, GpuArch, Platform, TorchBuild, Variant
from torchwheel.variants.releases import variant_on_pypi

FORMAT = 1


def _key(parse: Callable[..., object], default: object = None, **traits: bool) -> Any:  # noqa: ANN401
    """Declare a key. Traits: `path` (also given the folder), `target_only` (not inherited)."""
    return field(default_factory=lambda: default, metadata={"parse": parse, **traits})


@dataclass(frozen=True)
class Target:
    """One `[targets.X]` table, laid over the top-level build keys."""

    name: str
    variant: Variant = _key(values.variant, target_only=True)
    torch: tuple[Version, ...] = _key(values.torch_releases, ())
    bundle: bool = _key(values.boolean, default=False)
    variants: Mapping[str, Variant] = _key(values.variants_by_release, {}, target_only=True)
    python: tuple[str, ...] = _key(values.pythons, (RUNNING_PYTHON,))
    platforms: tuple[str, ...] = _key(values.platforms, ())
    exclude: tuple[str, ...] = _key(values.strings, ())
    source: Path = _key(values.folder, path=True)
    pyproject: Path | None = _key(values.file, path=True)
    suffix: str | None = _key(values.suffix, target_only=True)
    stable_abi: Version | None = _key(values.stable_abi)
    toolchain: str = _key(values.one_of("managed", "host"), "managed")
    compiler_cache: str | None = _key(values.one_of("ccache", "sccache", "none"))
    manylinux: str | None = _key(values.manylinux)  # as a glibc: "2.34"
    march_native: str | None = _key(values.one_of("x86-64", "x86-64-v2", "x86-64-v3", "x86-64-v4"))
    libraries: tuple[str, ...] = _key(values.conda_specs, ())
    sources: tuple[DeclaredSource, ...] = _key(parse_sources, ())
    include: tuple[str, ...] = _key(values.relative_patterns, ())
    before_build: tuple[str, ...] = _key(values.command, ())
    debug_symbols: bool = _key(values.boolean, default=False)
    torch_index: str | None = _key(values.torch_index)
    extra_indexes: tuple[str, ...] = _key(values.addresses, ())
    archs: tuple[GpuArch, ...] = _key(values.archs, ())
    env: Mapping[str, str] = _key(values.environment, {})
    config_settings: Mapping[str, str | list[str]] = _key(values.config_settings, {})
    build_requires: tuple[str, ...] = _key(values.requirements_besides_torch, ())
    add_dependencies: tuple[str, ...] = _key(values.requirements_besides_torch, ())
    companions: tuple[str, ...] = _key(values.requirements_besides_torch, ())
    overrides: tuple[str, ...] = _key(values.requirements_besides_torch, ())
    no_vendor: tuple[str, ...] = _key(values.strings, ())
    waive: tuple[str, ...] = _key(values.waivers, ())
    skip_imports: tuple[str, ...] = _key(values.strings, ())
    import_torch_first: bool = _key(values.boolean, default=False)
    smoke: Path | None = _key(values.file, path=True)
    test_requires: tuple[str, ...] = _key(values.requirements, ())
    test_command: tuple[str, ...] = _key(values.command, ())
    timeout: int | None = _key(values.duration)
    require_checks: tuple[str, ...] = _key(values.check_ids, ())
    parent: Path | None = _key(values.folder, path=True)
    destination: str = _key(values.one_of("pypi", "index"), "pypi")
    sdist: bool = _key(values.boolean, default=True)
    size_limit: int | None = _key(values.size)
    # If so, `variant` is that of the newest release. A cell's target has the cell's own.
    follows_pypi: bool = False

    @property
    def is_flavour(self) -> bool:
        return self.name != (values.PYPI.name if self.follows_pypi else self.variant.name)

    def build_of(self, release: Version, platform: Platform) -> TorchBuild:
        if not self.follows_pypi:
            return TorchBuild(release, self.variant)
        on_pypi = variant_on_pypi(release, platform)
        return TorchBuild(release, self.variants.get(str(release), on_pypi))

    @property
    def jobs(self) -> int | None:
        """The limit that `env` sets on compiles at a time."""
        return min((int(self.env[k]) for k in values.JOB_VARIABLES if k in self.env), default=None)

    @property
    def is_managed(self) -> bool:
        return self.toolchain == "managed"


@dataclass(frozen=True)
class Config:
    """A whole configuration. `prefix` is what precedes its keys in `file`."""

    file: Path
    prefix: str
    targets: tuple[Target, ...]
    format: int = _key(values.format_version(FORMAT), FORMAT)
    ignore_pins: tuple[str, ...] = _key(values.strings, ())

    @property
    def root(self) -> Path:
        return self.file.parent

    @property
    def variants(self) -> list[Variant]:
        return [target.variant for target in self.targets]


def keys_of(model: type[Target | Config]) -> dict[str, dataclasses.Field[Any]]:
    """The model's keys, by the name that they have in TOML."""
    return {f.name.replace("_", "-"): f for f in dataclasses.fields(model) if f.metadata}
