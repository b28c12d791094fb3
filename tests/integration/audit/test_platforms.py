"""`torchwheel audit` with wheels and torches of several platforms."""

import json
import zipfile

from support.binaries import SINCE_2_13, wheel
from support.other_systems import MACOS, TORCH_CPU, WINDOWS, dll, dylib, torch_for, wheel_for

OWN = "aoti_torch_of_the_stub"


def entries(result):
    return json.loads(result.stdout)["wheels"]


def test_one_command_takes_every_platform_and_a_release_means_each_ones_build(project, tmp_path):
    paths = [
        wheel(tmp_path),
        wheel_for(WINDOWS, tmp_path),
        wheel_for(MACOS, tmp_path, dylib({TORCH_CPU: [SINCE_2_13]})),
    ]
    found = entries(project.run("audit", "--json", "--torch=2.10.0", *paths, status=1))
    assert [(it["platform"], it["torch"]) for it in found] == [
        ("linux-x86_64", {"2.10.0+cu128": "links"}),
        ("windows-amd64", {"2.10.0+cpu": "links"}),
        ("macos-arm64", {"2.10.0+cpu": "fails"}),
    ]
    assert ["static-tls" in it["not_applied"] for it in found] == [False, True, True]
    assert "not applied    on Windows: string-abi, " in project.run("audit", paths[1]).stdout


def test_an_x86_64_wheel_costs_neither_lief_nor_another_table(project, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import sys\n"
        "def tell(event, arguments):\n"
        "    if event in ('open', 'import', 'subprocess.Popen'):\n"
        "        print(arguments[:2], file=sys.stderr)\n"
        "sys.addaudithook(tell)\n"
    )
    path = wheel(tmp_path, None, {"demo/spare.dll": dll()})
    said = project.run("audit", path, PYTHONPATH=str(tmp_path)).stderr
    assert "exports-linux-x86_64" in said
    assert said.count("exports-") == 1
    assert "with_lief" not in said
    assert "'lief" not in said


def test_a_release_that_is_not_shipped_is_fetched_and_cached_for_its_platform(
    project, index, tmp_path
):
    torch_for(WINDOWS, index.default, "2.5.1", "cpu", {"torch_cpu.dll": dll({}, [OWN])})
    on_windows = wheel_for(WINDOWS, tmp_path, dll({"torch_cpu.dll": [OWN]}))
    arguments = ["audit", "--json", "--torch=2.5.1", on_windows]
    assert entries(project.run(*arguments))[0]["torch"] == {"2.5.1+cpu": "links"}
    found = entries(project.run(*arguments, wheel(tmp_path), "--offline", status=3))
    assert [it["torch"] for it in found] == [{"2.5.1+cpu": "links"}, {"2.5.1": "unknown"}]


def test_a_torch_given_by_path_judges_only_wheels_of_its_platform(project, tmp_path):
    libraries = {"torch_cuda.dll": dll({}, [OWN]), "cudart64_13.dll": dll({}, ["cudaFree"])}
    with zipfile.ZipFile(torch_for(WINDOWS, tmp_path, "2.10.0", "cu130", libraries)) as archive:
        archive.extractall(tmp_path / "venv/Lib/site-packages")
    on_windows = wheel_for(
        WINDOWS, tmp_path, dll({"torch_cuda.dll": [OWN], "cudart64_12.dll": ["cudaFree"]})
    )
    arguments = ["audit", "--json", "--torch", tmp_path / "venv", on_windows, wheel(tmp_path)]
    own, other = entries(project.run(*arguments, status=1))
    assert [it["rule"] for it in own["findings"]] == ["torch-library", "cuda-major"]
    assert other["torch"] == {"2.10.0+cu130": "unknown"}
    assert (
        "for Windows on AMD64, and the wheel for Linux on x86_64" in other["findings"][0]["message"]
    )
