"""The real nvcc, with a stub torch: edits that one of its passes sees, threads, and kills."""

import json
import os

import pytest

from support.caches import Runners, usage, wheel_hash
from support.processes import killing
from support.projects import finish
from torchwheel.toolchain.caches import CacheCounts, Ccache, Sccache

BY_PASS = """\
#ifndef __CUDA_ARCH__
#include "host.h"
#define NUMBER 0
#elif __CUDA_ARCH__ == 800
#include "old.h"
#else
#include "new.h"
#endif
__global__ void put(int *to) { *to = NUMBER; }
"""


def two_archs(runners, name, cache, storage="cache"):
    return runners.clone(name, cache, storage).replace("torchwheel.toml", '"8.0"', '"8.0", "9.0"')


@pytest.mark.parametrize("kind", [Ccache, Sccache])
def test_an_edit_that_only_one_pass_sees_is_compiled(tmp_path, real_env, kind):
    """`nvcc -E` shows one arch, and not the host."""
    project = two_archs(Runners(tmp_path, real_env, "cmake", "cu130"), "a", kind.name)
    project.write({"csrc/kernel.cu": BY_PASS, "csrc/host.h": "int on_host = 1;\n"})
    project.write(dict.fromkeys(("csrc/old.h", "csrc/new.h"), "#define NUMBER 1\n"))

    def library():
        project.run("dev", "cu130", "--", "true")
        return project.work("venv/lib/*/site-packages/demo/_C.so").read_bytes()

    last = library()
    assert not usage(project, kind).uncached
    for name in ("old", "host", "new"):  # the first also ends the stripping
        project.replace(f"csrc/{name}.h", "1", "2")
        assert last != (last := library()), name


def test_the_passes_hold_no_trace_of_the_folder(tmp_path, real_env):
    """A new file has ccache preprocess, as it does for an sdist."""
    runners = Runners(tmp_path, real_env, "setuptools", "cu130")
    first, second = (two_archs(runners, name, "ccache") for name in ("a", "b c/ü"))

    for project in (first, second.write({"include/new.h": ""})):
        project.run("dev", "cu130", "--", "true")

    assert usage(second, Ccache) == CacheCounts("ccache", hits=2)


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="threads need cores")
@pytest.mark.parametrize("backend", ["cmake", "setuptools"])
def test_neither_threads_nor_a_killed_step_show_in_the_wheel(tmp_path, real_env, backend):
    runners = Runners(tmp_path, real_env, backend, "cu130")
    plain, threaded = two_archs(runners, "a", "none"), two_archs(runners, "bb", "ccache")
    (first,) = plain.run("build", "--json").json["builds"]
    (known,) = plain.root.glob(".torchwheel/memory/*")
    assert json.loads(known.read_text())["is_whole"]
    threaded.write({known.relative_to(plain.root): known.read_text()})

    (second,) = threaded.run("build", "--json").json["builds"]

    assert (first["compile"]["threads"], second["compile"]["threads"]) == (1, 2)
    assert usage(threaded, Ccache) == CacheCounts("ccache", misses=2)
    assert wheel_hash(threaded) == wheel_hash(plain)

    for program, file, cache in (("cicc", "kernel", "ccache"), ("cc1plus", "host", "sccache")):
        project = two_archs(runners, program, cache, storage=program)
        run = killing(project.start("build", "--jobs=2", "--json"), project, program, file)
        (build,) = finish(run).json["builds"]
        assert any("was retried with 1 at a time" in note for note in build["notes"])
        assert wheel_hash(project) == wheel_hash(plain)
