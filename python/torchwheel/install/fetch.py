"""Fetch a declared source into the cache, once. No address is kept, since it may hold a token."""

import base64
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

from torchwheel.errors import BuildError
from torchwheel.findings.diagnosis import diagnose
from torchwheel.indexes.settings import UnreachableError, local_path, split_credentials
from torchwheel.install.pylock import Lock, Pinned
from torchwheel.install.uv import Uv
from torchwheel.plan.config.sources import DeclaredSource
from torchwheel.system import Completed, archives, locks, storage
from torchwheel.wording import redact

if TYPE_CHECKING:
    from requests import Session

_CHUNK = 1 << 20


def fetched_folder() -> Path:
    return storage.cache_folder() / "fetched"


@dataclass(frozen=True)
class Fetcher:
    """One source. `root` is the configuration's folder."""

    source: DeclaredSource
    root: Path
    uv: Uv

    def fetch(self, lock: Lock | None) -> tuple[Path, str]:
        """Its files, which nobody may change, and their commit or hash."""
        if self.source.path:
            return self._own_folder(), "local"
        if lock:
            (version,) = lock.exactly(f"sources.{self.source.name}", self._asked)
        else:
            version = known_version(self.source, self.root) or self.pin().exact[0]
        fill = self._download if self.source.url else lambda folder: self._clone(folder, version)
        return self._fill(version, fill) / "tree", version

    def pin(self) -> Pinned:
        """Ask again where a branch or tag points, unless this run is offline."""
        version = known_version(self.source, self.root)
        if self.source.git and not (version and self.uv.settings.offline):
            memo = _memo_of(self.source, self.root)
            with storage.scratch_in(fetched_folder()) as scratch:
                version = self._clone(scratch, self.source.rev)
                self._fill(version, lambda folder: (scratch / "tree").rename(folder / "tree"))
            storage.write_atomically(memo, version)
        assert version
        return Pinned(self._asked, (version,))

    def availability(self) -> str:
        """It raises what an offline `fetch` would, and asks no server."""
        if self.source.path:
            return f"in {self._own_folder()}"
        version = known_version(self.source, self.root)
        if version and (self._folder(version) / ".complete").exists():
            return f"{version[:12]} (fetched)"
        self._refuse_offline()
        return f"from {self._shown} (to download; not asked)"

    def _own_folder(self) -> Path:
        folder = self.root / self.source.path
        if not folder.is_dir() or not any(folder.iterdir()):
            raise BuildError(
                f"the source {self.source.name} is not there: {folder} is no folder, or is empty",
                fix=f"put it there, or correct `path` in [sources.{self.source.name}]",
            )
        return folder

    @property
    def _asked(self) -> str:
        return self.source.sha256 or self.source.rev

    @property
    def _address(self) -> str:
        return self.source.git or self.source.url

    @property
    def _shown(self) -> str:
        return redact(self._address).partition("?")[0]

    def _folder(self, version: str) -> Path:
        # A file that is no archive keeps its name, which its hash does not cover.
        return fetched_folder() / f"{self.source.name}-{storage.digest(version, self._file_name)}"

    @property
    def _file_name(self) -> str:
        return PurePosixPath(unquote(urlsplit(self.source.url).path)).name or self.source.name

    def _fill(self, version: str, fill: Callable[[Path], object]) -> Path:
        return locks.fill_once(self._folder(version), fill, self.uv.runner.stop_if_cancelled)

    def _refuse_offline(self) -> None:
        is_local = local_path(self._address) or ":" not in self._address
        if self.uv.settings.offline and not is_local:
            raise BuildError(
                f"the source {self.source.name} is not in the cache, and this run is offline",
                fix="build once without --offline, or give the source as a `path`",
            )

    def _announce(self) -> None:
        self._refuse_offline()
        self.uv.runner.log.say(f"fetching {self.source.name} from {self._shown}")

    def _download(self, folder: Path) -> None:
        self._announce()
        name, file, tree = self.source.name, folder / "download", folder / "tree"
        self._save(file)
        if (found := storage.sha256_of(file)) != self.source.sha256:
            file.unlink()
            raise BuildError(
                f"the source {name} is not the file that its `sha256` names",
                evidence=f"declared:   {self.source.sha256}\ndownloaded: {found}",
                fix=f"check the `url` in [sources.{name}]; if you trust the file, take its hash",
            )
        unpacked = storage.emptied(folder / "unpacked")
        try:
            if archives.is_archive(file):
                archives.unpack(file, unpacked)
            else:
                shutil.copyfile(file, unpacked / self._file_name)
        except ValueError as error:
            fix = "unpack it yourself, and give the source as a `path`"
            raise BuildError(f"the source {name} cannot be unpacked: {error}", fix=fix) from None
        file.unlink()
        # As FetchContent does, it leaves out a folder that holds everything.
        tops = list(unpacked.iterdir())
        (tops[0] if len(tops) == 1 and tops[0].is_dir() else unpacked).rename(tree)

    def _save(self, file: Path) -> None:
        from torchwheel.indexes.http import again_if_cut, connect  # slow to import

        url = self.source.url

        def download(session: "Session") -> None:
            headers = {"Accept-Encoding": "identity"}
            with (
                session.get(url, headers=headers, stream=True) as answer,
                file.open("wb") as output,
            ):
                answer.raise_for_status()
                output.writelines(answer.iter_content(_CHUNK))

        try:
            if path := local_path(url):
                shutil.copyfile(path, file)
                return
            with connect(url, self.uv.settings) as server:
                again_if_cut(self.uv.settings, lambda: download(server.s))
        except (UnreachableError, FileNotFoundError) as error:
            raise BuildError(
                f"the source {self.source.name} could not be downloaded from {self._shown}",
                cause=str(error),
                fix=f"check the network, and the `url` in [sources.{self.source.name}]",
            ) from None

    def _clone(self, folder: Path, rev: str) -> str:
        """Put the files of `rev` and its submodules in `folder/tree`. Returns the commit."""
        self._announce()
        tree, (address, env) = storage.emptied(folder / "tree"), self._for_git()

        def attempt(*arguments: str) -> Completed:
            return self.uv.runner.run(["git", *arguments], env=env, cwd=tree)

        def git(*arguments: str) -> str:
            done = attempt(*arguments)
            if not done.ok:
                name = self.source.name
                fix = f"check the network, and `git` and `rev` in [sources.{name}]"
                raise diagnose(f"{rev} of the source {name} could not be fetched", done, fix=fix)
            return done.output

        git("init", "--quiet")
        git("remote", "add", "origin", address)
        if attempt("fetch", "--quiet", "--depth=1", "origin", rev).ok:
            wanted = "FETCH_HEAD"
        else:  # a short hash, or a server that hands out only whole histories
            git(
                "fetch",
                "--quiet",
                "--tags",
                "--update-head-ok",
                "origin",
                "+refs/heads/*:refs/heads/*",
            )
            wanted = rev
        commit = git("rev-parse", "--verify", f"{wanted}^{{commit}}").splitlines()[-1]
        git("checkout", "--quiet", "--force", "--detach", commit)
        git("submodule", "--quiet", "update", "--init", "--recursive")
        for history in list(tree.rglob(".git")):
            storage.remove(history)
        return commit

    def _for_git(self) -> tuple[str, dict[str, str]]:
        """The address and the environment. A password in an argument would be seen by all users."""
        address, env = _repository(self.source, self.root), self.uv.settings.uv_environ()
        settings = {"core.autocrlf": "false"}
        if address.startswith("http"):
            address, login = split_credentials(address)
            if login:
                server, secret = "://".join(urlsplit(address)[:2]), ":".join(login).encode()
                header = f"Authorization: Basic {base64.b64encode(secret).decode()}"
                settings[f"http.{server}/.extraHeader"] = header
        first = int(env.get("GIT_CONFIG_COUNT") or 0)
        for number, (key, value) in enumerate(settings.items(), first):
            env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        count = str(first + len(settings))
        return address, env | {"GIT_CONFIG_COUNT": count, "GIT_TERMINAL_PROMPT": "0"}


def known_version(source: DeclaredSource, root: Path) -> str | None:
    """Its hash, or the commit that its `rev` was when it was last asked about."""
    return source.sha256 or storage.read_stamp(_memo_of(source, root))


def _memo_of(source: DeclaredSource, root: Path) -> Path:
    question = storage.digest(redact(_repository(source, root)), source.rev)
    return fetched_folder() / f"{source.name}.rev-{question}"


def _repository(source: DeclaredSource, root: Path) -> str:
    return source.git if ":" in source.git else str(root / source.git)
