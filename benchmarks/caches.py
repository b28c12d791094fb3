"""ccache against sccache: a cold compile, a hit, and a sixth arch added to five."""

import argparse
import os
import statistics
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from measure import REPOSITORY, Run, print_table, run

from torchwheel.toolchain.caches import Ccache, CompilerCache, Sccache

sys.path.append(str(REPOSITORY / "tests"))
from support.caches import Runners

ARCHS = (75, 80, 86, 89, 90, 100)
# The time goes to cicc and ptxas, as in an attention or a GEMM kernel, and not to headers.
KERNELS = """\
template <int N> __global__ void mix(float *x) {
  float a[16];
  for (int i = 0; i < 16; ++i) a[i] = x[threadIdx.x + i * N];
#pragma unroll
  for (int r = 0; r < 6; ++r)
#pragma unroll
    for (int i = 0; i < 16; ++i) a[i] = sinf(a[(i + r + N) % 16]) * a[i] + r;
  for (int i = 0; i < 16; ++i) x[threadIdx.x + i * N] = a[i];
}
template <int N> void launch(float *x) {
  mix<N><<<1, 32>>>(x);
  if constexpr (N > 1) launch<N - 1>(x);
}
void all(float *x) { launch<2>(x); }
"""
HOST = '#include <regex>\nbool has(char *s) { return std::regex_search(s, std::regex("a+")); }\n'


def nvcc(archs: int) -> list[str]:
    codes = [f"-gencode=arch=compute_{sm},code=sm_{sm}" for sm in ARCHS[:archs]]
    return ["cached-nvcc", "-O3", *codes, "-c", "../tree/mix.cu", "-o", "mix.o"]


GXX = ["g++", "-O2", "-c", "../tree/has.cpp", "-o", "has.o"]
STEPS = {
    "C++, cold": GXX,
    "C++, again": GXX,
    "five archs, cold": nvcc(5),
    "five archs, again": nvcc(5),
    "a sixth arch": nvcc(6),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds = parser.parse_args().rounds
    runs: dict[tuple[str, str], list[Run]] = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        project = Runners(Path(folder), os.environ, "setuptools", "cu130").clone("a", "sccache")
        project.run("build")  # for its toolchain, whose wrappers serve both caches
        work, cache_folder = project.work("tree").parent, project.env["TORCHWHEEL_CACHE_DIR"]
        (work / "tree/mix.cu").write_text(KERNELS)
        (work / "tree/has.cpp").write_text(HOST)
        program = next(Path(cache_folder).glob("toolchains/sccache-*/bin/sccache"))
        tools = {"PATH": f"{work}/toolchain/bin:{os.defpath}", "NVCC_CCBIN": "g++"}
        for number in range(rounds):
            empty = dict.fromkeys(("CCACHE_DIR", "SCCACHE_DIR"), f"{folder}/round-{number}")
            caches: list[CompilerCache] = [Ccache(work, "a"), Sccache(work, "a", program)]
            for cache in caches:
                env = tools | cache.variables() | empty | {"SCCACHE_CONF": os.devnull}
                for name, command in STEPS.items():
                    runs[name, cache.name].append(run(cache.around(command), work / "build", env))

    def row(name: str) -> list[str]:
        cpu, wall = (
            [
                statistics.median(getattr(it, kind) for it in runs[name, cache.name])
                for cache in caches
            ]
            for kind in ("cpu_seconds", "seconds")
        )
        return [name, *(f"{it:.2f}" for it in (*cpu, cpu[0] / cpu[1], wall[0] / wall[1]))]

    header = ["compile", "ccache, CPU s", "sccache, CPU s", "ratio of CPU", "ratio of wall time"]
    print_table(header, map(row, STEPS))


if __name__ == "__main__":
    main()
