"""Tiny wheels, among them a torch whose library really differs from release to release."""

import functools
import subprocess
import tempfile
from pathlib import Path

from wheel.wheelfile import WheelFile

PLATFORM = "manylinux_2_28_x86_64"

TORCH_INIT = """\
import ctypes, os, pathlib, types
from . import version
__version__ = version.__version__
ctypes.CDLL(str(pathlib.Path(__file__).parent / "lib" / "libc10.so"))
ops = types.SimpleNamespace(load_library=lambda path: ctypes.CDLL(str(path)))
def _no_gpu():
    raise AssertionError("Torch not compiled with CUDA enabled")
# STUB_GPU=86 stands for a machine with a GPU of that capability.
_gpu = () if os.environ.get("CUDA_VISIBLE_DEVICES") == "" else os.environ.get("STUB_GPU", "")
cuda = types.SimpleNamespace(
    is_available=lambda: bool(_gpu),
    get_device_capability=lambda: tuple(map(int, _gpu)),
    current_device=_no_gpu,
)
_declared = any(pathlib.Path(__file__).parents[1].glob("*.dist-info/entry_points.txt"))
if _declared and os.environ.get("TORCH_DEVICE_BACKEND_AUTOLOAD", "1") == "1":
    import importlib.metadata
    for _backend in importlib.metadata.entry_points(group="torch.backends"):
        _backend.load()()
"""


def write_files(folder, files):
    """Write a map of relative names to text or bytes. None deletes the file."""
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            path.unlink(missing_ok=True)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


@functools.cache
def shared_library(source, *flags):
    """The bytes of a library compiled from C."""
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "out.so")
        command = ["cc", "-shared", "-fPIC", "-xc", "-", "-xnone", "-o", output, *flags]
        subprocess.run(command, input=source, text=True, check=True)
        return output.read_bytes()


def make_wheel(folder, name, version, files=None, *, requires=(), tag="py3-none-any"):
    stem = f"{name.replace('-', '_')}-{version}"
    metadata = [f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"]
    metadata += [f"Requires-Dist: {requirement}\n" for requirement in requires]
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{stem}-{tag}.whl"
    with WheelFile(path, "w") as wheel:
        for member, content in (
            {f"{name.replace('-', '_')}.py": ""} if files is None else files
        ).items():
            wheel.writestr(member, content)
        wheel.writestr(f"{stem}.dist-info/METADATA", "".join(metadata))
        wheel.writestr(
            f"{stem}.dist-info/WHEEL", f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tag}\n"
        )
    return path


def digits(release):
    return "".join(filter(str.isdigit, release))


def torch_symbol(release):
    """The one function that the stub torch of this release exports, and no other does."""
    return f"_ZN3c107releaseILi{digits(release)}EEEiv"


def version_py(release, variant):
    cuda = f"{variant[2:-1]}.{variant[-1]}" if variant.startswith("cu") else None
    return f"__version__ = '{release}+{variant}'\ncuda: object = {cuda!r}\n"


def stub_torch(folder, release="2.13.0", variant="cpu", *, label=..., requires=()):
    """`label` is the file's local version: the variant, as on PyTorch's index, or None for PyPI."""
    label = variant if label is ... else label
    symbol, number = torch_symbol(release), digits(release)
    files = {
        "torch/__init__.py": TORCH_INIT,
        "torch/version.py": version_py(release, variant),
        "torch/include/stub.h": f'int torch_release(void) __asm__("{symbol}");\n',
        "torch/lib/libc10.so": shared_library(
            f"int {symbol}(void) {{ return {number}; }}", "-Wl,-soname,libc10.so"
        ),
    }
    version = f"{release}+{label}" if label else release
    return make_wheel(
        folder, "torch", version, files, requires=requires, tag=f"py3-none-{PLATFORM}"
    )


def stub_companion(folder, name, release, variant, *, label=..., requires=()):
    label = variant if label is ... else label
    files = {
        f"{name}/__init__.py": "",
        f"{name}/version.py": f"__version__ = '{release}+{variant}'\n",
    }
    version = f"{release}+{label}" if label else release
    return make_wheel(folder, name, version, files, requires=requires, tag=f"py3-none-{PLATFORM}")


def script(path, body):
    write_files(path.parent, {path.name: f"#!/bin/sh\n{body}\n"})
    path.chmod(0o755)
    return path


def stub_toolkit(home, release="13.0", compiles="exit 0"):
    """A CUDA toolkit that answers questions. `compiles` is what its nvcc does when given work."""
    nvcc = f"""case "$1" in
        --version) echo "Cuda compilation tools, release {release}, V{release}.88" ;;
        --list-gpu-code) printf 'sm_%s\\n' 75 80 86 90 100 120 ;;
        *) {compiles} ;;
    esac"""
    script(home / "bin/nvcc", nvcc)
    files = {"include/crt/host_config.h": "#if __GNUC__ > 98\n", "lib64/libcudart.so": ""}
    return write_files(home, files)
