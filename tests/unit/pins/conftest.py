"""A project in a temporary folder, and the library's view of it."""

from dataclasses import dataclass
from pathlib import Path

import pytest
from packaging.version import Version

from support.index import Index
from support.stack import publish, stack
from support.stubs import write_files
from torchwheel.indexes.client import IndexClient
from torchwheel.indexes.settings import IndexSettings
from torchwheel.pins import journal
from torchwheel.pins.bump import plan_bump
from torchwheel.pins.bump.availability import Indexes
from torchwheel.pins.bump.move import plan_addition, plan_drop, plan_move
from torchwheel.pins.check import check
from torchwheel.pins.reading.inventory import read_inventory


@dataclass
class Tree:
    root: Path
    settings: IndexSettings

    def write(self, files):
        write_files(self.root, files)
        return self

    def replace(self, name, old, new):
        text = self.read(name)
        assert old in text
        return self.write({name: text.replace(old, new, 1)})

    def read(self, name):
        return (self.root / name).read_bytes().decode()

    def files(self):
        paths = (p for p in self.root.rglob("*") if p.is_file() and ".git" not in p.parts)
        return {str(path.relative_to(self.root)): path.read_bytes() for path in paths}

    def verdict(self):
        return check(read_inventory(self.root))

    def problems(self):
        return list(map(str, self.verdict().problems))

    def plan(self, version, *targets, old=None):
        inventory = read_inventory(self.root)
        move = plan_move(inventory, Version(version), targets, old and Version(old))
        return plan_bump(inventory, move, Indexes(IndexClient(self.settings)))

    def bump(self, version, *targets, old=None):
        bump = self.plan(version, *targets, old=old)
        journal.write(self.root, bump.changes)
        return bump

    def add(self, version, *targets, planner=plan_addition):
        inventory = read_inventory(self.root)
        move = planner(inventory, Version(version), targets)
        bump = plan_bump(inventory, move, Indexes(IndexClient(self.settings)))
        journal.write(self.root, bump.changes)
        return bump

    def drop(self, version, *targets):
        return self.add(version, *targets, planner=plan_drop)


@pytest.fixture(scope="session")
def served(tmp_path_factory):
    with Index(tmp_path_factory.mktemp("index")) as server:
        publish(server)
        yield server


@pytest.fixture
def index(served, tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHWHEEL_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    served.broken.clear()
    served.requests.clear()
    return served


@pytest.fixture
def settings(index):
    return IndexSettings(f"{index.url}/whl/{{variant}}", mirror=f"{index.url}/simple", retries=0)


@pytest.fixture
def tree(tmp_path, settings):
    """Two targets on torch 2.9.0, and nothing else."""
    config = 'torch = "2.9.0"\n[targets.cpu]\n[targets.cu130]\n'
    return Tree(tmp_path / "project", settings).write({"torchwheel.toml": config})


@pytest.fixture
def server(tree):
    return tree.write(stack())
