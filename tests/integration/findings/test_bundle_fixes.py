"""A bundle fails its checks, and the printed fix mends it."""

from support.advice import append, proves
from support.bundles import RELEASES, as_bundle
from support.projects import SOURCE

PACKAGE = "src/demo/__init__.py"


@proves("bundle-stand-in")
def test_a_library_that_another_process_opens(project, index):
    child = (
        "import subprocess, sys\npath = str(pathlib.Path(__file__).with_name('_C.so'))\n"
        "code = 'import torch, ctypes, sys; ctypes.CDLL(sys.argv[1])'\n"
        "done = subprocess.run([sys.executable, '-c', code, path], capture_output=True)\n"
        "assert not done.returncode, done.stderr.decode()"
    )
    fix = yield as_bundle(append(project, PACKAGE, child), index, RELEASES[1:])
    project.replace(PACKAGE, "code, path]", f"code, {fix.snippets[0]}]")


@proves("bundle-lacks-file")
def test_a_library_that_only_some_releases_have(project, index):
    generate = (
        "import os, pathlib\nif os.environ['TORCHWHEEL_TORCH_VERSION'] == '2.14.1':\n"
        f"    pathlib.Path('src/demo/_new.c').write_text({SOURCE!r})"
    )
    loads = (
        "new = pathlib.Path(__file__).with_name('_new.so')\nif new.exists():\n    ctypes.CDLL(new)"
    )
    append(project, PACKAGE, loads).write({"generate.py": generate})
    yield as_bundle(project, index, RELEASES[1:], 'before-build = "python generate.py"')
    project.replace(PACKAGE, "new.exists()", "torch.version.__version__ >= '2.14'")
