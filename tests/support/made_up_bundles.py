"""Bundles for the audit, which no build has made: each is sound until a test alters it."""

import json

from support.binaries import CLASSIC, TAG, fatbin, library, with_gpu_code
from support.stubs import make_wheel

CPU = ("2.10.0+cpu", "2.13.0+cpu")
MIXED = ("2.10.0+cu128", "2.13.0+cu130")
REQUIREMENT = "torch>=2.10.0,<=2.13.0,!=2.11.*,!=2.12.*"
OLD, NEW = "_demo_bundle/torch-2.10.0/demo/", "_demo_bundle/torch-2.13.0/demo/"
STAND_IN = "This file stands in for a library.\n"


def bundle(folder, builds=CPU, files=None, *, requires=(REQUIREMENT,), record=None, **manifest):
    """In `files`, None takes a member out."""
    members = {
        "demo/__init__.py": '__import__("_demo_bundle")\n',
        "demo/_C.so": STAND_IN,
        "_demo_bundle/__init__.py": "import ctypes\nctypes.CDLL\nNAMES = ['libcore.so']\n",
    }
    described = {}
    for build in builds:
        release, variant = build.split("+")
        own = library(CLASSIC) if variant == "cpu" else with_gpu_code(fatbin(["sm_80"]))
        members[f"_demo_bundle/torch-{release}/demo/_C.so"] = own
        described[build] = {"layers": [f"torch-{release}"], "record": {"target": variant}}
    manifest = {
        "format": 1,
        "package": "_demo_bundle",
        "builds": described,
        "stand_ins": ["demo/_C.so"],
    } | manifest
    noted = {"target": "pypi" if builds == MIXED else variant, "bundle": manifest | (record or {})}
    members["demo-1.0.dist-info/torchwheel.json"] = json.dumps(noted)
    members = {name: it for name, it in (members | (files or {})).items() if it is not None}
    return make_wheel(folder, "demo", "1.0", members, requires=requires, tag=TAG)
