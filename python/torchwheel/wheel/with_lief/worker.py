"""The process that `read_all` starts. It leaves a result for each file, up to a damaged one."""

import faulthandler
import pickle
import re
import sys
import time
from pathlib import Path

import lief

from torchwheel.variants.platforms import Platform, System
from torchwheel.wheel.image import DamagedError
from torchwheel.wheel.native import Native
from torchwheel.wheel.with_lief import STARTED
from torchwheel.wheel.with_lief.macho import read_macho
from torchwheel.wheel.with_lief.pe import read_pe

# Each is a fixed part, and a part for each MiB. Torch's largest library, of 250 MiB, takes four
# seconds and 750 MiB.
_SECONDS = 10, 0.3
_MEBIBYTES = 1536, 8
# A load command of the future. Whether dyld may pass over it is for the reader to say.
_HARMLESS = re.compile(r"Command .* not parsed")
_PATIENCE = 6  # by the clock, since the machine may be busy


def read(file: Path, platform: Platform, log: Path) -> Native:
    """Raises DamagedError, also if lief only complains."""
    lief.logging.set_path(log)
    lief.logging.set_level(lief.logging.LEVEL.WARN)
    reader = read_pe if platform.system is System.WINDOWS else read_macho
    try:
        native = reader(file, platform)
    except (MemoryError, RuntimeError, TypeError, ValueError) as error:  # from within lief
        raise DamagedError(_complaint(log) or f"it cannot be parsed ({error})") from None
    if complaint := _complaint(log):
        raise DamagedError(complaint)
    return native


def _complaint(log: Path) -> str:
    with log.open(encoding="ascii", errors="replace") as file:
        first = next((line for line in file if not _HARMLESS.match(line)), "").strip()[:200]
    return first and f"only a part of it can be parsed ({first})"


def _limit(mebibytes: int) -> None:
    seconds = _SECONDS[0] + _SECONDS[1] * mebibytes
    faulthandler.dump_traceback_later(_PATIENCE * seconds, exit=True)
    if sys.platform == "linux":  # no other system enforces these
        import resource

        limits = {
            resource.RLIMIT_CPU: int(time.process_time() + seconds),
            resource.RLIMIT_DATA: (_MEBIBYTES[0] + _MEBIBYTES[1] * mebibytes) << 20,
            resource.RLIMIT_CORE: 0,
        }
        for kind, wanted in limits.items():
            _, hard = resource.getrlimit(kind)
            resource.setrlimit(kind, (wanted if hard < 0 else min(wanted, hard), hard))


def main(folder: Path) -> None:
    files, platform = pickle.loads((folder / "job").read_bytes())  # noqa: S301  # our own
    (folder / STARTED).touch()
    for number, file in enumerate(files):
        _limit(file.stat().st_size >> 20)
        result: Native | DamagedError
        try:
            result = read(file, platform, folder / f"{number}.log")
        except DamagedError as error:
            result = error
        (partial := folder / "partial").write_bytes(pickle.dumps(result))
        partial.rename(folder / str(number))
        if isinstance(result, DamagedError):
            return


if __name__ == "__main__":
    main(Path(sys.argv[1]))
