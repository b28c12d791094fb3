"""For the probe: try something, here or in a fork, and describe how that went."""

from __future__ import annotations

import json
import os
import re
import signal
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterator
from typing import Any


def causes(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def missing_module(error: BaseException | None) -> str | None:
    """The module that an import lacked, also if the code put that in words of its own."""
    for each in causes(error):
        if isinstance(each, ModuleNotFoundError) and each.name:
            return each.name
        if not (each.__cause__ or isinstance(each, ImportError)):
            break  # a new fault, in the code that handled the old one
    return None


def outcome(name: str, error: BaseException | None = None, text: str = "") -> dict[str, Any]:
    """Root cause first: `torch.ops.load_library` hides the loader's message behind its own."""
    chain = list(causes(error))[::-1]
    text = text or "\n".join(f"{type(each).__name__}: {each}" for each in chain)
    return {
        "name": name,
        "error": text,
        "missing": missing_module(error),
        "on_stub": "TORCHWHEEL_DRIVER_STUB" in os.environ,
        "absent_libraries": re.findall(r"([\w.+-]+): cannot open shared object", text),
        "undefined": re.findall(r"undefined symbol: (\w+)", text),
        "exits": isinstance(error, SystemExit),
        "signal": None,
    }


def attempt(name: str, action: Callable[[str], object]) -> dict[str, Any]:
    try:
        action(name)
    except BaseException as error:  # noqa: BLE001 - a module that calls sys.exit fails too
        traceback.print_exc()
        return outcome(name, error)
    return outcome(name)


def in_child(name: str, work: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """What `work` returns in a fork, or an outcome that says how the fork ended."""
    with tempfile.TemporaryFile("w+") as answer, tempfile.TemporaryFile("w+") as printed:
        if not (child := os.fork()):
            try:
                os.dup2(printed.fileno(), 2)
                json.dump(work(), answer)
                answer.flush()
            except BaseException:  # noqa: BLE001 - a fork must not go on as the probe
                traceback.print_exc()
            os._exit(0)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        answer.seek(0)
        printed.seek(0)
        sys.stderr.write(last_words := printed.read())
        if text := answer.read():
            return dict(json.loads(text))
        how = (
            f"signal {-status} ({signal.strsignal(-status)})" if status < 0 else f"status {status}"
        )
        ended = outcome(name, text=f"{last_words}error: the process ended with {how}")
        return {**ended, "signal": -status if status < 0 else None}
