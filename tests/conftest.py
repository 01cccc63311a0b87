import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def real_data():
    """The folder of real recordings, which may not be redistributed with the project."""
    if not (folder := os.environ.get("WHATWHERE_DATA")):
        pytest.skip("WHATWHERE_DATA does not name a folder of real recordings")
    return Path(folder)


@pytest.fixture(scope="session")
def built_in_library(tmp_path_factory):
    """A `Library` of the fast recipe with tea-box, coffee-box and mug. Tests that change it must copy its folder."""
    from whatwhere import Library

    library = Library(tmp_path_factory.mktemp("built-in-library"))
    for name in ("tea-box", "coffee-box", "mug"):
        library.teach(name)
    return library
