"""How the tracker's kernels are compiled, and the linear algebra that they share.

The network leaves the caches cold, so a NumPy call on a few numbers then costs as much as ten thousand
multiplications. Whatever `refined` does for each frame is therefore done in kernels. They are plain loops,
because array expressions and LAPACK take many seconds to compile.
"""

import math
from typing import Any

import numba
from numpy.typing import NDArray

Array = NDArray[Any]

_OPTIONS = {"cache": True, "nogil": True, "fastmath": True, "error_model": "numpy", "no_cfunc_wrapper": True}
kernel = numba.njit(**_OPTIONS)


@numba.njit("f8(f8[:, ::1], i8, i8)", **_OPTIONS)  # or it would compile anew for each constant start and stop
def sweep(matrix: Array, start: int, stop: int) -> float:
    """Gauss-Jordan elimination, in place, of a positive definite block A. Returns log det A.

    [[A, B], [C, D]] becomes [[A⁻¹, A⁻¹B], [-CA⁻¹, D - CA⁻¹B]]. That solves normal equations and gives their
    covariance, or conditions a normal distribution on the variables of A. A has the rows `start:stop`.
    """
    log_determinant = 0.0
    for k in range(start, stop):
        row, scale = matrix[k], 1 / matrix[k, k]
        log_determinant -= math.log(scale)
        row[k] = 1
        for j in range(len(row)):
            row[j] *= scale
        for i in range(len(matrix)):
            other, factor = matrix[i], matrix[i, k]
            if i != k:
                other[k] = 0
                for j in range(len(row)):
                    other[j] -= factor * row[j]
    return log_determinant
