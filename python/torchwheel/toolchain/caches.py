"""`compiler-cache`: what a managed compile goes through, and what it did for a build."""

import json
import os
import shlex
import shutil
import sys
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, Self

from torchwheel.errors import BuildError
from torchwheel.install import Uv
from torchwheel.install.pylock import Lock, Pinned, with_hashes
from torchwheel.plan import Target
from torchwheel.system import Command, Runner, locks, storage, value_at
from torchwheel.toolchain.conda import toolchains_folder
from torchwheel.toolchain.wrappers import SCRIPTS, Wrappers
from torchwheel.variants import RUNNING_PYTHON, facts

VARIABLE = "TORCHWHEEL_COMPILER_CACHE"


@dataclass(frozen=True)
class CacheCounts:
    """`uncached` counts the misses whose reason is known, by that. `misses` has the others."""

    name: str
    hits: int = 0
    misses: int = 0
    uncached: Mapping[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class CompilerCache:
    """As it is, no cache at all. `compilers` changes with whatever decides their output."""

    name: ClassVar[str] = "none"

    work: Path
    compilers: str

    @classmethod
    def provide(cls, wrappers: Wrappers, compilers: str, _uv: Uv, _lock: Lock | None) -> Self:
        return cls(wrappers.work, compilers)

    @classmethod
    def pin(cls, _uv: Uv) -> dict[str, Pinned]:
        return {}

    def variables(self) -> dict[str, str]:
        # The launcher calls ccache in any case, which then must not read the user's own folder.
        return {"CCACHE_DIR": str(_folder()), "CCACHE_DISABLE": "1"}

    def for_sources(self, _layout: str, *, trusted: bool) -> dict[str, str]:  # noqa: ARG002
        """More variables. Unless it is `trusted`, all is compiled and stored anew."""
        return {}

    def around(self, command: Command) -> Command:
        """What to run in place of a command that compiles."""
        return command

    def usage(self) -> CacheCounts:
        """Of all compiles since the toolchain was provided, less CMake's trials."""
        return CacheCounts(self.name)

    def cluster_jobs(self, _runner: Runner, _env: Mapping[str, str]) -> int | None:
        """How many compiles the user's cluster can take, if there is one and it answers."""
        return None

    @property
    def _statistics(self) -> Path:
        return Wrappers(self.work).folder / "cache-statistics"


@dataclass(frozen=True)
class Ccache(CompilerCache):
    """`own_log` is the user's CCACHE_STATSLOG, and `start` its size before this build."""

    name = "ccache"
    _REASONS: ClassVar = {
        "bad_compiler_arguments": "ccache cannot read its options",
        "could_not_use_precompiled_header": "it uses a precompiled header",
        "could_not_use_modules": "it uses C++ modules",
        "disabled": "ccache is disabled",
        "internal_error": "ccache failed",
        "multiple_source_files": "one call compiles several files",
        "preprocessor_error": "ccache could not preprocess it",
        "recache": "the cache was not trusted",
        "unsupported_code_directive": "it uses .incbin",
        "unsupported_compiler_option": "it has an option that ccache does not support",
        "unsupported_source_language": "ccache does not know its language",
    }

    own_log: str = field(default="", repr=False)
    start: int = field(default=0, repr=False)

    @classmethod
    def provide(cls, wrappers: Wrappers, compilers: str, _uv: Uv, _lock: Lock | None) -> Self:
        log = os.environ.get("CCACHE_STATSLOG", "")
        return cls(
            wrappers.work, compilers, log, len((log and storage.read_stamp(Path(log))) or "")
        )

    def variables(self) -> dict[str, str]:
        return {
            "CCACHE_DIR": str(_folder()),
            "CCACHE_BASEDIR": str(self.work),
            "CCACHE_COMPILERCHECK": f"string:{self.compilers}",
            "CCACHE_NOHASHDIR": "1",  # -ffile-prefix-map takes it out of the debug information
            # Each new venv links to the same headers, which changes their ctime and would stop the
            # caching. A runner's locale changes only the quotes in a warning. The other kinds of
            # sloppiness could let a stale object through.
            "CCACHE_SLOPPINESS": "include_file_ctime,locale",
            "CCACHE_STATSLOG": self.own_log or str(self._statistics),
        }

    def for_sources(self, layout: str, *, trusted: bool) -> dict[str, str]:
        """`layout` changes with the names of the sources, since a new file can hide a header.

        Ccache's direct mode would miss that. It hashes this search path, which no C or C++ compile
        uses, and so falls back on the preprocessor, whose output finds the same objects.
        """
        return {"OBJC_INCLUDE_PATH": layout} | ({} if trusted else {"CCACHE_RECACHE": "1"})

    def usage(self) -> CacheCounts:
        log = storage.read_stamp(Path(self.own_log or self._statistics)) or ""
        counts = Counter(log[self.start :].splitlines())
        hits = counts["direct_cache_hit"] + counts["preprocessed_cache_hit"]
        reasons = {text: counts[word] for word, text in self._REASONS.items() if counts[word]}
        return CacheCounts(self.name, hits, counts["cache_miss"], reasons)


@dataclass(frozen=True)
class Sccache(CompilerCache):
    """Each of nvcc's steps counts as a compile."""

    name = "sccache"
    _REASONS: ClassVar = {
        "dist_errors": "the cluster failed, so it was compiled here",
        "forced_recaches": "the cache was not trusted",
        "cache_timeouts": "the storage did not answer in time",
        "cache_write_errors": "the storage refused it",
    }

    program: Path = Path()

    @classmethod
    def provide(cls, wrappers: Wrappers, compilers: str, uv: Uv, lock: Lock | None) -> Self:
        cache = cls(wrappers.work, compilers, cls.install(uv, lock))
        shutil.copy(SCRIPTS.with_name("specs") / "sccache.specs", wrappers.folder)
        client = _script("through_sccache.py", cache.program, cache.work, cache._statistics)
        wrappers.write("through-sccache", f'exec {shlex.join(client)} "$@"')
        return cache

    @classmethod
    def install(cls, uv: Uv, lock: Lock | None) -> Path:
        locked = lock.exactly(cls.name, "") if lock else None
        folder = toolchains_folder() / f"{cls.name}-{storage.digest(locked or cls.requirement())}"

        def fill(_: Path) -> None:
            uv.runner.log.say(f"installing sccache from the default index into {folder}")
            storage.write_atomically(folder / "pins.txt", "\n".join(locked or [cls.requirement()]))
            command = ["pip", "install", "--python", sys.executable, "--target", str(folder)]
            command += ["--directory", str(folder), "--no-deps", "--no-build", "-r", "pins.txt"]
            uv.check("sccache could not be installed", command)

        return locks.fill_once(folder, fill, uv.runner.stop_if_cancelled) / "bin" / "sccache"

    @classmethod
    def requirement(cls) -> str:
        return str(facts.table("packages")["sccache"])

    @classmethod
    def pin(cls, uv: Uv) -> dict[str, Pinned]:
        if (packages := uv.lock([cls.requirement()], RUNNING_PYTHON)) is None:
            raise BuildError(
                f"the package index has no {cls.requirement()} for this machine",
                fix='use a mirror that has it, or set compiler-cache = "ccache"',
            )
        return {cls.name: Pinned("", tuple(map(with_hashes, packages)))}

    def variables(self) -> dict[str, str]:
        return super().variables() | {
            "SCCACHE_DIR": os.environ.get("SCCACHE_DIR") or str(_folder() / "sccache"),
            "SCCACHE_BASEDIRS": str(self.work),
            "SCCACHE_C_CUSTOM_CACHE_BUSTER": self.compilers,
            "SCCACHE_DIRECT": "false",  # it would miss a new file that hides a header
        }

    def for_sources(self, _layout: str, *, trusted: bool) -> dict[str, str]:
        return {} if trusted else {"SCCACHE_RECACHE": "1"}

    def around(self, command: Command) -> Command:
        return [*_script("serve.py", self.program, self._statistics), *command]

    def usage(self) -> CacheCounts:
        counts: Counter[str] = Counter()
        reasons: Counter[str] = Counter()
        for line in (storage.read_stamp(self._statistics) or "").splitlines():
            figures = json.loads(line)["stats"]
            for kind in ("cache_hits", "cache_misses"):
                counts[kind] += sum(figures.get(kind, {}).get("counts", {}).values())
            reasons.update(figures.get("not_cached", {}))
            for name, text in self._REASONS.items():  # it may count one miss under several
                number = min(figures.get(name, 0), counts["cache_misses"])
                reasons[text] += number
                counts["cache_misses"] -= number
        return CacheCounts(self.name, counts["cache_hits"], counts["cache_misses"], dict(+reasons))

    def cluster_jobs(self, runner: Runner, env: Mapping[str, str]) -> int | None:
        ask = '[ -n "$TORCHWHEEL_SCCACHE" ] && exec "$0" --dist-status'  # or it starts a daemon
        done = runner.run(self.around(["/bin/sh", "-c", ask, self.program]), env=env)
        answers = (json.loads(it) for it in done.output.splitlines() if it.startswith('{"Sched'))
        cores = (value_at(it["SchedulerStatus"][1], "num_cpus") for it in answers)
        return next((it for it in cores if isinstance(it, int) and it), None)


_KINDS = {kind.name: kind for kind in (Ccache, Sccache, CompilerCache)}


def chosen_for(target: Target) -> type[CompilerCache]:
    """The variable wins, so that a machine can choose without a change to the commit."""
    name = os.environ.get(VARIABLE) or target.compiler_cache or Ccache.name
    if name not in _KINDS:
        raise BuildError(f"{VARIABLE} is {name!r}", fix=f"set it to one of {', '.join(_KINDS)}")
    return _KINDS[name]


def _folder() -> Path:
    # One level down, or with TORCHWHEEL_CACHE_DIR=~/.cache it would be the user's own ccache.
    return storage.cache_folder() / "ccache" / "torchwheel"


def _script(name: str, *arguments: Path) -> list[str]:
    return [sys.executable, "-I", "-S", *map(str, (SCRIPTS / name, *arguments))]
