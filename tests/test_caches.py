import os
import subprocess
import sys

import pytest

SCRIPT = """
import os, sys, numba, pathlib
from whatwhere.caches import ensure_kernel_cache
ensure_kernel_cache(pathlib.Path(sys.argv[1]))
print(os.path.isdir(numba.config.CACHE_DIR) and numba.config.CACHE_DIR)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="The user's cache is elsewhere")
@pytest.mark.parametrize(("package", "cache"), [("file", "file"), ("file", "new"), ("new", "file")])
def test_kernels_get_a_passing_folder_only_if_no_other_can_be_made(package, cache, tmp_path):
    (tmp_path / "file").touch()  # Not even root can make a folder in it.
    environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path / cache), "TMPDIR": str(tmp_path), "NUMBA_CACHE_DIR": ""}
    command = [sys.executable, "-c", SCRIPT, tmp_path / package]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    needed = package == cache == "file"
    assert done.stdout.startswith(str(tmp_path)) == needed
    assert ("Set NUMBA_CACHE_DIR" in done.stderr) == needed
    assert [path.name for path in tmp_path.iterdir()] == ["file"]
