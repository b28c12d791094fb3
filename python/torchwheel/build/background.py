"""Work on a cell that goes on beside its stages, because it waits for none of them."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from concurrent import futures
from dataclasses import replace
from typing import TypeVar

from torchwheel.build.job import Job

_T = TypeVar("_T")


@contextlib.contextmanager
def meanwhile(job: Job, work: Callable[[Job], _T]) -> Iterator[Callable[[], _T]]:
    """Start `work`, and yield a function that waits for its result or its error.

    Leaving the block stops what is left of it, so a failure is never held up by a download.
    """
    runner = replace(job.runner, cancelled=threading.Event(), prefix="[meanwhile] ")
    with futures.ThreadPoolExecutor(1) as pool:
        future = pool.submit(work, replace(job, uv=replace(job.uv, runner=runner)))
        try:
            yield lambda: job.wait_for(future)
        finally:
            runner.cancelled.set()
