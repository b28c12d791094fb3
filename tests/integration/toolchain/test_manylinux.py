"""`manylinux`: the glibc that is linked against, named in the tag, and run on."""

import pytest

from support.managed import managed_project
from support.projects import QUICK, SOURCE

GETTID = "#define _GNU_SOURCE\n#include <unistd.h>\nint new(void) { return gettid(); }\n"
STRLCPY = '#include <string.h>\nint new(char *to) { return strlcpy(to, "x", 2); }\n'


@pytest.mark.parametrize(
    ("source", "came", "level"),
    [(GETTID, "gettid came with glibc 2.30", "2_34"), (STRLCPY, "strlcpy came with", "2_39")],
    ids=["gettid", "strlcpy"],
)
@pytest.mark.lengthy
def test_a_call_that_is_too_new_names_the_level_on_which_it_builds_and_runs(
    tmp_path, stub_env, source, came, level
):
    files = QUICK | {"src/demo/_C.c": source + SOURCE}
    project = managed_project(tmp_path / "project", stub_env, files)

    text = project.refusal()
    assert came in text
    assert f'set manylinux = "{level}"' in text

    project.replace("torchwheel.toml", "\n[targets", f'manylinux = "{level}"\n[targets')
    (build,) = project.run("build", "--json").json["builds"]
    assert build["file"].endswith(f"manylinux_{level}_x86_64.whl")
    assert f"glibc {level.replace('_', '.')}" in build["checked"]
