"""Where torch comes from, and that nothing else can change it."""

import socket

import pytest

from support.stubs import make_wheel, stub_companion, stub_torch, write_files

CUDA_RUNTIME = ["nvidia-cuda-runtime==13.0.96"]


def built_against(project):
    return project.work("build-env/lib/*/site-packages/torch/version.py").read_text()


def test_the_index_serves_torch_and_nothing_else(project, index):
    make_wheel(index.variant("cpu"), "sympy", "1.0")  # stale, as the real index's copies are
    make_wheel(index.default, "sympy", "2.0")
    stub_torch(index.variant("cpu"), requires=["sympy"])
    stub_torch(index.default, variant="cu130", label=None)

    result = project.run("build")

    assert f"torch 2.13.0+cpu comes from the index {index.url}/whl/cpu" in result.stderr
    assert f"torch==2.13.0+cpu --extra-index-url {index.url}/whl/cpu" in result.stdout
    assert project.work("smoke-env/lib/*/site-packages/sympy-2.0.dist-info")
    assert all("/torch" in path for path in index.requests if path.startswith("/whl/"))


@pytest.mark.parametrize("way", ["--find-links", "UV_FIND_LINKS", "PIP_FIND_LINKS"])
def test_a_wheelhouse_comes_first(project, index, tmp_path, way):
    house = tmp_path / "wheel house"
    stub_torch(house, label=None if way == "UV_FIND_LINKS" else "cpu")
    stub_torch(house, variant="cu130")

    result = (
        project.run("build", way, house) if way[0] == "-" else project.run("build", **{way: house})
    )

    assert f"comes from the wheelhouse {house}" in result.stderr
    assert not [path for path in index.requests if "torch" in path]


def test_a_wheelhouse_with_other_builds_is_passed_over(project, tmp_path):
    stub_torch(tmp_path / "house", variant="cu130", label=None)
    stub_torch(tmp_path / "house", release="2.12.0")

    assert "comes from the index" in project.run("build", PIP_FIND_LINKS=tmp_path / "house").stderr
    assert "2.13.0+cpu" in built_against(project)


@pytest.mark.parametrize("failure", [404, 403, "refused"])
def test_the_default_index_stands_in_for_one_out_of_reach(project, index, failure):
    stub_torch(index.default, label=None)
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        if failure == "refused":
            project.env["TORCHWHEEL_TORCH_INDEX"] = f"http://127.0.0.1:{unheard.getsockname()[1]}"
        else:
            index.broken["/whl/"] = failure

        result = project.run("build")

    assert "comes from the default index" in result.stderr
    assert "cannot be reached" in result.stderr


def test_an_index_that_lacks_the_release_is_believed(project, index):
    stub_torch(index.default, release="2.14.1", label=None)
    project.replace("torchwheel.toml", "2.13.0", "2.14.1")

    assert "lacks that release; its newest are: 2.13.0+cpu" in project.refusal()


def test_a_cuda_torch_is_refused_before_it_is_downloaded(project, index):
    make_wheel(index.default, "nvidia-cuda-runtime", "13.0.96")
    stub_torch(index.default, variant="cu130", label=None, requires=CUDA_RUNTIME)

    text = project.refusal(TORCHWHEEL_TORCH_INDEX="pypi")

    assert "the default index's torch 2.13.0 is the cu130 variant" in text
    assert not [path for path in index.requests if path.endswith(".whl")]


def test_a_cpu_torch_is_refused_for_a_cuda_target(project, index):
    stub_torch(index.default, label=None)

    text = project.configure(target="cu130").refusal(TORCHWHEEL_TORCH_INDEX="pypi")

    assert "needs torch 2.13.0+cu130, but the default index gave 2.13.0+cpu" in text


def test_a_target_that_follows_pypi_is_told_to_name_the_variant_that_arrived(project, index):
    stub_torch(index.default, "2.99.0", "cu199", label=None)  # no requirement tells its variant
    project.write({"torchwheel.toml": 'torch = "2.99.0"\n[targets.pypi]\n'})

    text = project.refusal(TORCHWHEEL_TORCH_INDEX="pypi")

    assert "the default index gave 2.99.0+cu199" in text
    assert 'variants = { "2.99.0" = "cu199" }' in text


def test_inherited_settings_cannot_change_torch(project, index, tmp_path):
    stub_torch(index.variant("cu130"), variant="cu130")
    stub_torch(index.variant("cu130"), release="2.14.1", variant="cu130")
    other = f"{index.url}/whl/cu130"
    write_files(tmp_path, {"pin.txt": "torch==2.14.1", "shadow/torch/__init__.py": "1 / 0"})
    project.write(
        {"uv.toml": 'override-dependencies = ["torch==2.14.1"]', ".python-version": "3.8"}
    )

    project.run(
        "build",
        UV_INDEX=other,
        UV_EXTRA_INDEX_URL=other,
        PIP_EXTRA_INDEX_URL=other,
        UV_INDEX_STRATEGY="unsafe-best-match",
        UV_OVERRIDE=tmp_path / "pin.txt",
        UV_CONSTRAINT=tmp_path / "pin.txt",
        PIP_CONSTRAINT=tmp_path / "pin.txt",
        UV_CONFIG_FILE=project.root / "uv.toml",
        UV_NO_SOURCES=1,
        UV_PYTHON="3.8",
        PYTHONPATH=tmp_path / "shadow",
    )

    assert "2.13.0+cpu" in built_against(project)
    assert not [path for path in index.requests if "cu130" in path]


@pytest.mark.parametrize("way", ["PIP_INDEX_URL", "PIP_CONFIG_FILE"])
def test_pips_mirror_is_used(project, index, tmp_path, way):
    mirror = project.env.pop("UV_DEFAULT_INDEX")
    write_files(tmp_path, {"pip.conf": f"[global]\nindex-url = {mirror}\n"})
    setting = mirror if way == "PIP_INDEX_URL" else tmp_path / "pip.conf"
    # Were the setting lost, this proxy would keep the request on this machine.
    project.run("build", **{way: setting}, HTTPS_PROXY=index.url, UV_NO_CONFIG=1)

    assert "/simple/wheel/" in index.requests


def test_a_kept_venv_with_the_wrong_variant_is_replaced(project):
    project.run("build")
    version = project.work("build-env/lib/*/site-packages/torch/version.py")
    version.unlink()  # it is a hard link into uv's cache
    version.write_text("__version__ = '2.13.0+cu130'\ncuda = '13.0'\n")

    project.write({"src/demo/more.py": ""}).run("build")

    assert "2.13.0+cpu" in built_against(project)


def test_a_password_works_and_is_written_nowhere(project, index):
    index.login = "builder:s3cr/et"
    template = project.env["TORCHWHEEL_TORCH_INDEX"].replace("//", "//builder:s3cr%2Fet@")
    mirror = project.env["UV_DEFAULT_INDEX"].replace("//", "//builder:s3cr%2Fet@")
    project.configure('test-command = "env"')

    result = project.run("build", "-v", TORCHWHEEL_TORCH_INDEX=template, UV_DEFAULT_INDEX=mirror)
    refusal = project.refusal(TORCHWHEEL_TORCH_INDEX=template.replace("%2Fet", "et"), CFLAGS="-O1")

    assert "refused the credentials" in refusal
    assert "s3cr" not in result.text + refusal
    written = [path for path in project.root.rglob("*") if path.is_file() and not path.is_symlink()]
    assert not [path for path in written if b"s3cr%2Fet" in path.read_bytes()]


def test_a_companion_comes_from_torchs_source(project, index):
    stub_companion(index.variant("cpu"), "torchvision", "0.28.0", "cpu", requires=["torch==2.13.0"])
    stub_companion(index.default, "torchvision", "0.28.0", "cu130", label=None)

    project.configure('companions = ["torchvision"]').run("build")

    assert project.work("build-env/lib/*/site-packages/torchvision-0.28.0+cpu.dist-info")


def test_a_companion_of_another_variant_is_refused(project, index):
    stub_companion(
        index.variant("cpu"),
        "torchvision",
        "0.28.0",
        "cu130",
        label=None,
        requires=["torch==2.13.0"],
    )

    text = project.configure('companions = ["torchvision"]').refusal()

    assert "torchvision 0.28.0+cu130 is not of the same variant as torch 2.13.0+cpu" in text


def test_a_requirement_cannot_replace_torch(project, index):
    stub_torch(index.variant("cpu"), release="2.14.1")
    make_wheel(index.default, "greedy", "1.0", requires=["torch==2.14.1"])

    text = project.replace("pyproject.toml", '"wheel"', '"wheel", "greedy"').refusal()

    assert "greedy" in text
    assert "cannot be met together with this cell's torch" in text


def test_an_override_wins_in_both_venvs(project, index):
    for version in ("1.0", "2.0"):
        make_wheel(index.default, "cudnn", version)
    stub_torch(index.variant("cpu"), requires=["cudnn==1.0"])

    project.configure('overrides = ["cudnn==2.0"]').run("build")

    for venv in ("build-env", "smoke-env"):
        assert project.work(f"{venv}/lib/*/site-packages/cudnn-2.0.dist-info")


def test_with_a_wheelhouse_not_even_the_floor_is_sought_on_a_torch_index(project, index, tmp_path):
    stub_torch(tmp_path / "house")
    project.configure('stable-abi = "2.10"').write({"src/demo/_C.c": ""})

    output = project.run("build", PIP_FIND_LINKS=tmp_path / "house").stdout
    assert "torch 2.10.0+cpu is not in the wheelhouse" in output
    assert not [path for path in index.requests if path.startswith("/whl/")]


@pytest.mark.parametrize(("release", "triton"), [("2.13.0", "3.7"), ("2.17.0.dev1", "3.8+git1")])
def test_triton_comes_from_torchs_index_for_a_pre_release_alone(project, index, release, triton):
    stub_torch(index.variant("cpu"), release, requires=["triton"])
    make_wheel(index.variant("cpu"), "triton", "3.8+git1")
    make_wheel(index.default, "triton", "3.7")

    index.login = "me:s3,cret"  # uv splits its list of wheelhouses at commas
    template = project.env["TORCHWHEEL_TORCH_INDEX"].replace("//", f"//{index.login}@")
    project.replace("torchwheel.toml", "2.13.0", release).write({"src/demo/_C.c": ""})

    project.run("build", TORCHWHEEL_TORCH_INDEX=template)

    assert project.work(f"build-env/lib/*/site-packages/triton-{triton}.dist-info")
