"""Set a build's own switches for a target: by their names, and then by trying them on the text."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from torchwheel.init.evidence import Found, Setting
from torchwheel.init.guesses import archs
from torchwheel.init.reading.build import Build
from torchwheel.init.reading.situation import Situation
from torchwheel.init.reading.switches import Kind, Switch
from torchwheel.variants import Variant
from torchwheel.wording import abridged

_TRIAL_BUDGET = 100_000  # nodes and commands to read again, for one goal
_GPU = {"cuda", "gpu"}
_NATIVE = ("-march=native", "-mcpu=native", "-xHost")


@dataclass(frozen=True)
class Decision:
    """A switch and its value. `purpose` goes on from "setup.py:7 reads NAME"."""

    switch: Switch
    value: str
    purpose: str


def native_flags(build: Build) -> list[Found[str]]:
    return [text for text in build.strings if any(flag in text.value for flag in _NATIVE)]


def situation_of(decisions: Sequence[Decision], *, gpu: bool) -> Situation:
    env = {it.switch.name: it.value for it in decisions if it.switch.kind is Kind.ENV}
    options = {it.switch.name: it.value for it in decisions if it.switch.kind is not Kind.ENV}
    return Situation(gpu, env, options)


def decide(build: Build, switches: Sequence[Switch], variant: Variant) -> list[Decision]:
    """`build` is read in the open situation, so it has all that any value could lead to."""
    gpu = variant.accelerator.has_gpu
    switches = [switch for switch in switches if _can_set(build, switch)]
    decisions = [it for switch in switches if (it := _by_name(switch, variant))]

    def flip_one(roles: set[str], purpose: str, goal: Callable[[Build], object]) -> None:
        def is_met(trial: list[Decision]) -> bool:
            return bool(goal(build.under(situation_of(trial, gpu=gpu))))

        if is_met(decisions):
            return
        size = len(build.visits) + 10 * len(build.commands()) + 1
        trials = [
            (it, value) for it in switches if it.role in roles for value in _values(it, gpu=gpu)
        ]
        for switch, value in trials[: _TRIAL_BUDGET // size]:
            others = [decision for decision in decisions if decision.switch != switch]
            if is_met(trial := [*others, Decision(switch, value, purpose)]):
                decisions[:] = trial
                return

    if gpu and build.cuda_code:
        flip_one({"", "undecided", "tuning", "gpu"}, "to choose CUDA", lambda it: it.cuda_code)
        flip_one({"undecided"}, "to choose CUDA", _surely_compiles_cuda)
    if not gpu and build.cuda_code and build.cpu_code:
        flip_one({"", "undecided", "gpu"}, "to leave CUDA out", _compiles_without_cuda)
    if build.cpu_code and not (gpu and build.cuda_code):
        flip_one({"", "tuning"}, "to compile its extension at all", lambda it: it.cpu_code)
    if native_flags(build):
        flip_one({"tuning"}, "to drop -march=native", lambda it: not native_flags(it))
    return decisions


def _values(switch: Switch, *, gpu: bool) -> list[str]:
    """Those worth a trial. To a script that only asks whether it is set, "0" is on."""
    if switch.kind is Kind.ARGUMENT:
        return ["1"]
    if switch.role == "gpu" and switch.is_boolean:
        return [switch.spelled(on=gpu), *([] if gpu else [""])]
    if switch.is_boolean:
        return [switch.spelled(on=not switch.state)]
    devices = [word for word in (*switch.compared, switch.default or "") if word.lower() in _GPU]
    return devices if gpu or not devices else ["CPU" if devices[0].isupper() else "cpu"]


def _surely_compiles_cuda(build: Build) -> bool:
    return any(found.is_sure for found in build.cuda_code)


def _compiles_without_cuda(build: Build) -> bool:
    return bool(build.cpu_code) and not _surely_compiles_cuda(build)


def _can_set(build: Build, switch: Switch) -> bool:
    """A setup.py that runs CMake takes options only if it passes CMAKE_ARGS on."""
    if switch.kind is not Kind.CMAKE or build.project.uses_scikit_build_core:
        return True
    takes_more = any(text.value == "CMAKE_ARGS" for text in build.strings)
    takes_more |= any(module.value == "skbuild" for module in build.python.imports)
    return takes_more and switch.name not in build.defines


def _by_name(switch: Switch, variant: Variant) -> Decision | None:
    gpu, role = variant.accelerator.has_gpu, switch.role
    purpose = "to choose CUDA" if gpu else "to leave CUDA out"
    words = {word.lower(): word for word in switch.compared}
    if role in {"", "undecided", "gpu"} and {"cpu", "cuda"} <= words.keys():
        return Decision(switch, words["cuda" if gpu else "cpu"], purpose)
    if role == "archs":
        kept = archs.without_dropped(switch.default or "", variant)
        purpose = "for its GPUs, some of which this CUDA has dropped"
        return Decision(switch, kept, purpose) if gpu and kept and kept != switch.default else None
    if role == "from-source":
        wanted, purpose = True, "to compile, and not download a finished wheel"
    elif role == "cpu-only":
        wanted = not gpu
    elif role == "gpu" or _is_cuda_option(switch):
        wanted = gpu
    else:
        return None
    # A variable that is off already is best left unset: some builds only ask whether it is set.
    can_be_unset = switch.kind in {Kind.ENV, Kind.ARGUMENT}
    is_so = switch.state is wanted or (can_be_unset and not wanted and not switch.state)
    if is_so or not switch.is_boolean:
        return None
    return Decision(switch, switch.spelled(on=wanted), purpose)


def _is_cuda_option(switch: Switch) -> bool:
    """`CUDA`, or `NAME_CUDA`. As a variable of the environment, that could mean anything."""
    *prefix, last = switch.name.upper().split("_")
    is_free = switch.role == "undecided" and switch.kind is not Kind.ENV
    return is_free and last == "CUDA" and len(prefix) <= 1


def settings(build: Build, decisions: Sequence[Decision]) -> Iterator[Setting]:
    tables: dict[str, dict[str, str | list[str]]] = {"env": {}, "config-settings": {}}
    comments: dict[str, list[str]] = {key: [] for key in tables}
    flags: dict[Kind, list[str]] = {kind: [] for kind in Kind}
    for decision in decisions:
        switch, value = decision.switch, decision.value
        is_bare = switch.kind is Kind.ARGUMENT
        flags[switch.kind].append(switch.name if is_bare else f"-D{switch.name}={value}")
        entry: dict[str, str | list[str]]
        if switch.kind is Kind.ENV:
            key, entry = "env", {switch.name: value}
        elif switch.kind is Kind.ARGUMENT:
            key, entry = "config-settings", {"--build-option": " ".join(flags[Kind.ARGUMENT])}
        elif switch.kind is Kind.MESON:
            key, entry = "config-settings", {"setup-args": flags[Kind.MESON]}
        elif build.project.uses_scikit_build_core:
            key, entry = "config-settings", {f"cmake.define.{switch.name}": value}
        else:
            key, entry = "env", {"CMAKE_ARGS": " ".join(flags[Kind.CMAKE])}
        tables[key] |= entry
        comments[key].append(f"{switch.place} reads {switch.name} {decision.purpose}.")
    for key, table in tables.items():
        if table:
            yield Setting(tuple(comments[key]), key, table)


def undecided(
    build: Build, switches: Sequence[Switch], decisions: Sequence[Decision]
) -> Iterator[Setting]:
    """Remarks for a CUDA target, on what speaks of GPUs and was not set."""
    taken = [decision.switch for decision in decisions]
    names = []
    for switch in (it for it in switches if it not in taken):
        is_out_of_reach = not _can_set(build, switch) and switch.name not in build.defines
        is_needed = (switch.role == "gpu" or _is_cuda_option(switch)) and switch.state is False
        is_unclear = switch.role == "undecided" and not _is_cuda_option(switch)
        if is_unclear or (is_needed and is_out_of_reach):
            names.append(f"{switch.name} ({switch.place})")
    if names:
        yield Setting((f"Not set, since its use is not clear: {abridged(names, 5)}.",))
