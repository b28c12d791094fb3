"""What `init` finds that a build or a package needs, and where its tests are."""

import re
import tomllib

import pytest

SKBUILD = {"pyproject.toml": '[build-system]\nbuild-backend = "scikit_build_core.build"\n'}
TORCH_CODE = {"op.cpp": "#include <torch/library.h>\n"}
DECLARE = "FetchContent_Declare(Dep GIT_REPOSITORY https://example.org/dep.git GIT_TAG ${TAG})\n"
FETCH = "set(TAG v1)\n" + DECLARE + "FetchContent_MakeAvailable(dep)\n"
DEP = {"dep": {"git": "https://example.org/dep.git", "rev": "v1"}}


def requiring(*names):
    return {"pyproject.toml": f"[build-system]\nrequires = {list(names)}"}


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"setup.py": "import os, torch, numpy\nfrom setuptools import setup"}, ["numpy"]),
        ({"setup.py": "import numpy", **requiring("oldest-supported-numpy")}, None),
        ({"setup.py": "import pkg_resources", **requiring("setuptools")}, ["setuptools<82"]),
        ({"setup.py": "import pkg_resources", **requiring("setuptools<70")}, None),
        ({"setup.py": 'Extension("a", ["a.pyx"])', "a.pyx": ""}, ["Cython"]),
        ({"setup.py": 'import numpy\nsetup(setup_requires=["numpy<3", "other"])'}, ["numpy<3"]),
        ({"setup.py": "from demo import VERSION", "demo/__init__.py": "import yaml"}, ["PyYAML"]),
        ({"setup.py": "try:\n  import yaml\nexcept ImportError:\n  pass"}, None),
        ({"setup.py": "def unused():\n  import numpy"}, None),
        ({**SKBUILD, "CMakeLists.txt": "find_package(pybind11 REQUIRED)"}, ["pybind11"]),
    ],
)
def test_what_the_build_imports_without_declaring(guess, files, expected):
    assert guess(files).keys.get("build-requires") == expected


def test_a_plain_module_is_read_like_a_package(guess):
    keys = guess({"setup.py": 'setup(py_modules=["ops"])', "ops.py": "import numpy"}).keys
    assert keys["add-dependencies"] == ["numpy"]


def test_a_name_outside_the_table_is_never_installed(guess):
    guessed = guess(
        {"setup.py": "import torchvision, odd\nneeds = ['odd']", "demo/__init__.py": "import rare"}
    )
    assert {"build-requires", "add-dependencies"}.isdisjoint(guessed.keys)
    assert guessed.keys["companions"] == ["torchvision"]
    assert "setup.py:1 imports odd" in guessed.output
    assert "rare (demo/__init__.py:1)" in guessed.text


@pytest.mark.parametrize(
    ("module", "declared", "expected"),
    [
        ("import numpy, sympy, json", [], ["numpy"]),
        ("import numpy", ["NumPy>=1"], None),
        ("import numpy", ["scipy"], None),
        ("try:\n  import numpy\nexcept ImportError:\n  pass", [], None),
        ("if TYPE_CHECKING:\n  import numpy\ndef f():\n  import scipy\nf", [], None),
    ],
)
def test_what_the_package_imports_without_declaring(guess, module, declared, expected):
    files = {
        "setup.py": f"setup(install_requires={declared})",
        "src/demo/__init__.py": "from .ops import run",
        "src/demo/ops.py": module,
        "src/demo/unused.py": "import pandas",
    }
    assert guess(files).keys.get("add-dependencies") == expected


@pytest.mark.parametrize(
    ("init", "expected"),
    [
        ("from . import _C, ops", True),
        ("try:\n  from ._C import run\nexcept ImportError:\n  pass\nimport torch", True),
        ("import demo_cuda", True),
        ("def load():\n  ctypes.CDLL(path)\nload()", True),
        ("from . import ops, _C", None),
        ("from ._version import version\nimport torch\nfrom . import _C", None),
        ("def __getattr__(name):\n  return import_module(name)", None),
    ],
)
def test_an_extension_that_is_loaded_before_torch(guess, init, expected):
    files = {"demo/__init__.py": init, "demo/ops.py": "from torch import nn", **TORCH_CODE}
    guessed = guess({"setup.py": 'CppExtension("demo_cuda")', **files})
    assert guessed.keys.get("import-torch-first") is expected


@pytest.mark.parametrize(
    ("files", "live", "named"),
    [
        (
            {"setup.py": 'Extension(libraries=["z", "m", "cublas"], x=["-lnuma"])'},
            ["zlib", "libnuma"],
            "",
        ),
        (
            {"setup.py": 'libs = []\nif png():\n  libs += ["png"]\nExtension(libraries=libs)'},
            None,
            "libpng",
        ),
        ({"setup.py": 'if full():\n  Extension(libraries=["png"] + more)'}, ["libpng"], ""),
        ({"setup.py": 'Extension(libraries=["z"])', "vendor/z/z.c": ""}, None, ""),
        ({"setup.py": 'Extension(libraries=["z"] if os.name == "nt" else [])'}, None, ""),
        (
            {**SKBUILD, "CMakeLists.txt": "find_package(JPEG REQUIRED)\nfind_package(GSL)"},
            ["libjpeg-turbo"],
            "gsl",
        ),
        ({**SKBUILD, "CMakeLists.txt": "pkg_check_modules(A REQUIRED libzstd>=1)"}, ["zstd"], ""),
        ({"setup.py": "", "a.cpp": "#include <google/dense_hash_map>"}, ["sparsehash"], ""),
        (
            {
                "pyproject.toml": '[build-system]\nbuild-backend = "mesonpy"',
                "meson.build": "a = dependency('fftw3')\nb = dependency('gmp', required: false)",
            },
            ["fftw"],
            "gmp",
        ),
    ],
)
def test_a_library_is_live_only_if_the_build_is_sure_to_need_it(guess, files, live, named):
    guessed = guess(files)
    assert guessed.keys.get("libraries") == live
    assert re.findall(r"may (?:also )?use (\S+)", guessed.text) == named.split()
    assert "warning" not in guessed.output


def test_a_library_outside_the_table_is_said(guess):
    assert "needs the library odd" in guess({"setup.py": 'Extension(libraries=["odd"])'}).output


@pytest.mark.parametrize(
    ("cmake", "live", "commented"),
    [
        (FETCH, DEP, False),
        ("set(TAG v1)\n" + DECLARE, None, True),
        (f"if(NOT dep_FOUND)\n{FETCH}endif()", None, True),
        (f'option(TESTS "" OFF)\nif(TESTS)\n{FETCH}endif()', None, False),
        (f"set(ON_ ON)\nif(odd)\nset(ON_ OFF)\nendif()\nif(ON_)\n{FETCH}endif()", None, True),
        (f"#[[\n{FETCH}]]", None, False),
        (FETCH.replace("GIT_TAG", "PATCH_COMMAND a GIT_TAG"), None, True),
        (
            'CPMAddPackage("gh:a/dep@1.2")',
            {"dep": {"git": "https://github.com/a/dep.git", "rev": "v1.2"}},
            False,
        ),
        (
            (
                f"FetchContent_Declare(a URL https://example.org/a URL_HASH SHA256={'0' * 64})\n"
                "FetchContent_MakeAvailable(a)"
            ),
            {"a": {"url": "https://example.org/a", "sha256": "0" * 64}},
            False,
        ),
    ],
)
def test_a_source_is_live_only_if_the_build_is_sure_to_fetch_it(guess, cmake, live, commented):
    guessed = guess({**SKBUILD, "CMakeLists.txt": cmake})
    assert guessed.keys.get("sources") == live
    uncommented = re.sub(r"(?m)^# (?=\[|\w+ = )", "", guessed.text)
    assert tomllib.loads(uncommented).get("sources") == (DEP if commented else live)


def test_a_password_is_not_copied_out_of_cmake(guess):
    text = guess({**SKBUILD, "CMakeLists.txt": FETCH.replace("//", "//me:secret@")}).text
    assert "secret" not in text
    assert "declare it as [sources.dep]" in text


def test_pytests_own_setting_says_where_the_tests_are(guess):
    files = {"checks/test_a.py": "", "tests/test_b.py": ""}
    guessed = guess({"pyproject.toml": '[tool.pytest]\ntestpaths = ["checks"]', **files})
    assert "pytest {project}/checks" in guessed.text


def test_the_tests_are_named_and_left_commented_out(guess):
    extra = '[project]\nname = "a"\noptional-dependencies.test = ["hypothesis", "torch", "a[b]"]'
    files = {"my py/test/test_a.py": "", "lib/LICENSE": "", "lib/tests/test_b.py": ""}
    guessed = guess({"pyproject.toml": extra, **files})
    assert '# test-requires = ["pytest", "hypothesis"]\n' in guessed.text
    assert """# test-command = "pytest '{project}/my py/test'"\n""" in guessed.text
    assert "test-command" not in guessed.keys
    assert "No tests" not in guessed.text
    assert "No tests" in guess({"torchwheel.toml": None, "my py/test/test_a.py": None}).text


def by_cmake(text):
    backend = '[build-system]\nbuild-backend = "scikit_build_core.build"\n'
    return {"pyproject.toml": backend, "CMakeLists.txt": text}


def test_libraries_that_cmake_links_by_name(guess):
    text = """add_library(fmt f.cpp)
        find_library(J NAMES jpeg REQUIRED)
        target_link_libraries(a PRIVATE z fmt mine m)"""
    guessed = guess(by_cmake(text))
    assert guessed.keys["libraries"] == ["libjpeg-turbo", "zlib"]
    assert "warning" not in guessed.output


@pytest.mark.parametrize(
    ("text", "copy", "advice"),
    [
        ('option(USE_VENDORED_ZSTD "" ON)', {}, '"cmake.define.USE_VENDORED_ZSTD" = "OFF"'),
        ('option(A_SYSTEM_ZSTD "" OFF)', {}, '"cmake.define.A_SYSTEM_ZSTD" = "ON"'),
        ('option(A_SYSTEM_ZSTD "" OFF)', {"extern/zstd/a.c": ""}, ""),
        ('option(A_SYSTEM_ZSTD "" OFF)\nFetchContent_Declare(zstd)', {}, ""),
    ],
)
def test_an_own_copy_of_a_library_that_is_absent(guess, text, copy, advice):
    output = guess(by_cmake(text) | copy).output
    assert advice in output if advice else "warning" not in output


def test_a_package_that_setup_py_imports_brings_its_requirements(guess):
    script = 'import a\nsetup(name="a", install_requires=["rare"])'
    files = {"a/__init__.py": "import rare", "a.cpp": "#include <torch/extension.h>"}
    keys = guess({"setup.py": script} | files).keys
    assert keys["build-requires"] == ["rare"]
    assert "import-torch-first" not in keys


@pytest.mark.parametrize("start", ["file(DOWNLOAD", "ExternalProject_Add(a URL"])
def test_a_download_that_no_source_can_stand_for_is_named(guess, start):
    guessed = guess(by_cmake(f"{start} https://example.invalid/a.tgz)"))
    assert "CMakeLists.txt:1 may download a file" in guessed.text
