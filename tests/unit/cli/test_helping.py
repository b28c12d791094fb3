"""`--help` and completion."""

import importlib
import os
import shlex
import subprocess
import sys
import sysconfig

import pytest

from torchwheel.cli import COMMANDS, run

CONFIG = 'torch = "2.13.0"\npython = "3.12"\n[targets.cpu]\n[targets.cu130]\n'
# What readline does on Tab, for a line whose words are the arguments.
TAB = """
eval "$(torchwheel --completion bash)"
function=$(complete -p torchwheel | sed 's/.*-F \\([^ ]*\\).*/\\1/')
COMP_LINE="$*" COMP_POINT=${#COMP_LINE} COMP_TYPE=9
"$function" torchwheel
printf '%s\\n' "${COMPREPLY[@]}"
"""


@pytest.fixture
def help_of(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")

    def show(*command):
        with pytest.raises(SystemExit):
            run([*command, "--help"])
        return capsys.readouterr().out

    return show


@pytest.mark.parametrize("command", [[], *([name] for name in COMMANDS)], ids=str)
def test_help_fits_80_columns(command, help_of):
    assert [line for line in help_of(*command).splitlines() if len(line) > 80] == []


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_examples_that_parse(command, help_of, monkeypatch):
    module = importlib.import_module(f"torchwheel.cli.commands.{command}")
    monkeypatch.setattr(module, "run", lambda _: 0)

    lines = help_of(command).partition("examples:")[2].splitlines()

    examples = [words for line in lines if (words := shlex.split(line, comments=True))]
    assert examples
    for program, *arguments in examples:
        assert (program, arguments[0]) == ("torchwheel", command)
        assert run(arguments) == 0


def offered(line, folder):
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.defpath])
    command = ["bash", "-c", TAB, "bash", *line.split(" ")]
    env = {"PATH": path, "HOME": str(folder)}
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, check=True)
    return done.stdout.split()


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("torchwheel bu", ["build", "bump"]),
        ("torchwheel build --for", ["--force"]),
        ("torchwheel build cpu cu", ["cu130", "cu130-torch2.13.0-cp312"]),
        ("torchwheel dev cpu-", ["cpu-torch2.13.0-cp312"]),
        ("torchwheel bump 2.14.1 --target ", ["cpu", "cu130"]),
        ("torchwheel audit --waive missing-", ["missing-arch", "missing-library"]),
        ("torchwheel audit d", ["demo.whl"]),
    ],
)
def test_bash_completes(line, words, plan_of, tmp_path):
    plan_of(CONFIG, {"demo.whl": "", "demo.txt": ""})

    assert offered(line, tmp_path) == words


def test_a_broken_configuration_offers_no_cell(tmp_path):
    (tmp_path / "torchwheel.toml").write_text("torch =")

    assert offered("torchwheel build c", tmp_path) == []


def test_a_command_does_not_import_completion():
    command = [sys.executable, "-X", "importtime", "-m", "torchwheel", "check", "--help"]

    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr

    assert "argparse" in imports
    assert "argcomplete" not in imports
