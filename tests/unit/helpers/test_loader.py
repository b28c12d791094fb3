"""The loader, as a copy inside a made-up package, against a stub torch."""

import ast
import importlib
import json
import shutil
import sys
import sysconfig
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from types import SimpleNamespace

import pytest

PYTHON = Path(__file__).parents[3] / "python"
SOURCE = PYTHON / "torchwheel/helpers/_loader.py"
INDEX = "https://torch.invalid/whl/"
CPU = {
    "format": 1,
    "distribution": "fast-ops-cpu",
    "version": "0.1.0",
    "target": "cpu",
    "torch": "2.13.0",
    "requires": "torch==2.13.0",
    "stable_abi": None,
    "archs": [],
    "torch_index": INDEX + "cpu",
}
CUDA = CPU | {"distribution": "fast-ops", "target": "cu130", "torch_index": INDEX + "cu130"}
ROCM = CPU | {
    "distribution": "fast-ops-rocm7.1",
    "target": "rocm7.1",
    "torch_index": INDEX + "rocm7.1",
}
XPU = CPU | {"target": "xpu", "torch_index": INDEX + "xpu"}
STABLE = {"requires": "torch>=2.10", "stable_abi": "2.10"}


class StubTorch:
    """Loads an empty file. Any other fails, its text being the dynamic loader's message."""

    def __init__(self, version, gpu):
        local = version.partition("+cu")[2]
        self.__version__ = version
        self.version = SimpleNamespace(cuda=f"{local[:-1]}.{local[-1]}" if local else None)
        if "+rocm" in version:  # ROCm 10 still has HIP 7
            self.version.hip = version.partition("+rocm")[2].replace("10.0", "7.16") + ".1"
        if "+xpu" in version:
            self.version.xpu = "20250300"
        self.ops = SimpleNamespace(load_library=self.load_library)
        self.cuda = SimpleNamespace(
            is_available=lambda: gpu is not None,
            get_device_capability=lambda: gpu,
            current_device=lambda: 0,
            get_device_properties=lambda _: SimpleNamespace(gcnArchName=gpu),
            get_device_name=lambda: "Stub GPU",
        )
        self.loaded = []

    def load_library(self, path):
        if message := Path(path).read_text():
            raise OSError(f"Could not load this library: {path}") from OSError(message)
        self.loaded.append(Path(path))


@pytest.fixture
def torch(monkeypatch):
    def use(version="2.13.0+cpu", gpu=None):
        stub = StubTorch(version, gpu)
        monkeypatch.setitem(sys.modules, "torch", stub)
        return stub

    return use


@pytest.fixture
def package(tmp_path):
    return tmp_path / "site [é]" / "fast_ops"


@pytest.fixture
def install(package, monkeypatch):
    """Write the package with a record and empty libraries, and import its loader."""

    def write(record=CPU, files=("_C.so",)):
        touch(package, "__init__.py", *files)
        shutil.copy(SOURCE, package)
        if record is not None:
            content = record if isinstance(record, bytes) else json.dumps(record).encode()
            (package / "_torchwheel.json").write_bytes(content)
        monkeypatch.syspath_prepend(package.parent)
        return importlib.import_module("fast_ops._loader")

    monkeypatch.delenv("TORCHWHEEL_SKIP_CHECKS", raising=False)
    yield write
    for name in [name for name in sys.modules if name.partition(".")[0] == "fast_ops"]:
        del sys.modules[name]


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


def dist_info(package, name, owns="fast_ops/__init__.py"):
    touch(package.parent, f"{name}.dist-info/RECORD")
    (package.parent / f"{name}.dist-info/RECORD").write_text(f"other.py,,\n{owns},sha256=x,0\n")


def refusal(loader):
    with pytest.raises(loader.LoadError) as caught:
        loader.load_library("_C")
    assert isinstance(caught.value, ImportError)
    return str(caught.value)


def test_the_source_needs_only_the_standard_library_of_python_3_9():
    nodes = list(ast.walk(ast.parse(SOURCE.read_text(), feature_version=(3, 9))))
    names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    names += [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    assert {name.partition(".")[0] for name in names} <= sys.stdlib_module_names


def test_the_kernels_use_the_one_source():
    assert (PYTHON / "torchwheel_kernels/_loader.py").samefile(SOURCE)


@pytest.mark.parametrize("file", ["_C.so", "lib_C.so", "_C.abi3.so", "_C.cpython-38-x.so"])
def test_finds_each_spelling_and_loads_it_once(install, torch, package, file):
    stub, loader = torch(), install(files=[file, "_C2.so", "lib_Cx.so"])
    assert loader.load_library("_C") == loader.load_library("_C") == package / file
    assert stub.loaded == [package / file]


def test_prefers_the_library_for_this_python(install, torch):
    torch()
    ours = "_C" + EXTENSION_SUFFIXES[0]
    assert install(files=["_C.cpython-30-x.so", ours]).load_library("_C").name == ours


def test_a_missing_library_names_the_folder_and_what_it_holds(install, torch, package):
    torch()
    message = refusal(install(files=["_other.so"]))
    assert str(package) in message
    assert "it has: _other.so" in message


def test_searches_every_folder_of_an_editable_install(install, torch, tmp_path):
    torch()
    loader = install(record=None, files=[])
    touch(tmp_path, "built/_C.so")
    assert "no library _C" in refusal(loader)
    sys.modules["fast_ops"].__path__.append(str(tmp_path / "built"))
    assert loader.load_library("_C") == tmp_path / "built/_C.so"


def test_a_symlinked_loader_looks_beside_the_link(install, torch, package):
    torch()
    install()
    (package / "_linked.py").symlink_to(SOURCE)
    assert importlib.import_module("fast_ops._linked").build_info() == CPU


@pytest.mark.parametrize(
    ("record", "found"),
    [
        (CPU, "2.13.0+cpu"),
        (CPU, "2.13.0"),
        (CPU, "2.13.0+cu130"),
        (CPU | {"requires": "torch == 2.13"}, "2.13.0+cpu"),
        (CPU | {"requires": "torch==2.14.0.dev2026"}, "2.14.0.dev2026+cpu"),
        (CUDA, "2.13.0+cu130"),
        (CUDA | {"target": "cu1310"}, "2.13.0+cu130"),
        (CUDA, "2.13.0+cu132"),
        (CPU | STABLE, "2.10.0+cpu"),
        (CPU | STABLE, "2.13.0a0+git123"),
        (CPU | STABLE, "2.14.0.dev2026"),
        (CPU | STABLE, "unknown"),
        (CUDA | STABLE, "2.10.0+cu128"),
    ],
)
def test_accepts_a_torch_that_suits(install, torch, package, record, found):
    stub = torch(found)
    install(record).load_library("_C")
    assert stub.loaded == [package / "_C.so"]


@pytest.mark.parametrize(
    ("record", "found", "reason"),
    [
        (CPU, "2.14.0+cpu", "that release alone"),
        (CPU, "2.13.1+cpu", "that release alone"),
        (CPU, "2.13.0a0+git123", "that release alone"),
        (CPU, "2.14.0.dev2026", "that release alone"),
        (CPU | {"a-later-field": 1}, "2.14.0+cpu", "that release alone"),
        (CPU | STABLE, "2.9.1+cpu", "2.10 or later"),
        (CUDA, "2.13.0+cpu", "a CUDA build of torch"),
        (CUDA | STABLE, "2.13.0+cpu", "a CUDA build of torch"),
        (CUDA, "2.13.0+cu126", "CUDA 13 libraries"),
        (CUDA | {"stable_abi": "2.10"}, "2.13.0+cu126", "CUDA 13 libraries"),
    ],
)
def test_refuses_another_torch_before_loading(install, torch, record, found, reason):
    stub, target = torch(found), record["target"]
    message = refusal(install(record))
    assert f"built for torch 2.13.0 ({target}), found {found}; install with" in message
    assert f"pip install torch==2.13.0+{target} --index-url {INDEX}{target}\n" in message
    assert reason in message
    assert stub.loaded == []


def test_a_torch_from_the_default_index_is_asked_for_without_its_variant(install, torch):
    torch()
    message = refusal(install(CUDA | {"torch_index": None}))
    assert "pip install --force-reinstall torch==2.13.0\n" in message


def test_the_user_may_try_anyway(install, torch, package, monkeypatch):
    torch("2.14.0+cpu")
    loader = install()
    monkeypatch.setenv("TORCHWHEEL_SKIP_CHECKS", "0")
    assert "TORCHWHEEL_SKIP_CHECKS=1" in refusal(loader)
    monkeypatch.setenv("TORCHWHEEL_SKIP_CHECKS", "1")
    assert loader.load_library("_C") == package / "_C.so"


@pytest.mark.parametrize(
    ("record", "found", "advice"),
    [
        (CPU, "2.14.0+cpu", "built for torch 2.13.0 (cpu), found 2.14.0+cpu; install with"),
        (CPU, "2.13.0+cpu", "torch meets this wheel's requirement"),
        (CPU | {"requires": None}, "2.13.0+cpu", "does not require a particular torch"),
        (None, "2.13.0+cpu", "no usable build record"),
    ],
)
def test_a_failed_load_quotes_the_dynamic_loader_and_blames_torch_only_if_it_differs(
    install, torch, package, monkeypatch, record, found, advice
):
    torch(found)
    loader = install(record)
    monkeypatch.setenv("TORCHWHEEL_SKIP_CHECKS", "1")
    (package / "_C.so").write_text("undefined symbol: _ZN3c105ErrorE")
    message = refusal(loader)
    assert "undefined symbol: _ZN3c105ErrorE" in message
    assert advice in message
    assert ("pip install torch" in message) == (found != "2.13.0+cpu")
    (package / "_C.so").write_text("")
    assert loader.load_library("_C") == package / "_C.so"


@pytest.mark.parametrize(
    "record",
    [
        None,
        b"",
        b'{"format": 1, "requires": "tor',
        b"\xff\xfe\xfd",
        b"[1]",
        CUDA | {"format": 2},
        CPU | {"requires": "torch~=banana", "stable_abi": "soon"},
        dict.fromkeys(CPU, 7) | {"format": 1},
    ],
)
def test_a_record_that_cannot_be_trusted_forbids_nothing(install, torch, package, record):
    torch("2.14.0+cpu")
    loader = install(record)
    assert loader.load_library("_C") == package / "_C.so"
    assert loader.build_info() == (record if isinstance(record, dict) else None)


@pytest.mark.parametrize(
    ("source", "state"),
    [
        ("raise ModuleNotFoundError(name='torch')", "is not installed"),
        ("import torchs_own_dependency", "fails to import (No module named 'torchs_own"),
        ("raise OSError('libcudnn.so.9')", "fails to import (libcudnn.so.9)"),
    ],
)
def test_tells_a_missing_torch_from_a_broken_one(install, package, monkeypatch, source, state):
    monkeypatch.delitem(sys.modules, "torch", raising=False)
    touch(package.parent, "torch.py")
    (package.parent / "torch.py").write_text(source)
    message = refusal(install())
    assert state in message
    assert "pip install torch==2.13.0+cpu" in message


@pytest.mark.parametrize("record", [CPU, CUDA, None])
def test_refuses_distributions_installed_over_each_other(install, torch, package, record):
    stub, loader = torch(), install(record)
    dist_info(package, "fast_ops-0.1.0")
    dist_info(package, "fast_ops_cpu-0.1.0")
    assert "pip uninstall fast-ops fast-ops-cpu\n" in refusal(loader)
    assert stub.loaded == []


def test_finds_the_twin_of_a_distribution_named_unlike_its_package(install, torch, package):
    torch()
    loader = install(CPU | {"distribution": "Acme.Kernels-cpu"})
    dist_info(package, "acme_kernels_cpu-0.1.0")
    dist_info(package, "acme_kernels_cu130-0.1.0", owns="fast_ops/_loader.py")
    assert "pip uninstall acme-kernels-cpu acme-kernels-cu130\n" in refusal(loader)


@pytest.mark.parametrize(
    ("neighbour", "owns"),
    [
        ("fast_ops_server-1.0", "fast_ops_server/__init__.py"),
        ("fast_ops_plugin-1.0", "fast_ops/plugin/__init__.py"),
        ("fast_ops_cpu-0.0.9", "fast_ops/__init__.py"),
    ],
)
def test_a_like_name_is_not_a_clash(install, torch, package, neighbour, owns):
    torch()
    loader = install()
    dist_info(package, "fast_ops_cpu-0.1.0")
    dist_info(package, neighbour, owns)
    touch(package.parent, "fast_ops_without_record-1.0.dist-info/METADATA")
    assert loader.load_library("_C") == package / "_C.so"


def test_a_healthy_import_reads_only_the_build_record(install, torch, package, monkeypatch):
    stub, loader = torch("2.13.0+cu130", gpu=(9, 0)), install(CUDA, ["_C.so", "smoke/_C.so"])
    del stub.cuda  # so that any question about the GPU fails
    dist_info(package, "fast_ops-0.1.0")
    dist_info(package, "torch-2.13.0", owns="torch/__init__.py")
    read, read_bytes = [], Path.read_bytes
    monkeypatch.setattr(Path, "read_bytes", lambda path: read.append(path) or read_bytes(path))
    assert loader.load_library("_C") == package / "_C.so"
    assert read == [package / "_torchwheel.json"]


@pytest.mark.parametrize(
    ("gpu", "archs", "best"),
    [
        ((8, 9), "sm75 sm80 sm86 sm90", "sm86"),
        ((8, 0), "sm75 sm86 sm90", None),
        ((9, 0), "sm90 sm90a", "sm90a"),
        ((10, 0), "sm90 sm120", None),
        ((10, 0), "sm100 sm100a sm100f", "sm100a"),
        ((10, 3), "sm100 sm100a sm100f", "sm100f"),
        ((10, 3), "sm100a", None),
        ((12, 0), "sm100f", None),
        ((12, 1), "sm120", "sm120"),
        ((8, 7), "sm80 sm86", None),
        ((8, 7), "sm80 sm87", "sm87"),
        ((8, 9), "sm80 sm87", "sm80"),
        ((10, 1), "sm100 sm100f", None),
        ((11, 0), "sm100 sm101", "sm101"),
        ((12, 0), "8.0+PTX 9.0+PTX", "9.0+PTX"),
        ((8, 9), "8.0 8.7+PTX", "8.0"),
        ((7, 5), "8.0+PTX", None),
        ((10, 0), "9.0a+PTX", None),
        ((9, 0), "Hopper sm9 smoke", None),
    ],
)
def test_select_arch(install, gpu, archs, best):
    select_arch = install().select_arch
    assert select_arch(gpu, archs.split()) == select_arch(gpu, reversed(archs.split())) == best


@pytest.mark.parametrize(
    ("found", "gpu", "folders", "chosen"),
    [
        ("2.13.0+cu130", (9, 0), ". sm90 sm100", "sm90"),
        ("2.13.0+cu130", (8, 0), ". sm90 sm100", "."),
        ("2.13.0+cu130", None, ". sm90 sm100", "."),
        ("2.13.0+cu130", None, "sm100 sm90a sm90", "sm90"),
        ("2.13.0+cu130", (13, 0), "sm90 sm120", "sm120"),
        ("2.13.0+cu130", (8, 7), ". sm80", "."),
        ("2.13.0+cu132", (8, 7), ". sm80", "sm80"),
    ],
)
def test_picks_the_folder_for_the_gpu(install, torch, package, found, gpu, folders, chosen):
    torch(found, gpu)
    files = [f"{folder}/_C.so" for folder in folders.split()]
    loader = install(CUDA | {"archs": ["9.0", "12.0+PTX"]}, [*files, "sm130/_other.so"])
    assert loader.load_library("_C") == package / chosen / "_C.so"


@pytest.mark.parametrize("archs", [["9.0", "10.0"], 7])
def test_no_kernel_for_this_gpu(install, torch, archs):
    torch("2.13.0+cu130", gpu=(12, 0))
    message = refusal(install(CUDA | {"archs": archs}, ["sm90/_C.so", "sm100/_C.so"]))
    assert "Stub GPU (compute capability 12.0); it has sm90, sm100." in message
    assert "archs include 12.0" in message


def test_another_current_gpu_does_not_load_a_second_copy(install, torch, package):
    stub, loader = torch("2.13.0+cu130", gpu=(9, 0)), install(CUDA, ["sm80/_C.so", "sm90/_C.so"])
    loader.load_library("_C")
    stub.cuda.get_device_capability = lambda: (8, 0)
    loader.load_library("_C")
    assert stub.loaded == [package / "sm90/_C.so"]


def test_a_gpu_that_cannot_be_asked_is_not_guessed(install, torch):
    def forked():
        raise RuntimeError("Cannot re-initialize CUDA in forked subprocess")

    torch("2.13.0+cu130", gpu=(9, 0)).cuda.get_device_capability = forked
    assert "forked subprocess" in refusal(install(CUDA, ["_C.so", "sm90/_C.so"]))


@pytest.mark.parametrize("folder", [".", "sm90"])
def test_imports_an_extension_module_as_a_submodule(install, torch, package, folder):
    # One of the interpreter's own extension modules saves compiling one.
    real = next(Path(sysconfig.get_config_var("DESTSHARED")).glob("mmap.*.so"), None)
    if real is None:
        pytest.skip("this interpreter has mmap built in")
    torch("2.13.0+cu130", gpu=(9, 0))
    loader = install(CUDA, [f"{folder}/{real.name}"])
    shutil.copy(real, package / folder)
    module = loader.import_extension("mmap")
    assert module.__file__ == str(package / folder / real.name)
    assert module.PAGESIZE > 0
    assert module is loader.import_extension("mmap") is sys.modules["fast_ops"].mmap
    assert module is importlib.import_module("fast_ops.mmap")


@pytest.mark.parametrize(
    ("found", "file", "message"),
    [
        ("2.13.0+cpu", "_C.abi3.so", "file too short"),
        ("2.14.0+cpu", "_C.abi3.so", "built for torch 2.13.0"),
        ("2.13.0+cpu", "_C.cpython-38-x.so", "for this Python .* _C.cpython-38-x.so"),
    ],
)
def test_explains_an_extension_module_that_fails(install, torch, found, file, message):
    torch(found)
    loader = install(files=[file])
    with pytest.raises(loader.LoadError, match=message):
        loader.import_extension("_C")
    assert "fast_ops._C" not in sys.modules


@pytest.mark.parametrize(
    ("record", "variant", "reason"),
    [
        (ROCM, "rocm7.1", None),
        (ROCM, "rocm7.2", None),
        (ROCM | {"target": "rocm10.0"}, "rocm10.0", None),
        (XPU, "xpu", None),
        (CPU, "rocm7.1", None),
        (ROCM, "cu130", "It needs a ROCm build of torch"),
        (ROCM, "rocm6.4", "It needs the ROCm 7 libraries, and this torch has 6.4"),
        (XPU, "cpu", "It needs an XPU build of torch"),
        (CUDA, "rocm7.1", "It needs a CUDA build of torch"),
    ],
)
def test_a_wheel_for_one_kind_of_gpu_refuses_anothers_torch(
    install, torch, record, variant, reason
):
    torch(f"2.13.0+{variant}")
    loader, target = install(record), record["target"]
    if reason:
        assert reason in (message := refusal(loader))
        assert f"pip install torch==2.13.0+{target} --index-url {INDEX}{target}\n" in message
    else:
        assert loader.load_library("_C").name == "_C.so"


@pytest.mark.parametrize(
    ("variant", "gpu", "folder"),
    [
        ("rocm7.1", "gfx942:sramecc+:xnack-", "gfx942"),
        ("rocm7.1", "gfx1100", "gfx1100"),
        ("rocm7.1", "gfx1151", "gfx11-generic"),
        ("rocm7.1", "gfx908", "fast_ops"),
        ("rocm7.1", None, "fast_ops"),
        ("cu130", (9, 0), "sm90"),
    ],
)
def test_the_folder_for_an_amd_gpu(install, torch, variant, gpu, folder):
    torch(f"2.13.0+{variant}", gpu)
    folders = (".", "gfx942", "gfx1100", "gfx11-generic", "sm90")
    loader = install(None, [f"{it}/_C.so" for it in folders])
    assert loader.load_library("_C").parent.name == folder


@pytest.mark.parametrize(("record", "variable"), [(XPU, "xpu"), (ROCM, "hip")])
def test_a_label_is_believed_unless_version_py_denies_it(install, torch, record, variable):
    version = torch(f"2.13.0+{record['target']}").version
    loader = install(record)
    setattr(version, variable, None)
    assert "build of torch" in refusal(loader)
    delattr(version, variable)
    assert loader.load_library("_C").name == "_C.so"


def test_an_amd_gpu_without_a_folder_is_named(install, torch):
    torch("2.13.0+rocm7.1", "gfx90a:xnack-")
    assert "Stub GPU (gfx90a); it has gfx942" in refusal(install(ROCM, ["gfx942/_C.so"]))


def test_a_rocm_wheel_over_another_variant_is_refused(install, torch, package):
    torch("2.13.0+rocm7.1")
    loader = install(ROCM | {"distribution": "other-name-rocm7.1"})
    dist_info(package, "other_name_rocm7_1-1.0")
    dist_info(package, "other_name_xpu-1.0")
    assert "pip uninstall other-name-rocm7-1 other-name-xpu" in refusal(loader)
