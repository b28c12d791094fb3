"""Runs the linker, sees that the output has a build id, and notes which libraries went into it.

Usage: link.py RECORDS KEEP RUN_PATH LINKER ARGUMENT...
With KEEP, the output stays unstripped, and a copy of it lies beside its record. RUN_PATH is for
programs, which a build may run. Either may be empty.
"""

import hashlib
import json
import os
import shlex
import shutil
import subprocess  # noqa: TID251
import sys
from pathlib import Path

# The linker's own id would cover what is stripped later, and so differ between equal libraries.
UNSTAMPED = b"torchwheel-unstamped"
STRIPPING = {"-s", "-S", "--strip-all", "--strip-debug"}
QUESTIONS = {"--version", "-version", "--help"}


def with_files_read(arguments: list[str]) -> list[str]:
    words = []
    for word in arguments:
        file = Path(word[1:]) if word.startswith("@") else None
        is_list = file and file.is_file()
        words += shlex.split(os.fsdecode(file.read_bytes())) if file and is_list else [word]
    return words


def traced_libraries(output: bytes) -> list[str]:
    """Passes on the lines that are no part of the trace."""
    libraries = []
    for line in output.splitlines(keepends=True):
        name = os.fsdecode(line).rstrip("\n").removeprefix("trace: ")  # as mold begins them
        if not os.path.isfile(name) and not name.endswith(")"):  # noqa: PTH113 - any length will do
            sys.stdout.buffer.write(line)
        elif ".so" in Path(name).name:
            libraries.append(os.path.realpath(name))
    return list(dict.fromkeys(libraries))


def main(records: str, keep: str, run_path: str, linker: str, *given: str) -> int:
    words = with_files_read(list(given))
    output = Path(words[words.index("-o") + 1]).absolute() if "-o" in words[:-1] else None
    if not output or QUESTIONS.intersection(words) or {"-r", "--relocatable"} & set(words):
        os.execvp(linker, [linker, *given])  # noqa: S606
    arguments = [word for word in given if not (keep and word in STRIPPING)]
    styles = [word for word in words if word.startswith("--build-id")]
    if not styles or styles[-1] == "--build-id=none":
        arguments.append("--build-id=sha1" if keep else f"--build-id=0x{UNSTAMPED.hex()}")
    if run_path and "-shared" not in words:
        arguments += ["-rpath", run_path]
    # The descriptors may be those of make's job server.
    done = subprocess.run(  # noqa: S603
        [linker, "--trace", *arguments], stdout=subprocess.PIPE, close_fds=False, check=False
    )
    libraries = traced_libraries(done.stdout)
    if done.returncode == 0 and output.is_file() and not output.name.startswith("cmTC_"):
        record = Path(records, hashlib.sha256(bytes(output)).hexdigest()[:16])
        record.parent.mkdir(parents=True, exist_ok=True)
        if keep:
            shutil.copyfile(output, record.with_suffix(".unstripped"))
        text = json.dumps({"output": output.name, "libraries": libraries})
        record.with_suffix(".json").write_text(text, encoding="utf-8")
    return done.returncode if done.returncode >= 0 else 128 - done.returncode


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
