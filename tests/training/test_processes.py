import math
import os
from contextlib import closing

import pytest

from whatwhere.errors import WhatwhereError
from whatwhere.training.processes import Processes


def test_results_and_errors_come_back_from_another_process():
    with closing(Processes(2, "math")) as processes:
        assert len({processes.call(os.getpid) for _ in range(4)} - {os.getpid()}) == 2
        assert processes.call(print, "noise") is None
        with pytest.raises(ValueError, match="domain"):
            processes.call(math.sqrt, -1)
        assert [processes.call(math.sqrt, square) for square in (4, 9)] == [2, 3]


def test_a_worker_that_dies_is_reported():
    with closing(Processes(1, "math")) as processes:
        for _ in range(2):
            with pytest.raises(WhatwhereError, match="status 7"):
                processes.call(os._exit, 7)
