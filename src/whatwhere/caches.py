"""Somewhere for numba to keep compiled kernels. It tries the package's folder and the user's cache, and then fails."""

import atexit
import os
import shutil
import sys
import tempfile
import warnings
from pathlib import Path

VARIABLE = "NUMBA_CACHE_DIR"


def ensure_kernel_cache(package: Path) -> None:
    """Give a user who can write to neither, as in many containers, a folder that lasts as long as this process.

    numba unpickles what it finds there, so a lasting name among everyone's temporary files would not be safe.
    """
    if sys.platform == "win32" or os.environ.get(VARIABLE):
        return
    if _is_writable(package / "__pycache__") or _is_writable(_user_cache() / "numba"):
        return
    folder = tempfile.mkdtemp(prefix="whatwhere-kernels-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    os.environ[VARIABLE] = folder
    if "numba" in sys.modules:
        sys.modules["numba"].config.reload_config()
    warnings.warn(
        f"Neither {package} nor {_user_cache()} is writable, so every run compiles whatwhere's kernels anew. "
        f"Set {VARIABLE} to a folder that is.",
        stacklevel=2,
    )


def _user_cache() -> Path:
    if sys.platform == "darwin":
        return Path(os.path.expanduser("~/Library/Caches"))
    return Path(os.environ.get("XDG_CACHE_HOME", os.path.expanduser("~/.cache")))


def _is_writable(folder: Path) -> bool:
    """Whether it can be written to, or made."""
    existing = next(path for path in (folder.absolute(), *folder.absolute().parents) if os.path.exists(path))
    return existing.is_dir() and os.access(existing, os.W_OK | os.X_OK)
