import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def real_data():
    """The folder of real recordings, which may not be redistributed with the project."""
    if not (folder := os.environ.get("WHATWHERE_DATA")):
        pytest.skip("WHATWHERE_DATA does not name a folder of real recordings")
    return Path(folder)


@pytest.fixture
def set_threads():
    """Sets torch's threads until the test ends."""
    import torch

    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


@pytest.fixture(scope="session")
def launch():
    """Runs a script in `count` ranks on the loopback interface, and gives each one's exit status and standard error."""

    def run(count, script, folder, *arguments, **variables):
        with socket.create_server(("127.0.0.1", 0)) as free:
            variables |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free.getsockname()[1])}
        variables |= dict.fromkeys(("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"), socket.if_indextoname(1))
        variables |= {"WORLD_SIZE": str(count), "LOCAL_WORLD_SIZE": str(count), "OMP_NUM_THREADS": "1"}
        logs, processes = [folder / f"{rank}.log" for rank in range(count)], []
        try:
            for rank, log in enumerate(logs):
                own = os.environ | variables | {"RANK": str(rank), "LOCAL_RANK": str(rank)}
                with log.open("w") as file:
                    command = [sys.executable, "-P", script, folder, *arguments]
                    processes.append(subprocess.Popen(command, env=own, stderr=file))
            # Far sooner than a rank gives up on a silent one, so a hang fails.
            return [(process.wait(280), log.read_text()) for process, log in zip(processes, logs, strict=True)]
        finally:
            for process in processes:
                process.kill()

    return run


@pytest.fixture(scope="session")
def built_in_library(tmp_path_factory):
    """A `Library` of the fast recipe with tea-box, coffee-box and mug. Tests that change it must copy its folder."""
    from whatwhere import Library

    library = Library(tmp_path_factory.mktemp("built-in-library"))
    for name in ("tea-box", "coffee-box", "mug"):
        library.teach(name)
    return library
