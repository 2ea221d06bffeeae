"""Compiled matching of K small patches of m points each, and the P parameters that explain their shifts."""

from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

kernel = numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")

TAIL = 5.0
"""The degrees of freedom of the Student's t that patches' errors follow."""
_REWEIGHTINGS = 2
_MOST_STEPS, _MAX_STEP_PX = 4, 1.5
_MIN_CORRELATION = 0.3
_MIN_UNEXPLAINED = 0.002


@kernel
def place(points: Array, projection: Array, centres_px: Array) -> Array:
    """The columns and rows (2, K, m) of points (3, K, m), each patch slid to have its mean at its centre."""
    _, count, size = points.shape
    pixels, p = np.empty((2, count, size), np.float32), projection
    for k in range(count):
        x, y, z, columns, rows = points[0, k], points[1, k], points[2, k], pixels[0, k], pixels[1, k]
        total_u = total_v = np.float32(0)
        for i in range(size):
            scale = np.float32(1) / (p[2, 0] * x[i] + p[2, 1] * y[i] + p[2, 2] * z[i] + p[2, 3])
            columns[i] = (p[0, 0] * x[i] + p[0, 1] * y[i] + p[0, 2] * z[i] + p[0, 3]) * scale
            rows[i] = (p[1, 0] * x[i] + p[1, 1] * y[i] + p[1, 2] * z[i] + p[1, 3]) * scale
            total_u, total_v = total_u + columns[i], total_v + rows[i]
        du, dv = np.float32(centres_px[k, 0] - total_u / size), np.float32(centres_px[k, 1] - total_v / size)
        for i in range(size):
            columns[i] += du
            rows[i] += dv
    return pixels


@kernel
def match(
    image: Array, pixels: Array, texture: Array, stiffness: Array, settled_px: float
) -> tuple[Array, Array, Array]:
    """Slide each patch to where it best matches the image (Lucas-Kanade), whatever its gain and offset.

    Parameters
    ----------
    pixels
        (2, K, m), from `place`.
    texture
        (3, K, m): each patch's values, with mean 0 and length 1, and their slopes along columns and rows,
        less what a gain or an offset could explain.
    stiffness
        (K, 2, 2): the sums of the slopes' products.

    Returns
    -------
    shifts_px
        (K, 2).
    trust
        (K,): times `stiffness`, each shift's inverse covariance. Zero for a patch that is lost.
    correlation
        (K,), NaN for a patch that is out of view.
    """
    _, count, size = pixels.shape
    height, width = image.shape
    shifts_px, trust, correlation = np.zeros((count, 2)), np.zeros(count), np.full(count, np.nan)
    flat, seen, stride, one = image.ravel(), np.empty(size, np.float32), np.uint32(width), np.uint32(1)
    zero, right, bottom = np.float32(0), np.float32(width - 1.001), np.float32(height - 1.001)
    for k in range(count):
        columns, rows, value, along, down = (
            pixels[0, k],
            pixels[1, k],
            texture[0, k],
            texture[1, k],
            texture[2, k],
        )
        outside = 0
        for i in range(size):
            outside += (columns[i] < zero) | (columns[i] > right) | (rows[i] < zero) | (rows[i] > bottom)
        if outside:
            continue
        damping = 0.01 * (stiffness[k, 0, 0] + stiffness[k, 1, 1]) + 1e-12
        xx, xy, yy = stiffness[k, 0, 0] + damping, stiffness[k, 0, 1], stiffness[k, 1, 1] + damping
        du = dv = zero
        for _ in range(_MOST_STEPS):
            total = zero
            for i in range(size):
                u, v = min(max(columns[i] + du, zero), right), min(max(rows[i] + dv, zero), bottom)
                column, row = np.uint32(u), np.uint32(v)
                at, across = row * stride + column, u - np.float32(column)
                upper = flat[at] + across * (flat[at + one] - flat[at])
                lower = flat[at + stride] + across * (flat[at + stride + one] - flat[at + stride])
                seen[i] = upper + (v - np.float32(row)) * (lower - upper)
                total += seen[i]
            mean, squares, alike, pull_u, pull_v = (
                total / np.float32(size),
                np.float32(1e-12),
                zero,
                zero,
                zero,
            )
            for i in range(size):
                level = seen[i] - mean
                squares, alike = squares + level * level, alike + level * value[i]
                pull_u, pull_v = pull_u + level * along[i], pull_v + level * down[i]
            gain = np.sqrt(squares)
            scale = 1 / (gain * (xx * yy - xy * xy))
            step_u, step_v = (xy * pull_v - yy * pull_u) * scale, (xy * pull_u - xx * pull_v) * scale
            length = np.sqrt(step_u**2 + step_v**2)
            limit = _MAX_STEP_PX / max(length, _MAX_STEP_PX)
            du, dv = np.float32(du + limit * step_u), np.float32(dv + limit * step_v)
            correlation[k] = alike / gain
            if length < settled_px:
                break
        shifts_px[k, 0], shifts_px[k, 1] = du, dv
        if correlation[k] > _MIN_CORRELATION:
            trust[k] = size * correlation[k] ** 2 / max(1 - correlation[k] ** 2, _MIN_UNEXPLAINED)
    return shifts_px, trust, correlation


@kernel
def whiten(stiffness: Array, trust: Array, own_px2: Array, slopes: Array, shifts_px: Array) -> Array:
    """(2K, P + 1): slopes (K, 2, P) beside shifts (K, 2), scaled so that each row errs by 1.

    `own_px2` (K,) is the variance of what a patch does that no parameter explains.
    """
    count, _, size = slopes.shape
    rows = np.zeros((count, 2, size + 1))
    for k in range(count):
        xx, xy, yy = (
            stiffness[k, 0, 0] * trust[k],
            stiffness[k, 0, 1] * trust[k],
            stiffness[k, 1, 1] * trust[k],
        )
        determinant = max(xx * yy - xy * xy, 0.0)
        scale = 1 / (1 + own_px2[k] * (xx + yy + own_px2[k] * determinant))
        # The Cholesky factor of the inverse of the two covariances' sum, which is zero for a lost patch.
        a = np.sqrt((xx + own_px2[k] * determinant) * scale + 1e-12)
        b = xy * scale / a
        c = np.sqrt(max((yy + own_px2[k] * determinant) * scale - b * b, 0.0))
        for j in range(size):
            rows[k, 0, j], rows[k, 1, j] = a * slopes[k, 0, j] + b * slopes[k, 1, j], c * slopes[k, 1, j]
        rows[k, 0, size], rows[k, 1, size] = a * shifts_px[k, 0] + b * shifts_px[k, 1], c * shifts_px[k, 1]
    return rows.reshape(2 * count, size + 1)


@kernel
def robust_step(rows: Array, sds: Array, to_expected: Array) -> tuple[Array, Array]:
    """Reweighted least squares on `whiten`'s rows, with a normal prior: the step (P,) and its precision."""
    size = len(sds)
    weighted, step = rows.copy(), np.zeros(size)
    for _ in range(_REWEIGHTINGS + 1):
        products = np.dot(weighted.T, rows)
        for j in range(size):
            products[j, j] += 1 / sds[j] ** 2
            products[j, size] += to_expected[j] / sds[j] ** 2
        _eliminate(products.copy(), step)
        for k in range(0, len(rows), 2):
            first, second = rows[k, size], rows[k + 1, size]
            for j in range(size):
                first, second = first - rows[k, j] * step[j], second - rows[k + 1, j] * step[j]
            belief = TAIL / (TAIL + first**2 + second**2)
            for j in range(size + 1):
                weighted[k, j], weighted[k + 1, j] = belief * rows[k, j], belief * rows[k + 1, j]
    return step, products[:size, :size]


@kernel
def _eliminate(system: Array, solution: Array) -> None:
    """Solve a positive definite system whose last column is its right side. LAPACK's is slow to compile."""
    size = len(solution)
    for i in range(size):
        for row in range(i + 1, size):
            factor = system[row, i] / system[i, i]
            for j in range(i, size + 1):
                system[row, j] -= factor * system[i, j]
    for i in range(size - 1, -1, -1):
        rest = system[i, size]
        for j in range(i + 1, size):
            rest -= system[i, j] * solution[j]
        solution[i] = rest / system[i, i]
