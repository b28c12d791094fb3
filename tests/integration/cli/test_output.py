"""What every command writes: as JSON, on GitHub, to a terminal and to a pipe."""

import contextlib
import fcntl
import json
import os
import pty
import re
import struct
import subprocess
import sys
import termios

import pytest

from support.releases import LOGIN, pypiserver
from support.stubs import stub_torch
from torchwheel.cli import COMMANDS, run

GITHUB = {"GITHUB_ACTIONS": "true"}
REPORTING = [name for name in COMMANDS if name not in {"dev", "completion"}]
NOISY = 'print("::set-output name=a::b"); print("x ##[error]y\\r::warning::z")\n'
BROKEN = "int answer(void) {\n  return no_such_name;\n}\n"
STYLE = re.compile(r"\x1b\[[\d;]*m")
COLOUR = re.compile(r"\x1b\[(\d+;)*[39][0-7]m")


def commands_in(text):
    """As GitHub's runner finds them."""
    lines = re.split(r"[\r\n]", text)
    return [it.lstrip() for it in lines if re.match(r"\s*::.*::", it) or "##[" in it]


def on_a_terminal(project, *arguments, status=0, **env):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    command = [sys.executable, "-P", "-m", "torchwheel", *map(str, arguments)]
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    env = project.env | {"TERM": "xterm"} | env
    with subprocess.Popen(command, cwd=project.root, env=env, **streams) as process:
        os.close(theirs)
        data = b""
        with contextlib.suppress(OSError):  # Linux's way to say that the other end is closed
            while chunk := os.read(ours, 1 << 16):
                data += chunk
    os.close(ours)
    text = data.decode().replace("\r\n", "\n")
    assert process.returncode == status, text
    return text


@pytest.mark.parametrize("command", REPORTING)
@pytest.mark.parametrize("mistake", ["--no-such-option", "configuration"])
def test_an_error_is_json_too(command, mistake, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.setenv("TORCHWHEEL_CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "torchwheel.toml").write_text("torch = \n")
    given = {
        "audit": ["a.whl", "--waive=nothing"],
        "bump": ["2.13.0"],
        "clean": ["--parts=1"],
        "index": ["torchwheel.toml"],
        "publish": ["--publish-url", "http://127.0.0.1:9/", "--dry-run"],
    }.get(command, [])

    status = run([command, *given, "--json", *([mistake] if mistake.startswith("-") else [])])

    printed = capsys.readouterr()
    document = json.loads(printed.out)
    assert status
    assert not document.get("ok")
    assert mistake == "configuration" or f"torchwheel {command} --help" in printed.err
    assert f"error: {document['error']['problem']}" in printed.err


@pytest.mark.lengthy
def test_stdout_is_json_alone_for_every_command(project, index, tmp_path):
    project.write({"noisy.py": NOISY, ".gitignore": "dist/\nlocks/\nnoxfile.py\n"})
    project.replace("pyproject.toml", "torch>=2.7.1", "torch==2.13.0")
    project.configure('smoke = "noisy.py"\nsdist = false\ndestination = "index"').commit()
    seen = {}

    def call(command, *arguments, **env):
        done = project.run(command, *arguments, "--json", **GITHUB, FORCE_COLOR="1", **env)
        assert not commands_in(done.stdout)
        assert all(re.match("::(end)?group::", it) for it in commands_in(done.stderr))
        seen[command] = done.json
        return done.json

    assert [it["action"] for it in call("init")["files"]] == ["kept", "wrote"]
    assert call("check")["checked"] == 2
    assert (project.root / call("lock")["locks"][0]["file"]).is_file()
    (wheel,) = (it["file"] for it in call("build", "--verbose")["builds"])
    for command in ("test", "list", "doctor", "release"):
        call(command)
    call("audit", f"dist/{wheel}", "--torch", *index.variant("cpu").glob("*.whl"))
    assert call("index", tmp_path / "site")["added"] == [f"cpu/demo/{wheel}"]
    with pypiserver(tmp_path / "server") as server:
        for action in ("uploaded", "already-there"):
            (file,) = call("publish", "--publish-url", server.url, **LOGIN)["files"]
            assert (file["file"], file["action"]) == (wheel, action)
    stub_torch(index.variant("cpu"), "2.12.0")
    changes = {it["file"]: it["diff"] for it in call("bump", "2.12.0")["changes"]}
    assert '+torch = "2.12.0"\n' in changes["torchwheel.toml"]
    assert call("clean", "--keep-cache")["freed"] > 0
    assert sorted(seen) == sorted(REPORTING)


def test_on_github_a_pin_and_a_key_are_annotated(project):
    env = GITHUB | {"GITHUB_WORKSPACE": project.root.parent}
    project.replace("pyproject.toml", "torch>=2.7.1", "torch==2.13.0")
    project.write({"requirements/a,b%.txt": "numpy\ntorch==2.9.0\n"})

    (pin,) = commands_in(project.run("check", status=1, **env).stdout)
    project.configure('waive = [\n  "rpath",\n]', target_keys='\nsmok = [\n"x"]\n')
    refused = project.run("list", "--github", status=2, **env)

    assert pin.startswith(
        "::error file=project/requirements/a%2Cb%25.txt,line=2,title=torchwheel%3A "
    )
    assert not refused.stdout
    assert "::error file=project/torchwheel.toml,line=8," in refused.stderr
    assert not commands_in(project.run("check", status=2).text)


def test_on_github_a_log_is_a_group_and_a_compilers_error_an_annotation(project):
    project.write({"noisy.py": NOISY, "src/demo/_C.c": BROKEN})
    project.configure('before-build = "python noisy.py"')

    stdout, stderr = project.start("build", **GITHUB, GITHUB_WORKSPACE=project.root).communicate()

    assert not stderr
    start, end, annotation = commands_in(stdout)
    assert start.startswith("::group::Log of cpu-torch2.13.0")
    assert end == "::endgroup::"
    assert "set-output name=a" in stdout.partition(end)[0]
    assert annotation.startswith("::error file=src/demo/_C.c,line=2,")
    assert "no_such_name" in annotation
    assert stdout.splitlines()[-1].startswith("    log:   .torchwheel/logs/")


@pytest.mark.lengthy
def test_a_terminal_of_80_columns(project):
    project.env |= {"LC_ALL": "C", "PYTHONIOENCODING": "ascii"}
    first = on_a_terminal(project, "build")
    plain = on_a_terminal(project, "build", TERM="dumb")

    assert COLOUR.search(first)
    assert first.isascii()
    assert "\\u" not in first
    assert "\x1b" not in plain
    (wheel,) = project.dist()
    *names, long = (line for line in plain.splitlines() if len(line) > 80)
    assert [line.split() for line in names] in ([], [["wheel", wheel]])
    assert long.startswith(f"  install      pip install dist/{wheel} torch==2.13.0+cpu --extra")
    assert not COLOUR.search(on_a_terminal(project, "build", NO_COLOR="1"))
    piped, forced = project.run("build").stdout, project.run("build", FORCE_COLOR="1").stdout
    assert COLOUR.search(forced)
    assert STYLE.sub("", forced) == piped
    assert piped.split() == plain.split()


@pytest.mark.parametrize(
    ("command", "status"),
    [("check", 1), ("bump 2.13.0", 0), ("doctor nothing", 2), ("audit missing.whl", 2)],
)
def test_colour_follows_the_variables(project, command, status):
    def on_screen(**env):
        return on_a_terminal(project, *command.split(), status=status, **env)

    assert COLOUR.search(coloured := on_screen())
    assert max(map(len, STYLE.sub("", coloured).splitlines())) <= 80, coloured
    assert not COLOUR.search(on_screen(NO_COLOR="1"))
    assert "\x1b" not in project.run(*command.split(), status=status).text
