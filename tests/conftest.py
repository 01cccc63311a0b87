import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def real_data():
    """The folder of real recordings, which may not be redistributed with the project."""
    if not (folder := os.environ.get("WHATWHERE_DATA")):
        pytest.skip("WHATWHERE_DATA does not name a folder of real recordings")
    return Path(folder)
