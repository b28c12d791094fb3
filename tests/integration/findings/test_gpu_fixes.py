"""A build that asks one GPU for its arch, and the two ways out."""

import pytest

from support.advice import proves, set_keys
from support.binaries import source_with_gpu_code

COMPILES = f"""\
    import torch
    code = {source_with_gpu_code("sm_80", "sm_90")!r}
    if torch.cuda.is_available() and torch.cuda.get_device_capability(0) == (8, 0):
        code = {source_with_gpu_code("sm_80")!r}
    Path("src/demo/_kernels.c").write_text(code)
    torch = """


@proves("archs-from-one-gpu")
@pytest.mark.parametrize("way", [r"archs = \[.*?\]", r"env = \{.*\}"])
def test_only_the_first_gpu_is_asked(cuda_project, way):
    project = cuda_project.configure('archs = ["8.0", "9.0"]', "cu130")
    fix = yield project.replace("backend.py", "    torch = ", COMPILES)
    set_keys(project, fix.part(way))
