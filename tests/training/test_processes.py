import math
import operator
import os
import threading
from contextlib import closing

import pytest

from whatwhere.errors import WhatwhereError
from whatwhere.training.processes import Processes, packed


def test_results_and_errors_come_back_from_another_process():
    with closing(Processes(2, packed(operator.call))) as processes:
        assert len({processes.submit(os.getpid).result() for _ in range(4)} - {os.getpid()}) == 2
        assert processes.submit(print, "noise").result() is None
        with pytest.raises(ValueError, match="domain"):
            processes.submit(math.sqrt, -1).result()
        assert [call.result() for call in [processes.submit(math.sqrt, n**2) for n in range(5)]] == list(range(5))


def test_a_worker_that_dies_is_reported():
    with closing(Processes(1, packed(os._exit))) as processes:
        for _ in range(2):
            with pytest.raises(WhatwhereError, match="status 7"):
                processes.submit(7).result()


def test_what_no_worker_could_take_is_not_packed():
    assert packed(lambda: None) is packed(threading.Lock()) is None
