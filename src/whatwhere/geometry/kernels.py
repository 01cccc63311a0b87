"""How loops over pixels are compiled, and the one solver that they share.

The first run after installing waits for numba, which takes seconds over each array expression, copy between slices or
call of `linalg`, and little time over loops on numbers. So NumPy sorts and indexes, and kernels only loop.
"""

import math
from typing import Any

import numpy as np
from jaxtyping import Float64
from numba import njit

# Without forced inlining, a run that compiles and one that reads the cache call different copies, which round apart.
_OPTIONS: dict[str, Any] = {"fastmath": True, "error_model": "numpy", "forceinline": True, "no_cfunc_wrapper": True}

kernel = njit(nogil=True, cache=True, **_OPTIONS)
"""For a function that Python calls. The cache notices changes to its own file alone."""

inner = njit(no_cpython_wrapper=True, **_OPTIONS)  # type: ignore[call-overload]
"""For one that only kernels call. Python must not."""


@kernel
def solve(matrix: Float64[np.ndarray, "n n"], vector: Float64[np.ndarray, "n"], size: int) -> Float64[np.ndarray, "n"]:
    """Solve the first `size` rows of a small positive definite system, given its lower triangle."""
    lower, result = matrix.copy(), vector.copy()
    for i in range(size):
        for j in range(i + 1):
            for k in range(j):
                lower[i, j] -= lower[i, k] * lower[j, k]
            lower[i, j] = math.sqrt(max(lower[i, i], 1e-30)) if i == j else lower[i, j] / lower[j, j]
        for k in range(i):
            result[i] -= lower[i, k] * result[k]
        result[i] /= lower[i, i]
    for i in range(size - 1, -1, -1):
        for k in range(i + 1, size):
            result[i] -= lower[k, i] * result[k]
        result[i] /= lower[i, i]
    return result
