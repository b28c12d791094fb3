"""`[sources.NAME]`: fetched once, checked, locked, and handed to any backend."""

import hashlib
import io
import json
import tarfile

import pytest

from support.projects import CMAKE, Project
from support.stubs import write_files

FETCHES = """\
include(FetchContent)
FetchContent_Declare(Tiny URL "{url}")
FetchContent_MakeAvailable(Tiny)
target_include_directories(_C PRIVATE "${{tiny_SOURCE_DIR}}")
"""


def archive_with(number):
    header, packed = f"#define TINY {number}\n".encode(), io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        entry = tarfile.TarInfo("tiny-1.0/tiny.h")
        entry.size = len(header)
        archive.addfile(entry, io.BytesIO(header))
    return packed.getvalue()


def declare(project, **keys):
    table = "".join(f"{key} = {json.dumps(str(value))}\n" for key, value in keys.items())
    return project.configure(target_keys=f"[sources.tiny]\n{table}")


def number_in(project, *arguments):
    project.run("build", *arguments)
    return int(project.member("_C.so").partition("tiny is ")[2].partition("\0")[0])


@pytest.fixture
def served(index):
    write_files(index.folder, {"whl/tiny.tar": archive_with(1)})
    return {
        "url": f"{index.url}/whl/tiny.tar",
        "sha256": hashlib.sha256(archive_with(1)).hexdigest(),
    }


@pytest.fixture
def fetching(cmake_project, index):
    """Its own address for the source is one that only an undeclared build asks for."""
    write_files(index.folder, {"upstream/tiny.tar": archive_with(9)})
    says = '#include <tiny.h>\n#define S(x) #x\n#define T(x) S(x)\nchar *s = "tiny is " T(TINY);\n'
    lines = CMAKE["CMakeLists.txt"] + FETCHES.format(url=f"{index.url}/upstream/tiny.tar")
    return cmake_project.write({"CMakeLists.txt": lines, "csrc/demo.c": says})


@pytest.fixture
def repository(tmp_path):
    repository = Project(tmp_path / "tiny", {}).write({"tiny.h": "#define TINY 1\n"}).commit()
    repository.git("branch", "--move", "stable")
    return repository


@pytest.mark.lengthy
def test_an_archive_is_fetched_once_and_its_password_is_kept_nowhere(
    fetching, index, served, tmp_path
):
    index.login = "builder:hunter2"
    fetching.env["TORCHWHEEL_TORCH_INDEX"] = fetching.env["TORCHWHEEL_TORCH_INDEX"].replace(
        "//", "//builder:hunter2@"
    )
    declare(fetching, **served | {"url": served["url"].replace("//", "//builder:hunter2@")})

    printed = fetching.run("lock").text + fetching.run("build", "--locked", "--verbose").text
    assert number_in(fetching, "--force") == 1

    assert [path for path in index.requests if path.endswith(".tar")] == ["/whl/tiny.tar"]
    assert json.loads(fetching.member("torchwheel.json"))["sources"] == {"tiny": served["sha256"]}
    kept = [*fetching.root.glob("locks/*"), *fetching.root.glob(".torchwheel/records/*")]
    kept += filter(lambda path: path.is_file(), tmp_path.glob("cache/fetched/**/*"))
    assert "hunter2" not in printed + fetching.logs() + "".join(path.read_text() for path in kept)


def test_a_wrong_hash_stops_the_build_and_nothing_is_cached(fetching, served):
    declare(fetching, **served | {"sha256": "0" * 64})

    for _ in range(2):
        assert f"downloaded: {served['sha256']}" in fetching.refusal()
    assert "Building C object" not in fetching.logs()


@pytest.mark.lengthy
def test_a_branch_moves_only_when_asked_and_never_under_a_lock(fetching, repository):
    declare(fetching, git=repository.root.as_uri(), rev="stable").run("lock")
    assert number_in(fetching) == 1

    repository.write({"tiny.h": "#define TINY 2\n"}).commit()
    assert number_in(fetching) == 1
    assert number_in(fetching, "--force") == 2
    assert number_in(fetching, "--locked") == 1

    declare(fetching, git=repository.root.as_uri(), rev="HEAD")
    assert "the lock pins sources.tiny for another configuration" in fetching.refusal("--locked")


def test_a_folder_is_an_input_wherever_it_lies(fetching, repository):
    assert number_in(declare(fetching, path="../tiny").commit()) == 1

    repository.write({"tiny.h": "#define TINY 2\n"})

    assert number_in(fetching) == 2


def test_any_backend_gets_the_variable_and_the_placeholder(project, repository):
    check = 'cmp "$FETCHCONTENT_SOURCE_DIR_TINY/tiny.h" "$TINY/tiny.h" && cp "$0/tiny.h" src/demo'
    keys = (
        f"env.TINY = '{{sources.tiny}}'\nbefore-build = ['sh', '-c', '{check}', '{{sources.Tiny}}']"
    )

    project.configure(keys, target_keys='[sources.tiny]\npath = "../tiny"').run("build")

    assert project.member("demo/tiny.h") == "#define TINY 1\n"


@pytest.mark.lengthy
def test_offline_stops_an_undeclared_download_and_names_the_source(fetching, index, served):
    declare(fetching, **served).run("build")
    index.requests.clear()

    assert number_in(fetching, "--offline", "--force") == 1
    assert "declare it as [sources.tiny]" in fetching.configure().refusal("--offline")
    assert index.requests == []

    assert "the build downloads tiny by itself" in fetching.run("build").stdout
