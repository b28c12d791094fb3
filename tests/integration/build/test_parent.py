"""A pure-Python package that depends on the extension."""

import zipfile

import pytest

from support.stubs import make_wheel, stub_torch


def parent_pyproject(*dependencies, name="server"):
    return f"""
        [build-system]
        requires = ["setuptools"]
        build-backend = "setuptools.build_meta"
        [project]
        name = "{name}"
        version = "3.0"
        dependencies = {list(dependencies)}
    """


@pytest.fixture
def stack(project):
    files = {
        "server/pyproject_cpu.toml": parent_pyproject("demo>=1", "torch>=2.9", name="server-cpu"),
        "server/server/__init__.py": "import demo\nready = demo.library.answer()",
    }
    return project.configure('parent = "server"').write(files)


def requirements(project, prefix):
    (path,) = project.root.glob(f"dist/{prefix}*")
    with zipfile.ZipFile(path) as wheel:
        metadata = wheel.read(next(n for n in wheel.namelist() if n.endswith("/METADATA"))).decode()
    return {
        line.split(": ")[1] for line in metadata.splitlines() if line.startswith("Requires-Dist")
    }


def test_the_parent_follows_the_extensions_name_and_torch(stack, index):
    make_wheel(index.default, "helper", "1")
    stack.replace("torchwheel.toml", "parent", 'add-dependencies = "helper"\nparent')
    stack.write({"smoke.py": "import server\nassert server.ready == 2130"})
    stack.replace("torchwheel.toml", "parent", 'smoke = "smoke.py"\nparent')

    (build,) = stack.run("build", "--json").json["builds"]

    assert stack.dist() == [build["file"], "server_cpu-3.0-py3-none-any.whl"]
    assert requirements(stack, "server") == {"demo-cpu==1.0", "torch==2.13.0"}
    assert requirements(stack, "demo") == {"helper", "torch==2.13.0"}
    assert "import server" in build["checked"]
    assert [(it["old"], it["new"]) for it in build["parent"]["changes"]] == [
        ("torch>=2.9", "torch==2.13.0"),
        ("demo>=1", "demo-cpu==1.0"),
    ]
    assert "dist/server_cpu-3.0-py3-none-any.whl" in build["install"]

    (stack.root / "dist" / build["parent"]["file"]).unlink()
    assert not stack.run("build", "--json").json["builds"][0]["up_to_date"]


def test_on_an_index_each_parent_takes_its_own_extension(stack, index):
    stub_torch(index.variant("cpu"), release="2.14.1")
    stack.configure('parent = "server"\ndestination = "index"')
    stack.replace("torchwheel.toml", '"2.13.0"', '["2.13.0", "2.14.1"]')
    stack.replace("server/pyproject_cpu.toml", "torch>=2.9", "torch==2.13.0").run("build")

    expected = {"demo==1.0+cpu.torch2.14.1", "torch==2.14.1"}
    assert requirements(stack, "server-3.0+cpu.torch2.14.1") == expected


def test_under_the_stable_abi_the_parent_keeps_its_own_limit(stack):
    stack.configure('parent = "server"\nstable-abi = "2.10"')
    stack.replace("server/pyproject_cpu.toml", "torch>=2.9", "torch<2.15")

    stack.write({"src/demo/_C.c": "int answer(void) { return 1; }"}).run("build")

    assert requirements(stack, "server") == {"demo-cpu==1.0", "torch<2.15,>=2.10"}


@pytest.mark.lengthy
def test_beside_an_extension_that_uses_no_torch_it_keeps_its_requirement(stack):
    stack.write({"src/demo/_C.c": "int answer(void) { return 1; }"}).run("build")

    assert requirements(stack, "server") == {"demo-cpu==1.0", "torch>=2.9"}


def test_a_parent_that_needs_another_torch_stops_the_build_before_it_compiles(stack, index):
    make_wheel(index.default, "engine", "1.0", requires=["torch==2.9.1"])

    text = stack.replace("server/pyproject_cpu.toml", "'torch>=2.9'", "'engine'").refusal()

    assert "server/pyproject_cpu.toml and pyproject.toml have conflicting" in text
    assert "=== compile" not in stack.logs()


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        (
            "pyproject_cpu.toml",
            "demo>=1",
            "demo==1.1",
            "requires demo==1.1, but the extension is 1.0",
        ),
        ("server/__init__.py", "import demo", "import demos", "`import server` fails"),
    ],
)
def test_a_broken_parent_keeps_both_wheels_out(stack, file, old, new, message):
    assert message in stack.replace(f"server/{file}", old, new).refusal()
    assert ("=== compile" in stack.logs()) == file.endswith(".py")
