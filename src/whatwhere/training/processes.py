"""Calls in other Python processes, for work that would hold Python's lock while a GPU waits for its next step.

Unlike `multiprocessing`, this neither forks a process that holds threads and a GPU, nor runs the user's script again.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from queue import SimpleQueue
from typing import Any

from whatwhere.errors import WhatwhereError

ONE_THREAD = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OPENCV_FOR_THREADS_NUM")
NICENESS = 10  # The process that feeds the GPU comes first.


def packed(value: object) -> bytes | None:
    """The value in the form that a worker can take, or None if it has none, as with an open file or a lambda."""
    try:
        package = pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
    except (pickle.PicklingError, AttributeError, TypeError, ValueError, RuntimeError):
        return None
    return None if b"__main__" in package else package


class Processes:
    """`count` workers of one thread and no GPU, each with its own copy of a `packed` callable.

    They end when this process does.
    """

    def __init__(self, count: int, package: bytes) -> None:
        settings = {"PYTHONPATH": os.pathsep.join(sys.path), "CUDA_VISIBLE_DEVICES": ""}
        self._workers = [
            subprocess.Popen(
                [sys.executable, "-P", "-m", __name__],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=os.environ | dict.fromkeys(ONE_THREAD, "1") | settings,
                process_group=0,  # Ctrl-C is for the parent, which first finishes its step.
            )
            for _ in range(count)
        ]
        self._threads = ThreadPoolExecutor(count)
        self._idle: SimpleQueue[tuple[Any, bytes]] = SimpleQueue()
        for worker in self._workers:
            self._idle.put((worker, package))

    def submit(self, *arguments: Any) -> Future[Any]:
        """Make the call in the next idle worker."""
        return self._threads.submit(self._call, pickle.dumps(arguments))

    def close(self) -> None:
        """End the workers now. Calls that are under way fail."""
        for worker in self._workers:
            worker.kill()
        self._threads.shutdown(cancel_futures=True)
        for worker in self._workers:
            with suppress(OSError), worker:  # Closes its pipes and waits.
                pass

    def _call(self, request: bytes) -> Any:
        worker, unsent = self._idle.get()
        try:
            worker.stdin.write(unsent + request)
            worker.stdin.flush()
            result, error = pickle.load(worker.stdout)
        except (EOFError, OSError, pickle.UnpicklingError) as failure:
            raise WhatwhereError(
                f"A worker process ended with status {worker.wait()}. It may have run out of memory."
            ) from failure
        finally:
            self._idle.put((worker, b""))
        if error is not None:
            raise error
        return result


def _serve() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Whatever a library prints must stay out of the replies.
    if hasattr(os, "nice"):
        os.nice(NICENESS)
    with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError), replies:
        function: Callable[..., Any] = pickle.load(sys.stdin.buffer)
        while True:
            arguments = pickle.load(sys.stdin.buffer)
            reply: tuple[Any, Exception | None]
            try:
                reply = (function(*arguments), None)
            except Exception as error:
                reply = (None, error)
            replies.write(pickle.dumps(reply, pickle.HIGHEST_PROTOCOL))
            replies.flush()


if __name__ == "__main__":
    _serve()
