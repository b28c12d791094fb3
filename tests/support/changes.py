"""A tiny CMake project, and every kind of change that a person makes to one."""

import os
import random
import shutil

from support.projects import CMAKE, Project
from support.stubs import make_wheel, write_files

_LISTS = """\
execute_process(COMMAND "${Python_EXECUTABLE}" tools/generate.py "${CMAKE_BINARY_DIR}/made.h"
                WORKING_DIRECTORY "${CMAKE_SOURCE_DIR}" COMMAND_ERROR_IS_FATAL ANY)
file(GLOB more csrc/more/*.c)
file(READ number.txt number)
set(DEFAULT 0 CACHE STRING "")
target_sources(_C PRIVATE csrc/values.c csrc/generated.c ${more})
target_include_directories(_C PRIVATE first include "${torch}/../headers" "${CMAKE_BINARY_DIR}")
set_source_files_properties(csrc/generated.c PROPERTIES COMPILE_DEFINITIONS
  "NUMBER=${number};DEFAULT=${DEFAULT};SETTING=${SETTING}+0")
set_source_files_properties(csrc/values.c PROPERTIES COMPILE_OPTIONS "@${CMAKE_SOURCE_DIR}/flags")
"""
_VALUES = """\
#include <plain.h>
#include <linked.h>
#include <required.h>
#include "{outside}/outside.h"
int values[] = {{PLAIN, LINKED, REQUIRED, OUTSIDE, FLAG}};
"""
_GENERATED = '#include "made.h"\nint more[] = {MADE, NUMBER, DEFAULT, SETTING};'
_GENERATOR = """\
import os, sys
open(sys.argv[1], "w").write(f"#define MADE {os.environ.get('TILE', 0)} + 0")
"""


class Changing:
    """Each `change_*` takes a number that is new, and puts it where the library will hold it."""

    def __init__(self, folder, env, index):
        self.outside, self.index = folder / "outside", index
        self.project = Project(folder / "project", dict(env)).write(CMAKE)
        self.project.write(
            {
                "CMakeLists.txt": CMAKE["CMakeLists.txt"] + _LISTS,
                "csrc/values.c": _VALUES.format(outside=self.outside),
                "csrc/generated.c": _GENERATED,
                "csrc/more/first.c": "int first = 1;",
                "tools/generate.py": _GENERATOR,
                ".gitignore": "dist\n",
            }
        )
        self.project.replace("pyproject.toml", "requires = [", 'requires = [\n"headers",\n')
        for change in (self.change_header, self.change_link, self.change_outside, self.change_data):
            change(1)
        self.change_requirement(1)
        self.change_flags_file(1)
        self.project.commit()

    def changes(self, seed):
        """Every kind, in an order that the seed decides."""
        kinds = [getattr(self, name) for name in dir(self) if name.startswith("change_")]
        return random.Random(seed).sample(kinds, len(kinds))

    def wheel(self):
        self.project.run("build")
        (path,) = self.project.root.glob("dist/*.whl")
        return path.read_bytes()

    def wheel_of_a_new_clone(self):
        """In the same place, since the host's compiler may put that into the library."""
        root = self.project.root
        aside = root.rename(root.with_name("aside"))
        own = shutil.ignore_patterns(".torchwheel", "dist")
        shutil.copytree(aside, root, symlinks=True, ignore=own)
        try:
            return self.wheel()
        finally:
            shutil.rmtree(root)
            aside.rename(root)

    def _write_long_ago(self, folder, name, text):
        os.utime(write_files(folder, {name: text}) / name, (1e9, 1e9))

    def _replace_line(self, name, start, line):
        lines = (self.project.root / name).read_text().splitlines()
        self.project.write({name: "\n".join(line if it.startswith(start) else it for it in lines)})

    def change_header(self, n):
        self.project.write({"first/plain.h": None})
        self._write_long_ago(self.project.root, "include/plain.h", f"#define PLAIN {n}")

    def change_by_hiding_a_header(self, n):
        self._write_long_ago(self.project.root, "first/plain.h", f"#define PLAIN {n}")

    def change_link(self, n):
        root = self.project.root
        for number in range(100):  # all are there from the start, so only the link changes
            self._write_long_ago(root, f"choices/{number}.h", f"#define LINKED {number}")
        (root / "include/linked.h").unlink(missing_ok=True)
        (root / "include/linked.h").symlink_to(f"../choices/{n}.h")

    def change_outside(self, n):
        self._write_long_ago(self.outside, "outside.h", f"#define OUTSIDE {n}")

    def change_requirement(self, n):
        files = {"headers/required.h": f"#define REQUIRED {n}"}
        make_wheel(self.index.default, "headers", f"{n}.0", files)
        self._replace_line("pyproject.toml", '"headers', f'"headers=={n}.0",')

    def change_data(self, n):
        self._write_long_ago(self.project.root, "number.txt", str(n))

    def change_flags_file(self, n):
        self._write_long_ago(self.project.root, "flags", f"-DFLAG={n}")

    def change_default(self, n):
        self._replace_line("CMakeLists.txt", "set(DEFAULT", f'set(DEFAULT {n} CACHE STRING "")')

    def change_generator(self, n):
        self.project.replace("tools/generate.py", " + 0", f" + {n} + 0")

    def change_variable(self, n):
        self.project.env["TILE"] = str(n)

    def change_setting(self, n):
        self.project.configure(f"config-settings.cmake.define.SETTING = {n}")

    def change_by_adding(self, n):
        self.project.write({f"csrc/more/{n}.c": f"int added{n} = {n};"})

    def change_by_deleting(self, n):
        for path in self.project.root.glob("csrc/more/*.c"):
            path.unlink()
        self.project.write({f"src/demo/{n}.py": ""})

    def change_by_renaming(self, n):
        old = next(self.project.root.glob("src/demo/[!_]*.py"), None)
        old = old or self.project.write({"src/demo/a.py": ""}).root / "src/demo/a.py"
        old.rename(old.with_name(f"renamed{n}.py"))


def assert_incremental_builds_are_clean(changing, changes):
    last = changing.wheel()
    for number, change in enumerate(changes, 2):
        change(number)
        wheel = changing.wheel()
        assert wheel != last, change.__name__
        assert wheel == changing.wheel_of_a_new_clone(), change.__name__
        last = wheel
