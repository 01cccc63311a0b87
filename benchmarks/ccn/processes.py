"""Worker processes. One column is too small to keep a GPU busy, and one episode leaves it waiting for the host."""

import multiprocessing
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

from benchmarks.columns import Starmap
from whatwhere.training.processes import ONE_THREAD

CHUNKS = 4  # For each worker. A chunk loads its library once, and smaller ones even out the load.


@contextmanager
def processes(count: int) -> Iterator[Starmap]:
    """A `starmap` whose calls run in so many processes of one thread. They are spawned, since CUDA cannot fork."""
    pool = ProcessPoolExecutor(count, multiprocessing.get_context("spawn"))

    def starmap(function: Callable[..., Any], cases: Sequence[tuple]) -> Iterable[Any]:
        return pool.map(function, *zip(*cases, strict=True), chunksize=max(len(cases) // (CHUNKS * count), 1))

    try:
        with patch.dict(os.environ, dict.fromkeys(ONE_THREAD, "1")):
            yield starmap
    finally:
        pool.shutdown(cancel_futures=True)
