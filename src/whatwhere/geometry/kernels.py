"""How loops over pixels are compiled.

The first run after installing waits for numba, which takes seconds over each array expression, copy between slices or
call of `linalg`, and little time over loops on numbers. So NumPy sorts and indexes, and kernels only loop.
"""

from typing import Any

from numba import njit

# Without forced inlining, a run that compiles and one that reads the cache call different copies, which round apart.
_OPTIONS: dict[str, Any] = {"fastmath": True, "error_model": "numpy", "forceinline": True, "no_cfunc_wrapper": True}

kernel = njit(nogil=True, cache=True, **_OPTIONS)
"""For a function that Python calls. The cache notices changes to its own file alone."""

inner = njit(no_cpython_wrapper=True, **_OPTIONS)  # type: ignore[call-overload]
"""For one that only kernels call. Python must not."""
