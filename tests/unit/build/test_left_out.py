"""The switch that a build script's extension depends on, in the ways that people write one."""

import pytest

from torchwheel.build.stages.compile.left_out import scripts

BUILDS = "    modules = [CppExtension('a', [])]"


def conditions(folder, text, name="setup.py"):
    (folder / name).write_text(text)
    return scripts.conditions(folder)


@pytest.mark.parametrize(
    ("text", "env", "lines"),
    [
        (f"if os.environ.get('OPS') == 'on':\n{BUILDS}", {}, ['OPS = "on"']),
        (f"if os.environ.get('OPS') == 'on':\n{BUILDS}", {"OPS": "on"}, []),
        (f"if os.getenv('OPS', '0').lower() not in ('0', 'no'):\n{BUILDS}", {}, ['OPS = "1"']),
        (f"if os.getenv('OPS', 'true') in ('1', 'true'):\n{BUILDS}", {}, []),
        (f"if 'OPS' in os.environ:\n{BUILDS}", {}, ['OPS = "1"']),
        (f"A = env_flag('OPS')\nB = A\nX = os.getenv('OTHER')\nif B:\n{BUILDS}", {}, ['OPS = "1"']),
        (f"def on(): return os.environ['OPS']\nif on():\n{BUILDS}", {}, ['OPS = "1"']),
        (f"def f():\n    if not os.getenv('OPS'): return []\n{BUILDS}", {}, ['OPS = "1"']),
        (f"if os.getenv('NO_OPS', '1') != '1':\n{BUILDS}", {}, ['NO_OPS = "0"']),
        (f"if not os.getenv('SKIP_OPS'):\n{BUILDS}", {}, []),
        (f"if not os.getenv('SKIP_OPS'):\n{BUILDS}", {"SKIP_OPS": "1"}, ['SKIP_OPS = ""']),
        (f"if os.getenv('DEBUG'):\n{BUILDS}", {}, []),
        ("if os.getenv('OPS'):\n    version = 1", {}, []),
        (f"if os.getenv('OPS'):\n{BUILDS}\nelse:\n{BUILDS}", {}, []),
        ("print 'old'", {}, []),
    ],
)
def test_the_line_to_add(tmp_path, text, env, lines):
    off = (it for it in conditions(tmp_path, text).switches if it.is_off(env, {}))
    assert [it.line for it in off] == [f"env = {{ {line} }}" for line in lines]


def test_poetrys_script_is_read_too(tmp_path):
    text = "def build(kwargs):\n    if os.getenv('OPS'): kwargs.update(ext_modules=modules)"
    assert [it.file for it in conditions(tmp_path, text, "build.py").switches] == ["build.py"]


def test_only_an_import_that_decides_counts(tmp_path):
    tries = "try:\n    from {0}.Build import x\n    has_{0} = True\nexcept ImportError:\n    pass\n"
    text = tries.format("Cython") + tries.format("pandoc") + f"if has_Cython:\n{BUILDS}"
    assert conditions(tmp_path, text).imports == ["Cython"]
