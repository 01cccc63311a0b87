"""Calls in other Python processes, for work that would hold Python's lock while a GPU waits for its next step.

Unlike `multiprocessing`, this neither forks a process that holds threads and a GPU, nor runs the user's script again.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from queue import SimpleQueue
from typing import Any, TypeVar

from whatwhere.errors import WhatwhereError

Result = TypeVar("Result")

ONE_THREAD = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OPENCV_FOR_THREADS_NUM")
NICENESS = 5  # The process that feeds the GPU comes first.


class Processes:
    """`count` workers of one thread each, which import `module` at once. They end when this process does."""

    def __init__(self, count: int, module: str) -> None:
        environment = os.environ | dict.fromkeys(ONE_THREAD, "1") | {"PYTHONPATH": os.pathsep.join(sys.path)}
        self._workers = [
            subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, module],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=environment,
                start_new_session=True,  # Ctrl-C is for the parent, which first finishes its step.
            )
            for _ in range(count)
        ]
        self._idle: SimpleQueue[Any] = SimpleQueue()
        for worker in self._workers:
            self._idle.put(worker)

    def call(self, function: Callable[..., Result], *arguments: Any) -> Result:
        """`function(*arguments)` in the next idle worker. It blocks, so call it from one thread for each worker."""
        request = pickle.dumps((function, arguments), pickle.HIGHEST_PROTOCOL)
        worker = self._idle.get()
        try:
            worker.stdin.write(request)
            worker.stdin.flush()
            result, error = pickle.load(worker.stdout)
        except (EOFError, OSError, pickle.UnpicklingError) as failure:
            raise WhatwhereError(
                f"A worker process ended with status {worker.wait()}. It may have run out of memory."
            ) from failure
        finally:
            self._idle.put(worker)
        if error is not None:
            raise error
        return result

    def close(self) -> None:
        """End the workers now. Calls that are under way fail."""
        for worker in self._workers:
            worker.kill()
        for worker in self._workers:
            with suppress(OSError), worker:  # Closes its pipes and waits.
                pass


def _serve(module: str) -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Whatever a library prints must stay out of the replies.
    if hasattr(os, "nice"):
        os.nice(NICENESS)
    import_module(module)
    with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError), replies:
        while True:
            function, arguments = pickle.load(sys.stdin.buffer)
            reply: tuple[Any, Exception | None]
            try:
                reply = (function(*arguments), None)
            except Exception as error:
                reply = (None, error)
            replies.write(pickle.dumps(reply, pickle.HIGHEST_PROTOCOL))
            replies.flush()


if __name__ == "__main__":
    _serve(sys.argv[1])
