"""Which release of a companion a build gets."""

from support.stubs import stub_companion, stub_torch


def publish_audio(folder, **options):
    """The newest gives no bound, so a resolver would take it."""
    stub_companion(folder, "torchaudio", "2.13.0", "cpu", requires=["torch==2.13.0"], **options)
    stub_companion(folder, "torchaudio", "2.14.0", "cpu", **options)


def installed(project, name):
    """Its release in the build venv and in the smoke venv."""
    pattern = f"lib/*/site-packages/{name}-*.dist-info"
    return [
        project.work(f"{venv}/{pattern}").stem.partition("-")[2]
        for venv in ("build-env", "smoke-env")
    ]


def require(project, text):
    return project.replace("pyproject.toml", "dependencies = [", f'dependencies = ["{text}", ')


def test_both_venvs_get_the_release_that_pins_this_torch_offline_too(project, index):
    publish_audio(index.variant("cpu"))
    require(project, "torchaudio").configure('companions = ["torchaudio"]').run("build")
    assert installed(project, "torchaudio") == ["2.13.0+cpu"] * 2

    index.requests.clear()
    project.write({"src/demo/more.py": ""}).run("build", "--offline")

    assert installed(project, "torchaudio") == ["2.13.0+cpu"] * 2
    assert not index.requests


def test_a_configured_pin_holds_in_the_smoke_venv(project, index):
    for release in ("0.17.0", "0.18.0"):
        stub_companion(index.variant("cpu"), "torchao", release, "cpu")

    require(project, "torchao").configure('companions = ["torchao==0.17.0"]').run("build")

    assert installed(project, "torchao") == ["0.17.0+cpu"] * 2


def test_what_a_wheelhouse_lacks_comes_from_the_default_index(project, index, tmp_path):
    stub_torch(tmp_path / "house")
    publish_audio(index.default, label=None)

    require(project, "torchaudio").configure('companions = ["torchaudio"]')
    project.run("build", "--find-links", tmp_path / "house")

    assert installed(project, "torchaudio") == ["2.13.0"] * 2
    assert not [path for path in index.requests if path.startswith("/whl/")]


def test_but_not_if_it_is_of_another_variant(project, index, tmp_path):
    stub_torch(tmp_path / "house")
    stub_companion(index.default, "torchvision", "0.28.0", "cu130", label=None)

    project.configure('companions = ["torchvision"]')
    text = project.refusal("--find-links", tmp_path / "house")

    assert "torchvision 0.28.0+cu130 is not of the same variant" in text
    assert f"have the wheelhouse {tmp_path / 'house'} serve its cpu build" in text


def test_no_suitable_release_is_refused_before_any_download(project, index):
    stub_companion(index.variant("cpu"), "torchvision", "0.27.0", "cpu", requires=["torch==2.12.0"])

    text = project.configure('companions = ["torchvision"]').refusal()

    assert "has no torchvision for torch 2.13.0+cpu" in text
    assert "its newest are 0.27.0+cpu" in text
    assert not [path for path in index.requests if path.endswith(".whl")]
