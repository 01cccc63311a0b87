"""One job to each core: for small networks, that is quicker than every core on one job."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import torch

Result = TypeVar("Result")

MOST_WORKERS = 8  # Beyond this they only wait for Python's lock.


def in_parallel(jobs: Iterable[Callable[[], Result]]) -> Generator[Result, None, None]:
    """The jobs' results in order. Few jobs are drawn ahead, so memory stays flat and an error stops the rest soon."""
    threads = torch.get_num_threads()
    workers = min(threads, MOST_WORKERS)
    running: deque[Future[Result]] = deque()
    try:
        with ThreadPoolExecutor(workers, initializer=torch.set_num_threads, initargs=(threads // workers,)) as pool:
            for job in jobs:
                running.append(pool.submit(job))
                if len(running) > workers:
                    yield running.popleft().result()
            for future in running:
                yield future.result()
    finally:
        torch.set_num_threads(threads)
