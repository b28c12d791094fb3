"""Gives one compile to sccache, unless it would get that wrong, and survives its failures.

Usage: through_sccache.py SCCACHE WORK STATISTICS COMPILER ARGUMENT...
"""

import json
import os
import re
import subprocess  # noqa: TID251
import sys
import time
from pathlib import Path

SERVING = "TORCHWHEEL_SCCACHE"  # empty if the server did not start
OWN_FAILURE = re.compile(rb"(?m)^sccache: (error|encountered fatal error|Compiler killed)")
SOURCE = re.compile(r"\.(c|cc|cpp|cxx|c\+\+|C|s|S)$")
OF_THE_TOOLCHAIN = re.compile(r"(^|/)toolchain/(gcc|cuda|site-packages)/")


def obstacle(command: list[str]) -> str | None:
    if not os.environ.get(SERVING):
        return "sccache did not start"
    if any(word.startswith("-m") and word.endswith("=native") for word in command):
        return "it is tuned to this machine's processor"
    if "-olto" in command:
        return "sccache does not keep all that -dlto writes"
    return None


def embeds_a_file(command: list[str]) -> bool:
    """The assembler reads it, unseen by sccache. Headers are known only after a compile."""
    names = [word for word in command[1:] if SOURCE.search(word)]
    if "-MF" in command[:-1] and (depfile := Path(command[command.index("-MF") + 1])).is_file():
        listed = re.findall(r"(?:\\ |[^\s\\])+", os.fsdecode(depfile.read_bytes()))
        names += [name.replace("\\ ", " ") for name in listed]
    own = (Path(name) for name in names if not OF_THE_TOOLCHAIN.search(name))
    return any(b".incbin" in file.read_bytes() for file in own if file.is_file())


def as_sccache_needs(command: list[str], work: str) -> tuple[list[str], dict[str, str]]:
    """It hashes gcc's options as they are, so those that name a folder give way to a spec."""
    if (mapping := f"-ffile-prefix-map={work}=.") not in command:
        return command, {}
    for_links = ("/specs/c.specs", "/specs/c++.specs")
    kept = [word for word in command if word != mapping and not word.endswith(for_links)]
    specs = Path(work, "toolchain/sccache.specs").resolve()
    sent_along = ":".join(filter(None, (os.environ.get("SCCACHE_EXTRAFILES"), str(specs))))
    variables = {"TORCHWHEEL_WORK": work, "SCCACHE_EXTRAFILES": sent_along}
    return [*kept, f"-specs={os.path.relpath(specs)}", *dated()], variables


def dated() -> list[str]:
    """It keeps SOURCE_DATE_EPOCH from gcc. The preprocessor's options are not hashed."""
    if not (seconds := os.environ.get("SOURCE_DATE_EPOCH", "")).isdigit():
        return []
    _, month, day, clock, year = time.asctime(time.gmtime(int(seconds))).split()
    macros = [f'-D__DATE__="{month} {day:>2} {year}"', f'-D__TIME__="{clock}"']
    return [f"-Wp,{option}" for option in ("-Wno-builtin-macro-redefined", *macros)]


def main(sccache: str, work: str, statistics: str, *given: str) -> int:
    command = list(given)
    if not (reason := obstacle(command)):
        changed, variables = as_sccache_needs(command, work)
        done = subprocess.run(  # noqa: S603
            [sccache, *changed], env=os.environ | variables, stderr=subprocess.PIPE, check=False
        )
        if done.returncode and OWN_FAILURE.search(done.stderr):
            reason = "sccache failed"
        elif embeds_a_file(command):
            reason = "it uses .incbin"
        else:
            sys.stderr.buffer.write(done.stderr)
            return done.returncode if done.returncode >= 0 else 128 - done.returncode
    with Path(statistics).open("a", encoding="utf-8") as file:
        file.write(json.dumps({"stats": {"not_cached": {reason: 1}}}) + "\n")
    return os.execvp(command[0], command)  # noqa: S606


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
