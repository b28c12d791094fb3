"""Runs a managed compiler through the cache, so that its result does not depend on where it ran.

Usage: launch.py WORK COMPILER ARGUMENT...
It starts once for every file that is compiled, so it imports next to nothing.
"""

# pathlib takes longer to import than Python takes to start.
# ruff: noqa: PTH100, PTH103, PTH106, PTH108, PTH109, PTH112, PTH113, PTH114, PTH115, PTH120
# ruff: noqa: PTH123, PTH208

import os
import sys

SEED = "--frandom-seed"
NVCC = "--is-nvcc"  # its wrappers add this
STEP = "nvcc-step"
SCCACHE = "TORCHWHEEL_SCCACHE"  # set while the build's server runs
PRIME = 2**32 - 5
COMPILING = {"-c", "-E", "-dc", "--compile", "--device-c"}
KEEPING = {"keep", "keep-dir", "save-temps", "objtemp", "objdir-as-tempdir"}
BEFORE_AN_OUTPUT = {"-o", "-MF", "-MT", "-MQ", "--dependency-output", "-ccbin"}
BEFORE_A_PATH = {
    "", "-I", "-I=", "-L", "-B", "-F", "-isystem", "-isystem=", "-iquote", "-idirafter", "-include",
    "-include=", "-imacros", "-isysroot", "--sysroot=", "--include=", "--include-path=",
    "--system-include=", "--pre-include=",
}  # fmt: skip


def value_of(option: str, command: list[str]) -> str | None:
    return command[command.index(option) + 1] if option in command[:-1] else None


def moved(word: str, old: str, new: str) -> str:
    """Only where a path begins. An object's name can hold the whole path of its source."""
    option, found, rest = word.partition(old)
    return option + new + rest if found and "/" not in option else word


def through_links(command: list[str], work: str) -> list[str]:
    """Reach others' headers by paths that name no Python version and no cache folder."""
    for link in (f"{work}/toolchain/site-packages", f"{work}/toolchain/cuda", f"{work}/libraries"):
        if os.path.islink(link):
            command = [moved(word, f"{os.readlink(link)}/", f"{link}/") for word in command]
    # ccache takes this form of the option for plain text. The PATH leads to the same compiler.
    return [word.replace(f"-ccbin={work}/toolchain/bin/", "-ccbin=") for word in command]


def forget_the_folder(work: str) -> None:
    """Ccache takes these variables as they are. A compile needs no linker."""
    os.environ.pop("COMPILER_PATH", None)
    for name in {"C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH"}.intersection(os.environ):
        os.environ[name] = os.environ[name].replace(work, os.path.relpath(work))


def with_lists_read(command: list[str]) -> list[str]:
    words = []
    for word in command:
        if word.startswith("@") and os.path.isfile(word[1:]):
            import shlex  # slow to import

            with open(word[1:], "rb") as file:
                words += with_lists_read(shlex.split(os.fsdecode(file.read())))
        else:
            words.append(word)
    return words


def from_here(path: str, work: str) -> str:
    """Only its beginning is replaced: a `..` further on may follow a link."""
    for top in (work, os.path.realpath(work)):
        if f"{path}/".startswith(f"{top}/"):
            inside, folder, up = os.path.realpath(work) + path[len(top) :], os.getcwd(), ""
            if not f"{folder}/".startswith(f"{os.path.realpath(work)}/"):
                break
            while not f"{inside}/".startswith(f"{folder}/"):
                folder, up = os.path.dirname(folder), f"{up}../"
            return (up + inside[len(folder) :].lstrip("/")).rstrip("/") or "."
    return path


def relative(command: list[str], work: str) -> list[str]:
    """These become `__FILE__`. Ccache would do the same, but it is not always there."""
    words = command[:1]
    for before, word in zip(command, command[1:], strict=False):  # noqa: RUF007
        option, slash, rest = word.partition("/")
        is_path = slash and option in BEFORE_A_PATH and before not in BEFORE_AN_OUTPUT
        words.append(option + from_here(slash + rest, work) if is_path else word)
    return words


def seed_of(command: list[str], work: str) -> str:
    """For the names that nvcc makes up, which no two files may share."""
    sources = " ".join(word for word in command if word.endswith(".cu"))
    name = os.path.abspath(value_of("-o", command) or sources)
    for top in (work, os.path.realpath(work)):  # setuptools repeats it in an object's name
        name = name.replace(f"{top}/", "/")
    if "/cmTC_" in name:  # CMake names its trials at random, so none would ever be a cache hit
        name = name.rpartition("/")[2]
    return f"0x{int.from_bytes(os.fsencode(name)) % PRIME:x}"


def in_steps(command: list[str], work: str, folder: str) -> list[str]:
    """Have nvcc run its steps through step.py, on files whose names hold no process id."""
    programs, path = f"{work}/toolchain/bin", os.environ.get("PATH", os.defpath)
    if programs not in path.split(":"):
        os.environ["PATH"] = f"{path}:{programs}"
    prefixes = [f"--{step}-prefix={STEP}" for step in ("cudafe", "cicc", "ptxas")]
    if any(word.lstrip("-").partition("=")[0] in KEEPING for word in command):
        return [*command, *prefixes]
    os.makedirs(folder, exist_ok=True)
    return [*command, *prefixes, "--keep", f"--keep-dir={from_here(folder, work)}"]


def remove(folder: str) -> None:
    if os.path.isdir(folder):
        for name in os.listdir(folder):
            os.unlink(f"{folder}/{name}")
        os.rmdir(folder)


def make_absolute(depfile: str) -> None:
    """Undo ccache's relative paths, in which Ninja would not recognise a generated header."""
    here = os.fsencode(os.getcwd()).replace(b"$", b"$$").replace(b"#", rb"\#").replace(b" ", rb"\ ")
    with open(depfile, "r+b") as file:
        target, colon, needs = file.read().partition(b":")
        file.seek(0)
        file.write(target + colon + needs.replace(b" ../", b" " + here + b"/../"))


def is_trial(command: list[str]) -> bool:
    """One of CMake's, or the preflight's."""
    folder, output = os.getcwd(), value_of("-o", command) or ""
    return "cmTC_" in output or "/CompilerId" in folder or folder.endswith("/preflight")


def with_folder_quoted(command: list[str], work: str) -> int:
    """CMake learns gcc's own libraries from its link line. If it cannot, it links otherwise."""
    import subprocess  # noqa: TID251 - slow to import

    done = subprocess.run(command, stderr=subprocess.PIPE, check=False)  # noqa: S603
    for line in done.stderr.splitlines(keepends=True):
        plain = os.fsencode(work)
        sys.stderr.buffer.write(
            line.replace(plain, b'"%b"' % plain) if b"/collect2 " in line else line
        )
    return done.returncode


def main(work: str, *given: str) -> int:
    command, is_nvcc = list(given), NVCC in given
    if is_trial(command):  # it is not counted, and not worth the journey to a cluster
        for name in (SCCACHE, "CCACHE_STATSLOG"):
            os.environ.pop(name, None)
    # A link is never cached, and CMake reads the paths in its trial links.
    if is_compile := not COMPILING.isdisjoint(command):
        command = relative(through_links(with_lists_read(command), work), work)
        forget_the_folder(work)
    elif is_device_link := is_nvcc and "-dlink" in command:  # it writes its -L into the GPU's code
        command = relative(through_links(command, work), work)
        command[0] = from_here(command[0], work)  # which has nvcc's own folders follow
    seed = seed_of(list(given), work) if is_nvcc else ""
    command = [f"{SEED}={seed}" if word == SEED else word for word in command if word != NVCC]
    steps = f"{work}/toolchain/steps/{seed}"
    if is_nvcc and (is_compile or is_device_link):
        command = in_steps(command, work, steps)
    if SCCACHE in os.environ and "-c" in command and not is_nvcc:
        cache = f"{work}/toolchain/bin/through-sccache"
    else:
        cache = f"{work}/toolchain/gcc/bin/ccache"  # which is off, unless it is the chosen one
    if "-v" in command and " " in work and not is_compile and is_trial(command):
        return with_folder_quoted([cache, *command], work)
    status = os.spawnv(os.P_WAIT, cache, [cache, *command])  # noqa: S606
    if is_nvcc:
        remove(steps)
    depfile = value_of("-MF", command) or value_of("--dependency-output", command)
    if status == 0 and depfile and os.path.isfile(depfile):
        make_absolute(depfile)
    return status if status >= 0 else 128 - status  # as a shell reports a signal


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
