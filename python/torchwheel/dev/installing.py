"""Put the backend's wheels in the venv, and learn which of their files are the checkout's."""

import json
import os
import shutil
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from installer import install
from installer.destinations import SchemeDictionaryDestination
from installer.sources import WheelFile

from torchwheel.install import Venv
from torchwheel.system import storage

_SCRIPT = Path(__file__).parent / "inside" / "torchwheel_dev.py"


def install_wheels(wheels: Sequence[Path], venv: Venv, root: Path) -> list[Path]:
    """File by file over the last ones, since a command may be running. Returns the files."""
    note, scratch = venv.path / "installed.json", storage.emptied(venv.path / "partial")
    site = str(scratch / venv.site_packages.relative_to(venv.path))
    scheme = {"purelib": site, "platlib": site, "data": str(scratch)}
    scheme |= {"scripts": str(scratch / "bin"), "headers": str(scratch / "include")}
    origin = json.dumps({"url": root.as_uri(), "dir_info": {"editable": True}}).encode()
    for wheel in wheels:
        to = SchemeDictionaryDestination(scheme, str(venv.python), "posix", overwrite_existing=True)
        with WheelFile.open(wheel) as source:
            install(source, to, {"INSTALLER": b"torchwheel", "direct_url.json": origin})
    names = sorted(str(it.relative_to(scratch)) for it in scratch.rglob("*") if it.is_file())
    before = json.loads(storage.read_stamp(note) or "[]")
    storage.write_atomically(note, json.dumps(sorted({*before, *names})))
    for gone in map(venv.path.joinpath, set(before) - set(names)):
        gone.unlink(missing_ok=True)
        for folder in (it for it in gone.parents if it.is_dir()):
            storage.remove(folder / "__pycache__")
            if any(folder.iterdir()):
                break
            folder.rmdir()
    for name in names:
        (venv.path / name).parent.mkdir(parents=True, exist_ok=True)
        (scratch / name).replace(venv.path / name)
    storage.remove(scratch)
    storage.write_atomically(note, json.dumps(names))
    return [venv.path / name for name in names]


@dataclass(frozen=True)
class Layout:
    """`members` are installed in `site_packages`, and `originals` has the checkout's among them."""

    site_packages: Path
    members: Sequence[PurePosixPath]
    originals: Mapping[PurePosixPath, Path]

    @classmethod
    def of(cls, site: Path, files: Iterable[Path], states: Mapping[Path, str]) -> "Layout":
        """No backend says where it took a file from, so the bytes and the names have to."""
        inside = (PurePosixPath(it.relative_to(site)) for it in files if it.is_relative_to(site))
        members = [it for it in inside if not it.parts[0].endswith(".dist-info")]
        by_content = defaultdict(list)
        for path, state in states.items():
            by_content[state.partition(" ")[0]].append(path)
        alike = {it: by_content[storage.sha256_of(site / it)] for it in members}
        originals = {}
        for member, paths in alike.items():
            named = [path for path in paths if path.parts[-len(member.parts) :] == member.parts]
            if named or (len(paths) == 1 and (site / member).stat().st_size):
                originals[member] = min(named or paths, key=lambda path: len(path.parts))
        # A package may have another name in the checkout. Then its other files show which.
        pairs = _folders(originals)
        for member in alike.keys() - originals.keys():
            for folder, source in (it for it in pairs if member.is_relative_to(it[0])):
                if (path := source / member.relative_to(folder)) in alike[member]:
                    originals[member] = path
        return cls(site, members, originals)

    @property
    def folders(self) -> list[tuple[PurePosixPath, Path]]:
        return _folders(self.originals)

    def follow_checkout(self, renames: Mapping[str, str], *, needs_torch: bool) -> None:
        """From now on, an import in the venv fetches what has been edited."""
        names = {_top(member) for member in self.members}
        layout = {
            name: {
                "files": {str(k): str(v) for k, v in self.originals.items() if _top(k) == name},
                "folders": [[*map(str, it)] for it in self.folders if _top(it[0]) == name],
                "built": [str(it) for it in self.members if _top(it) == name],
            }
            for name in sorted(filter(str.isidentifier, names))
        }
        site, stem = self.site_packages, _SCRIPT.stem
        storage.write_atomically(site / f"{stem}.json", json.dumps(layout))
        with storage.replacing(site / _SCRIPT.name) as copy:
            shutil.copyfile(_SCRIPT, copy)
        call = f"{stem}.start({[*layout]!a}, {dict(renames)!a}, needs_torch={needs_torch})"
        storage.write_atomically(site / f"{stem}.pth", f"import {stem}; {call}\n")


def _top(member: PurePosixPath) -> str:
    return member.parts[0].partition(os.extsep)[0]


def _folders(originals: Mapping[PurePosixPath, Path]) -> list[tuple[PurePosixPath, Path]]:
    """Each package's folder, with the one in the checkout that has its modules."""
    pairs = set()
    for member, path in originals.items():
        if member.suffix == ".py" and member.name == path.name and len(member.parts) > 1:
            folder, source = member.parent, path.parent
            while len(folder.parts) > 1 and folder.name == source.name:
                folder, source = folder.parent, source.parent
            # A single module that is installed from elsewhere does not bring its neighbours.
            if folder.name == source.name or (source / "__init__.py").is_file():
                pairs.add((folder, source))
    return sorted(pairs)
