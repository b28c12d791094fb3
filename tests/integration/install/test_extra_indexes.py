"""`extra-indexes` and `torch-index`."""

import pytest

from support.stubs import make_wheel, stub_companion, stub_torch


@pytest.fixture
def private(project, index):
    make_wheel(index.folder / "whl/private", "in-house", "1")
    project.replace("pyproject.toml", "dependencies = [", 'dependencies = ["in-house", ')
    return f"{index.url}/whl/private"


@pytest.mark.parametrize("variable", ["PIP_EXTRA_INDEX_URL", "UV_INDEX", "UV_EXTRA_INDEX_URL"])
def test_one_in_the_installers_settings_is_ignored_and_named(project, private, variable):
    text = project.refusal(**{variable: private})

    assert variable in text
    assert "list it in `extra-indexes`" in text


def test_it_serves_other_packages_and_never_the_torch_family(project, index, private):
    runtime = "nvidia-cuda-runtime"
    stub_torch(index.variant("cpu"), requires=[runtime])
    make_wheel(index.default, runtime, "1")
    stub_companion(index.variant("cpu"), "torchvision", "0.28.0", "cpu", requires=["torch==2.13.0"])
    stub_torch(index.folder / "whl/private")
    make_wheel(index.folder / "whl/private", runtime, "2")
    stub_companion(index.folder / "whl/private", "torchvision", "0.99.0", "cpu")
    make_wheel(index.folder / "whl/private", "in-house", "2", requires=["torchvision"])

    project.configure(f'extra-indexes = ["{private}"]').run("build")

    taken = [path for path in index.requests if "/private/" in path and path.endswith(".whl")]
    assert taken == ["/whl/private/in_house-2-py3-none-any.whl"]
    assert project.work("smoke-env/lib/*/site-packages/torchvision-0.28.0*")


def test_its_password_reaches_no_log_record_or_lock(project, index, private):
    index.login = "builder:hunter2"
    logged_in = index.url.replace("//", "//builder:hunter2@")
    del project.env["TORCHWHEEL_TORCH_INDEX"]
    keys = f'extra-indexes = "{logged_in}/whl/private"\ntorch-index = "{logged_in}/whl/{{variant}}"'

    printed = project.configure(keys).run("lock").text
    printed += project.run("build", "--locked", "--verbose").text

    kept = [*project.root.glob("locks/*"), *project.root.glob(".torchwheel/records/*")]
    assert "in-house" in kept[0].read_text()
    printed += project.logs() + project.member("torchwheel.json")
    assert "hunter2" not in printed + "".join(path.read_text() for path in kept)


def test_the_variable_wins_over_torch_index(project, index):
    project.configure(f'torch-index = "{index.url}/elsewhere/{{variant}}"').run("build")

    assert not [path for path in index.requests if path.startswith("/elsewhere")]
