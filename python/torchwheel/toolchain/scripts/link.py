"""Runs the linker, sees that the output has a build id, and notes what went into it.

Usage: link.py RECORDS KEEP RUN_PATH LINKER ARGUMENT...
With KEEP, the output stays unstripped, and a copy of it lies beside its record. RUN_PATH is for
programs, which a build may run. Either may be empty.
"""

import hashlib
import json
import mmap
import os
import re
import shlex
import shutil
import subprocess  # noqa: TID251
import sys
from collections.abc import Iterator
from pathlib import Path

# The linker's own id would cover what is stripped later, and so differ between equal libraries.
UNSTAMPED = b"torchwheel-unstamped"
# The last entry of an RPATH, with as many slashes after it as make the whole a fixed length.
PADDING = "/torchwheel-padding"
ROOM = 2048  # for each entry
STRIPPING = {"-s", "-S", "--strip-all", "--strip-debug"}
TRACE = ["--trace", "--trace"]  # the second has GNU ld name the members of archives
QUESTIONS = {"--version", "-version", "--help"}
# GNU ld traces a member as (archive)member, and the others as archive(member).
MEMBER = re.compile(r"\((?P<a>.+\.a)\)(?P<m>.+)|(?P<a2>.+\.a)\((?P<m2>.+)\)")
# The global object that each of torch's macros defines.
REGISTRATION = re.compile(rb"TORCH_LIBRARY_(?:IMPL_|FRAGMENT_)?static_init_\w+")
# LTO hides that, and RegisterOperators has none. Then the signs are a call, and an initialiser.
CALL = re.compile(rb"_ZN5torch7LibraryC1E|aoti_torch_library_init_|_ZN3c1017RegisterOperators")
INITIALISERS = (b".init_array", b".gnu.lto_")
SIGNS = (b"TORCH_LIBRARY", b"torch7Library", b"torch_library_init", b"RegisterOperators")
THIN = b"!<thin>\n"


def with_files_read(arguments: list[str]) -> list[str]:
    words = []
    for word in arguments:
        file = Path(word[1:]) if word.startswith("@") else None
        is_list = file and file.is_file()
        words += shlex.split(os.fsdecode(file.read_bytes())) if file and is_list else [word]
    return words


def traced(output: bytes) -> tuple[list[str], list[tuple[str, str]]]:
    """The files, and the members of archives. It passes on the lines that are no part of that."""
    files, members = [], []
    for line in output.splitlines(keepends=True):
        name = os.fsdecode(line).rstrip("\n").removeprefix("trace: ")  # as mold begins them
        if os.path.isfile(name):  # noqa: PTH113 - any length will do
            files.append(name)
        elif found := MEMBER.fullmatch(name):
            archive, member = found["a"] or found["a2"], found["m"] or found["m2"]
            members.append((os.path.realpath(archive), Path(member).name))
        elif not name.endswith(")"):
            sys.stdout.buffer.write(line)
    return list(dict.fromkeys(files)), members


def archives_among(words: list[str], files: list[str]) -> list[str]:
    """Only GNU ld traces an archive from which it takes nothing."""
    text = re.sub(r"\0(-[lL])\0", "\0\\1", "\0" + "\0".join(words))
    folders, archives = re.findall(r"\0-L([^\0]+)", text), [*words, *files]
    for name in re.findall(r"\0-l([^\0]+)", text):
        names = [name[1:]] if name.startswith(":") else [f"lib{name}.so", f"lib{name}.a"]
        found = filter(Path.is_file, (Path(folder, it) for folder in folders for it in names))
        archives.append(str(next(found, "")))
    named = (os.path.realpath(name) for name in archives if name.endswith(".a"))
    return list(dict.fromkeys(filter(os.path.isfile, named)))


def members_of(archive: str) -> Iterator[tuple[str, bytes]]:
    """The name and the bytes of each, unless it is plain that none registers anything."""
    with Path(archive).open("rb") as file:
        if not (magic := file.read(len(THIN))):
            return
        data = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
    is_thin, position, long_names = magic == THIN, len(THIN), b""
    if not (is_thin or (magic == b"!<arch>\n" and any(data.find(it) >= 0 for it in SIGNS))):
        return
    while position + 60 <= len(data):
        name, size = (
            data[position : position + 16].strip(),
            int(data[position + 48 : position + 58]),
        )
        is_table, position = name in {b"/", b"//", b"/SYM64/"}, position + 60
        body = b""
        if is_table or not is_thin:
            body, position = data[position : position + size], position + size + size % 2
        if name == b"//":
            long_names = body
        elif not is_table:
            if name.startswith(b"/"):
                name = long_names[int(re.split(rb"\D", name[1:])[0]) :].partition(b"\n")[0]
            path = Path(archive).parent / os.fsdecode(name.rstrip(b"/"))
            yield path.name, path.read_bytes() if is_thin and path.is_file() else body


def registrations_in(code: bytes, name: str) -> list[str]:
    """With the folder in the macros' __FILE__, which tells sources of one name apart."""
    found = REGISTRATION.findall(code)
    if not found and any(section in code for section in INITIALISERS):
        found = CALL.findall(code)
    source = rb"/%b\.\w+\0" % re.escape(os.fsencode(name.partition(".")[0]))
    for match in re.finditer(source, code) if found else ():
        found.append(re.split(rb"[/\0]", code[max(0, match.start() - 255) : match.start()])[-1])
    return sorted(set(map(os.fsdecode, found)))


def registering(
    objects: list[str], archives: list[str], members: list[tuple[str, str]]
) -> Iterator[dict[str, object]]:
    """Each object that registers operators, and whether the linker took it."""
    for file in map(Path, objects):
        if names := registrations_in(file.read_bytes(), file.name):
            yield {"archive": "", "name": file.name, "registrations": names, "is_linked": True}
    for archive in archives:
        taken = [name for its, name in members if its == archive]
        for name, code in members_of(archive):
            if names := registrations_in(code, name):
                # Two members can have one name. Then it is known only how many were taken.
                if is_linked := name in taken:
                    taken.remove(name)
                yield {
                    "archive": archive,
                    "name": name,
                    "registrations": names,
                    "is_linked": is_linked,
                }


def describe(output: Path, words: list[str], trace: bytes) -> dict[str, object]:
    files, members = traced(trace)
    libraries = [os.path.realpath(name) for name in files if ".so" in Path(name).name]
    objects = [os.path.realpath(name) for name in files if name.endswith(".o")]
    is_library = "-shared" in words
    archives = archives_among(words, files) if is_library else []
    return {
        "output": output.name,
        "libraries": [name for name in dict.fromkeys(libraries) if name not in objects],
        "path": str(output),
        "is_library": is_library,
        "objects": objects,
        "members": sorted({name for _, name in members}),
        "registering": list(registering(objects, archives, members)) if is_library else [],
    }


def search_path(words: list[str]) -> str:
    """The RPATH, as the linker puts it together."""
    pairs = zip(["", *words], words, strict=False)
    given = (
        word.partition("=")[2] if word.startswith(("-rpath=", "--rpath=")) else word
        for before, word in pairs
        if before in {"-rpath", "--rpath"} or word.startswith(("-rpath=", "--rpath="))
    )
    return ":".join(dict.fromkeys(given))


def padding_for(rpath: str) -> str:
    """The builder's folders are erased later, but their length would decide the file's layout."""
    entries = [entry for entry in rpath.split(":") if entry]
    if not any(entry.startswith("/") for entry in entries):
        return ""
    return PADDING + "/" * (-len(os.fsencode(f"{rpath}:{PADDING}")) % (ROOM * len(entries)))


def stamp(output: Path, rpath: str) -> None:
    """A build id as the linker would compute it, but for the RPATH."""
    data = output.read_bytes()
    if (start := data.find(UNSTAMPED)) >= 0:
        digest = hashlib.sha256(data.replace(os.fsencode(rpath), b"") if rpath else data).digest()
        with output.open("r+b") as file:
            file.seek(start)
            file.write(digest[: len(UNSTAMPED)])


def main(records: str, keep: str, run_path: str, linker: str, *given: str) -> int:
    words = with_files_read(list(given))
    output = Path(words[words.index("-o") + 1]).absolute() if "-o" in words[:-1] else None
    if not output or QUESTIONS.intersection(words) or {"-r", "--relocatable"} & set(words):
        os.execvp(linker, [linker, *given])  # noqa: S606
    arguments = [word for word in given if not (keep and word in STRIPPING)]
    styles = [word for word in words if word.startswith("--build-id")]
    if not styles or styles[-1] == "--build-id=none":
        arguments.append(f"--build-id=0x{UNSTAMPED.hex()}")
    if run_path and "-shared" not in words:
        arguments += ["-rpath", run_path]
    rpath = search_path([*words, *arguments[-2:]])
    if padding := "" if output.name.startswith("cmTC_") else padding_for(rpath):
        arguments += ["-rpath", padding]
    # The descriptors may be those of make's job server.
    done = subprocess.run(  # noqa: S603
        [linker, *TRACE, *arguments], stdout=subprocess.PIPE, close_fds=False, check=False
    )
    text = json.dumps(describe(output, words, done.stdout))
    if done.returncode == 0 and output.is_file() and not output.name.startswith("cmTC_"):
        record = Path(records, hashlib.sha256(bytes(output)).hexdigest()[:16])
        record.parent.mkdir(parents=True, exist_ok=True)
        if keep:
            stamp(output, padding and f"{rpath}:{padding}")
            shutil.copyfile(output, record.with_suffix(".unstripped"))
        record.with_suffix(".json").write_text(text, encoding="utf-8")
    return done.returncode if done.returncode >= 0 else 128 - done.returncode


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
