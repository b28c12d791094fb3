"""Every configuration key, declared once: its name, default, parser and where it may stand.

The text under a key is its entry in `docs/reference/keys.md` and in the schema for editors, which
`nox -s reference` writes. It ends in an example, and names the default if a value cannot show it.
"""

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
    """The variant of torch that a [flavour](../glossary.md#flavour) is built for: `cpu`, `cuNNN`,
    `rocmX.Y`, `xpu` or `pypi`.

    Default: the target's name

        [targets.cpu-amx]
        variant = "cpu"
    """

    torch: tuple[Version, ...] = _key(values.torch_releases, ())
    """The exact torch release to compile against, or a list of them. A nightly can stand beside a
    release. It is required, at the top level or in each target.

        torch = ["2.13.0", "2.14.1"]
    """

    bundle: bool = _key(values.boolean, default=False)
    """Puts the builds for all releases in `torch` into [one wheel](../how-to/bundle.md).

        bundle = true
    """

    variants: Mapping[str, Variant] = _key(values.variants_by_release, {}, target_only=True)
    """For [`[targets.pypi]`](../explanation/bundles.md#variants): the variant that PyPI has of a
    release which is too new for torchwheel to know.

        [targets.pypi]
        variants = { "2.17.0" = "cu134" }
    """

    python: tuple[str, ...] = _key(values.pythons, (RUNNING_PYTHON,))
    """The Pythons to build for, from 3.9 on. One that is missing is fetched. One that the project's
    `requires-python` or `python_requires` excludes is an error.

    Default: the Python that runs torchwheel

        python = ["3.11", "3.12", "3.14t"]
    """

    platforms: tuple[str, ...] = _key(values.platforms, ())
    """The [processors](../how-to/aarch64.md) to build for. With this key, each cell's id ends in
    its processor.

    Default: this machine's

        platforms = ["x86_64", "aarch64"]
    """

    exclude: tuple[str, ...] = _key(values.strings, ())
    """Patterns of [cells](../glossary.md#cell) that are not built.

        exclude = ["cu126-torch2.14*"]
    """

    source: Path = _key(values.folder, path=True)
    """The extension's folder.

    Default: the configuration's folder

        source = "kernels"
    """

    pyproject: Path | None = _key(values.file, path=True)
    """The pyproject to build with. A project may also have only a `setup.py`.

    Default: `pyproject_cpu.toml`, `pyproject_cuda.toml`, `pyproject_rocm.toml` or
    `pyproject_xpu.toml` in `source`, and then `pyproject.toml`

        pyproject = "packaging/pyproject.toml"
    """

    suffix: str | None = _key(values.suffix, target_only=True)
    """Ends [the distribution's name](../explanation/names.md). An empty one gives this target the
    plain name.

    Default: a hyphen and the target's name

        [targets.cu130]
        suffix = ""
    """

    stable_abi: Version | None = _key(values.stable_abi)
    """The oldest torch to support through [its stable ABI](../how-to/stable-abi.md), from 2.9 on.
    In a target, `false` undoes the top-level key.

    Default: the classic ABI

        stable-abi = "2.10"
    """

    toolchain: str = _key(values.OneOf("managed", "host"), "managed")
    """Whether torchwheel downloads [the compilers](../explanation/toolchain.md) or uses the
    machine's own. ROCm and XPU targets always use the machine's.

        toolchain = "host"
    """

    compiler_cache: str | None = _key(values.OneOf("ccache", "sccache", "none"))
    """[The compiler cache](../explanation/compiling.md#the-compiler-cache) of the managed
    toolchain. `TORCHWHEEL_COMPILER_CACHE` wins over it.

    Default: `"ccache"`

        compiler-cache = "sccache"
    """

    manylinux: str | None = _key(values.manylinux)  # as a glibc: "2.34"
    """[The oldest glibc](../explanation/toolchain.md#choosing-the-glibc) that the wheel is to work
    on.

    Default: `"2_28"`

        manylinux = "2_34"
    """

    march_native: str | None = _key(values.OneOf("x86-64", "x86-64-v2", "x86-64-v3", "x86-64-v4"))
    """What the project's `-march=native` [stands
    for](../explanation/checks.md#the-oldest-processor), with the managed toolchain.

    Default: the builder's processor

        march-native = "x86-64-v2"
    """

    libraries: tuple[str, ...] = _key(values.conda_specs, ())
    """conda-forge packages to [compile and link against](../how-to/system-library.md).

        libraries = ["libnuma", "suitesparse >=7"]
    """

    sources: tuple[DeclaredSource, ...] = _key(parse_sources, ())
    """[Third-party sources](../how-to/build-inputs.md#third-party-sources) that the build needs,
    each in a table with `git` and `rev`, with `url` and `sha256`, or with `path`.

        [sources.onednn]
        git = "https://example.org/onednn.git"
        rev = "v3.13"
    """

    include: tuple[str, ...] = _key(values.relative_patterns, ())
    """Patterns of files to copy for the build although git ignores them.

        include = ["src/ops/_generated.py"]
    """

    before_build: tuple[str, ...] = _key(values.command, ())
    """A command that [generates files](../how-to/build-inputs.md#generated-files). It runs in the
    build's copy of the sources, with the build's venv.

        before-build = "python tools/generate.py"
    """

    debug_symbols: bool = _key(values.boolean, default=False)
    """Keeps [debug symbols](../explanation/toolchain.md#debug-symbols), split off and outside
    `dist/`.

        debug-symbols = true
    """

    torch_index: str | None = _key(values.torch_index)
    """[Where torch comes from](../how-to/offline.md#where-torch-comes-from): a URL in which
    `{variant}` is filled in, or `"pypi"` to go straight to the default index.
    `TORCHWHEEL_TORCH_INDEX` wins over it.

    Default: PyTorch's index

        torch-index = "https://mirror.example.org/whl/{variant}"
    """

    extra_indexes: tuple[str, ...] = _key(values.addresses, ())
    """[Further package indexes](../how-to/build-inputs.md#packages-from-a-private-index). They are
    never asked for torch and its companions.

        extra-indexes = ["https://pypi.example.org/simple"]
    """

    archs: tuple[GpuArch, ...] = _key(values.archs, ())
    """The GPUs to compile for, spelt as in `TORCH_CUDA_ARCH_LIST`: `"9.0a"`, `"12.0+PTX"`,
    `"Ampere"`. For [ROCm and XPU](../how-to/rocm-xpu.md) they are such as `"gfx942"` and `"pvc"`.
    At the top level, each target takes those of its own kind.

    Names are expanded to numbers, because torch's two parsers read them differently. A name has PTX
    only if you write `+PTX`. The names and the defaults are in
    [`facts.toml`](../../python/torchwheel/variants/facts.toml).

    Default: those of torch's own wheels for the processor

        archs = ["8.0", "9.0", "12.0+PTX"]
    """

    env: Mapping[str, str] = _key(values.environment, {})
    """Variables for the build, the smoke script and the tests. `true` and `false` become `1` and
    `0`. `MAX_JOBS` here is a limit that `--jobs` cannot raise.

        env = { USE_AMX = "1", DEPS = "{project}/third_party" }
    """

    config_settings: Mapping[str, str | list[str]] = _key(values.config_settings, {})
    """Settings for the build backend. A `build-dir`, here or in the pyproject, is used if it lies
    in the project; the summary says if not.

        config-settings = { cmake.define.USE_FP8 = "OFF" }
    """

    build_requires: tuple[str, ...] = _key(values.requirements_besides_torch, ())
    """Packages that the build needs and the project does not declare, such as what a bare
    `setup.py` imports.

        build-requires = ["numpy"]
    """

    add_dependencies: tuple[str, ...] = _key(values.requirements_besides_torch, ())
    """Requirements to add to those of the extension's wheel and sdist, for what the package imports
    and does not declare.

        add-dependencies = ["numpy"]
    """

    companions: tuple[str, ...] = _key(values.requirements_besides_torch, ())
    """Packages that the build needs in torch's variant, and in [a release that suits
    it](../explanation/pins.md#companions).

        companions = ["torchvision"]
    """

    overrides: tuple[str, ...] = _key(values.requirements_besides_torch, ())
    """Requirements that win over any other in every venv, torch's own pins included.

        overrides = ["setuptools>=80"]
    """

    no_vendor: tuple[str, ...] = _key(values.strings, ())
    """Patterns of libraries that users provide, and that are not to be copied into the wheel.

        no-vendor = ["libmpi.so*"]
    """

    waive: tuple[str, ...] = _key(values.waivers, ())
    """[Audit rules](rules.md#audit) that are not to fail the build. Each is a name, or a name and a
    pattern of files in the wheel.

        waive = ["executable-stack", "missing-arch:*/_fa3*"]
    """

    skip_imports: tuple[str, ...] = _key(values.strings, ())
    """Patterns of submodules and libraries that are not meant to load here. They and all below them
    are recorded as not run.

        skip-imports = ["ops.cuda", "ops._C_amx"]
    """

    import_torch_first: bool = _key(values.boolean, default=False)
    """For a package that loads its extension before torch: its `__init__.py` gets a line that
    imports torch, in the wheel and the sdist.

        import-torch-first = true
    """

    smoke: Path | None = _key(values.file, path=True)
    """A Python script to run against the installed wheel, as the check [`smoke`](checks.md#smoke).

        smoke = "tests/smoke.py"
    """

    test_requires: tuple[str, ...] = _key(values.requirements, ())
    """What `test-command` needs. It is installed after the smoke script has passed.

        test-requires = ["pytest"]
    """

    test_command: tuple[str, ...] = _key(values.command, ())
    """A command that tests the installed wheel, as the check [`tests`](checks.md#tests). It runs
    last and outside the checkout, so start its paths with `{project}`.

        test-command = "pytest {project}/tests"
    """

    timeout: int | None = _key(values.duration)
    """The time that each process of the smoke test may take, and `test-command`: `"90s"`, `"20m"`,
    `"1h30m"`. The error [shows where it hung](../explanation/building.md#interruptions-and-hangs).

    Default: no limit

        timeout = "20m"
    """

    require_checks: tuple[str, ...] = _key(values.check_ids, ())
    """The [checks](checks.md) that [a release waits for](../how-to/test-on-a-gpu.md), besides the
    audit.

        require-checks = ["tests", "gpu"]
    """

    parent: Path | None = _key(values.folder, path=True)
    """The folder of a [pure-Python package](../explanation/building.md#the-parent-package) that
    depends on the extension.

        parent = "server"
    """

    destination: str = _key(values.OneOf("pypi", "index"), "pypi")
    """Whether the wheels are for PyPI or for [an index of your own](../how-to/own-index.md). That
    decides their [names and versions](../explanation/names.md).

        destination = "index"
    """

    sdist: bool = _key(values.boolean, default=True)
    """Whether a release has [an sdist](../explanation/releases.md#the-sdists) of this target.

        sdist = false
    """

    size_limit: int | None = _key(values.size)
    """The largest file that [a release](rules.md#size) may hold, in KiB, MiB or GiB.

    Default: `"100 MiB"` for PyPI, and else no limit

        size-limit = "250 MiB"
    """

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
    """The version of this file format.

        format = 1
    """

    ignore_pins: tuple[str, ...] = _key(values.strings, ())
    """Files or lines that `check` and `bump` [leave alone](../explanation/pins.md#exempting).

        ignore-pins = ["docker/legacy/*"]
    """

    @property
    def root(self) -> Path:
        return self.file.parent

    @property
    def variants(self) -> list[Variant]:
        return [target.variant for target in self.targets]


def keys_of(model: type[Target | Config]) -> dict[str, dataclasses.Field[Any]]:
    """The model's keys, by the name that they have in TOML."""
    return {f.name.replace("_", "-"): f for f in dataclasses.fields(model) if f.metadata}
