"""The entry points that a wheel declares."""

import pytest

from support.projects import INIT

BACKEND = "[torch.backends]\ndemo = {}\n"
ACTIVATE = "def activate():\n    pass\n"


def test_those_that_load_or_need_an_extra_pass(project):
    project.write(
        {
            "src/demo/__main__.py": "class App:\n def main(): pass\n",
            "src/demo/serve.py": "import uvicorn\n",
            "src/demo/plugin.yaml": "",
            "entry_points.txt": "[console_scripts]\ndemo = demo.__main__:App.main\n"
            "serve = demo.serve:main\nshow = viewer:main [plots]\n"
            "[some.plugins]\nmodule = demo\nmanifest = demo:plugin.yaml\n",
        }
    )
    assert "No module named 'uvicorn'" in project.refusal()  # since no extra could bring it
    project.replace(
        "pyproject.toml", "dependencies = [", "dependencies = [\"uvicorn; extra == 'web'\", "
    )

    (build,) = project.run("build", "--json").json["builds"]

    assert "2 entry points" in build["checked"]
    gaps = [check for check in build["checks"] if "entry point `" in check["subject"]]
    assert [(it["reason"], it["optional"]) for it in gaps] == [
        ("it needs uvicorn", True),
        ("it needs viewer", True),
        ("it names a file", True),
    ]


@pytest.mark.parametrize(
    ("group", "value", "said"),
    [
        ("some.plugins", "demo:register", "has no attribute 'register'"),
        ("console_scripts", "dmeo.cli:main", "the installed wheel has no dmeo.cli:main"),
        pytest.param("gui_scripts", "demo:ctypes", "names no function", marks=pytest.mark.lengthy),
    ],
)
def test_one_that_leads_nowhere_fails(project, group, value, said):
    text = project.write({"entry_points.txt": f"[{group}]\nrun = {value}\n"}).refusal()

    assert f"the {group} entry point `run = {value}`" in text
    assert said in text


def test_a_backend_that_enters_its_package_again_is_named_and_the_fix_works(project):
    project.write(
        {
            "src/demo/__init__.py": INIT + ACTIVATE,
            "entry_points.txt": BACKEND.format("demo:activate"),
        }
    )
    text = project.refusal()
    assert "`import demo` fails because of the torch.backends entry point `demo = " in text
    assert "move the function to a top-level module of its own" in text

    own = {
        "src/demo_backend.py": ACTIVATE,
        "entry_points.txt": BACKEND.format("demo_backend:activate"),
    }
    project.write(own).run("build")


@pytest.mark.lengthy
def test_a_backend_that_breaks_torch_is_named_but_not_for_the_packages_own_fault(project):
    project.write(
        {
            "src/hook.py": "def activate(): 1 / 0",
            "entry_points.txt": BACKEND.format("hook:activate"),
        }
    )
    assert "`import torch` fails because of the torch.backends entry point" in project.refusal()

    text = project.write({"src/hook.py": ACTIVATE, "src/demo/__init__.py": "1 / 0"}).refusal()
    assert "`import demo` fails\n" in text
    assert "entry point" not in text
