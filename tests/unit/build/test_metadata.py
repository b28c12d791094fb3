"""The rewrite of a built wheel's name, version and requirement on torch."""

import email

import pytest
from packaging.metadata import Metadata

from support.stubs import write_files
from torchwheel.build.stages.repair.metadata import rewrite_metadata
from torchwheel.plan import load_plan

HEAD = "Metadata-Version: 2.4\nName: My.Ops\nVersion: {version}\n"


@pytest.fixture
def rewrite(tmp_path):
    """Rewrites `tmp_path/wheel`, as a project with only a setup.py built it."""

    def run(fields="", *, keys="", version="1.0"):
        config = f'torch = "2.13.0"\n[targets.cpu]\n{keys}'
        (cell,) = load_plan(
            write_files(tmp_path, {"torchwheel.toml": config, "setup.py": ""})
        ).cells
        files = {
            f"my_ops-{version}.dist-info/METADATA": HEAD.format(version=version) + fields,
            f"my_ops-{version}.data/scripts/tool": "",
        }
        tree = write_files(tmp_path / "wheel", files)
        dist_info, name, final = rewrite_metadata(tree, cell, cell.torch_requirement)
        text = (dist_info / "METADATA").read_bytes()
        metadata = Metadata.from_email(text)  # which validates it
        assert (metadata.name, str(metadata.version)) == (name, final)
        return email.message_from_string(text.decode())

    return run


@pytest.mark.parametrize(
    ("keys", "built", "name", "stem"),
    [
        ("", "1.0", "My.Ops-cpu", "my_ops_cpu-1.0"),
        ('suffix = ""', "1.1.dev2+gabc", "My.Ops", "my_ops-1.1.dev2+gabc"),
        ('destination = "index"', "1.0", "My.Ops", "my_ops-1.0+cpu.torch2.13.0"),
        ('destination = "index"', "1.0+gabc", "My.Ops", "my_ops-1.0+cpu.torch2.13.0.gabc"),
        ('destination = "index"', "1.0+cpu", "My.Ops", "my_ops-1.0+cpu.torch2.13.0"),
    ],
)
def test_the_metadata_and_the_folders_agree(rewrite, tmp_path, keys, built, name, stem):
    metadata = rewrite(keys=keys, version=built)
    assert (metadata["Name"], metadata["Version"]) == (name, stem.partition("-")[2])
    folders = sorted(path.name for path in (tmp_path / "wheel").iterdir())
    assert folders == [f"{stem}.data", f"{stem}.dist-info"]


@pytest.mark.parametrize(
    ("declared", "expected"),
    [
        ([], ["torch==2.13.0"]),
        (["numpy", "Torch (>=1.8)"], ["torch==2.13.0", "numpy"]),
        (["torch[opt-einsum]>=2"], ["torch[opt-einsum]==2.13.0"]),
        (['torch<2; os_name == "nt"', 'torch>=2; os_name != "nt"'], ["torch==2.13.0"]),
        (["torchvision", "torch-scatter"], ["torch==2.13.0", "torchvision", "torch-scatter"]),
        (['torch>=2.1; extra == "a"'], ["torch==2.13.0", 'torch>=2.1; extra == "a"']),
        (['my_ops[a]; extra == "all"'], ["torch==2.13.0", 'My.Ops-cpu[a]; extra == "all"']),
    ],
)
def test_requirements(rewrite, declared, expected):
    metadata = rewrite("".join(f"Requires-Dist: {text}\n" for text in declared))
    assert metadata.get_all("Requires-Dist") == expected


def test_added_dependencies_follow_the_projects_own(rewrite):
    keys = 'add-dependencies = ["NumPy", "scipy>=1"]'
    metadata = rewrite("Requires-Dist: numpy\n", keys=keys)
    assert metadata.get_all("Requires-Dist") == ["torch==2.13.0", "numpy", "scipy>=1"]


def test_the_stable_abi_requires_its_floor(rewrite):
    metadata = rewrite("Requires-Dist: torch==2.13.0\n", keys='stable-abi = "2.10"')
    assert metadata.get_all("Requires-Dist") == ["torch>=2.10"]


def test_other_fields_and_the_description_are_kept_as_written(rewrite):
    licence = "MIT\n        \n        Name: no field\n        Requires-Dist: nor this"
    description = "# Ops\n\nVersion: 9\nRequires-Dist: torch\n\ncafé\n"
    metadata = rewrite(f"Author: Zoë\nLicense: {licence}\n\n{description}")
    assert (metadata["Author"], metadata["License"]) == ("Zoë", licence)
    assert metadata.get_payload() == description
    assert metadata.get_all("Requires-Dist") == ["torch==2.13.0"]


def test_field_names_may_be_in_any_case(rewrite):
    metadata = rewrite("Requires-dist: torch<2\nrequires-dist: numpy\n")
    assert metadata.get_all("Requires-Dist") == ["torch==2.13.0", "numpy"]
