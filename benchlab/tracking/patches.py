"""Compiled matching of K small patches of m points each, and the P parameters that explain their shifts."""

import math

import numpy as np

from benchlab.tracking.compiled import Array, kernel, sweep

TAIL = 5.0
"""The degrees of freedom of the Student's t that patches' errors follow."""
_PASSES = 2  # of least squares: a plain one, and one that doubts the patches that it missed
_MOST_STEPS, _MAX_STEP_PX = 4, 1.5
_MIN_CORRELATION = 0.3
_MIN_UNEXPLAINED = 0.002


@kernel
def add_motion(
    centres_px: Array, slopes_px: Array, motion_px: Array, terms: Array, term_slopes: Array
) -> None:
    """Move centres (K, 2) by `motion_px` (K, 2, T) times the terms, and their slopes (P, K, 2) to match."""
    for t in range(len(terms)):
        for k in range(len(centres_px)):
            for axis in range(2):
                centres_px[k, axis] += motion_px[k, axis, t] * terms[t]
                for j in range(term_slopes.shape[1]):
                    slopes_px[j, k, axis] += motion_px[k, axis, t] * term_slopes[t, j]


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
    image: Array,
    pixels: Array,
    showing: Array,
    texture: Array,
    stiffness: Array,
    overlap: float,
    settled_px: float,
) -> tuple[Array, Array, int, float]:
    """Slide each patch to where it best matches the image (Lucas-Kanade), whatever its gain and offset.

    Parameters
    ----------
    pixels
        (2, K, m), from `place`.
    showing
        (K,): false for a patch that is known to be covered.
    texture
        (3, K, m): each patch's values, with mean 0 and length 1, and their slopes along columns and rows,
        less what a gain, an offset or a blur could explain.
    stiffness
        (K, 2, 2): the sums of the slopes' products.
    overlap, settled_px
        As in `Habits`.

    Returns
    -------
    shifts_px
        (K, 2).
    trust
        (K,): times `stiffness`, each shift's inverse covariance. Zero for a patch that is lost.
    in_view, correlation
        How many patches were tried, and their mean correlation with the image.
    """
    _, count, size = pixels.shape
    height, width = image.shape
    shifts_px, trust, in_view, correlations = np.empty((count, 2)), np.empty(count), 0, 0.0
    corner, seen = np.empty(size, np.uint32), np.empty(size, np.float32)
    across, down = np.empty(size, np.float32), np.empty(size, np.float32)
    flat, stride, last = image.ravel(), np.uint64(width), np.uint32((height - 1) * width - 2)
    zero, one = np.float32(0), np.uint64(1)
    right, bottom = np.float32(width - 1.001), np.float32(height - 1.001)
    for k in range(count):
        columns, rows = pixels[0, k], pixels[1, k]
        value, slope_u, slope_v = texture[0, k], texture[1, k], texture[2, k]
        outside = False
        for i in range(size):
            outside |= (columns[i] < zero) | (columns[i] > right) | (rows[i] < zero) | (rows[i] > bottom)
        shifts_px[k, 0] = shifts_px[k, 1] = trust[k] = 0
        if outside or not showing[k]:
            continue
        damping = 0.01 * (stiffness[k, 0, 0] + stiffness[k, 1, 1]) + 1e-12
        xx, xy, yy = stiffness[k, 0, 0] + damping, stiffness[k, 0, 1], stiffness[k, 1, 1] + damping
        du = dv = zero
        for _ in range(_MOST_STEPS):
            # Only the second of these loops gathers, so the others run on whole vectors.
            for i in range(size):
                u, v = min(max(columns[i] + du, zero), right), min(max(rows[i] + dv, zero), bottom)
                column, row = np.floor(u), np.floor(v)
                across[i], down[i] = u - column, v - row
                corner[i] = min(np.uint32(np.int32(row * np.float32(width) + column)), last)
            for i in range(size):
                at = np.uint64(corner[i])
                upper = flat[at] + across[i] * (flat[at + one] - flat[at])
                lower = flat[at + stride] + across[i] * (flat[at + stride + one] - flat[at + stride])
                seen[i] = upper + down[i] * (lower - upper)
            first = seen[0]  # Levels from here keep their precision in the sum of squares.
            total = squares = alike = pull_u = pull_v = zero
            for i in range(size):
                level = seen[i] - first
                total, squares, alike = total + level, squares + level * level, alike + level * value[i]
                pull_u, pull_v = pull_u + level * slope_u[i], pull_v + level * slope_v[i]
            gain = math.sqrt(max(squares - total * total / size, 1e-12))
            scale = 1 / (gain * (xx * yy - xy * xy))
            step_u, step_v = (xy * pull_v - yy * pull_u) * scale, (xy * pull_u - xx * pull_v) * scale
            length = math.sqrt(step_u * step_u + step_v * step_v)
            limit = _MAX_STEP_PX / max(length, _MAX_STEP_PX)
            du, dv = np.float32(du + limit * step_u), np.float32(dv + limit * step_v)
            if length < settled_px:
                break
        shifts_px[k, 0], shifts_px[k, 1], correlation = du, dv, np.float64(alike / gain)
        in_view, correlations = in_view + 1, correlations + correlation
        if correlation > _MIN_CORRELATION:
            explained = correlation * correlation
            trust[k] = size / overlap * explained / max(1 - explained, _MIN_UNEXPLAINED)
    return shifts_px, trust, in_view, correlations / (in_view + 1e-9)


@kernel
def whiten(stiffness: Array, trust: Array, own_px2: Array, slopes_px: Array, shifts_px: Array) -> Array:
    """(P + 1, 2K): slopes (P, K, 2) and then shifts (K, 2), scaled so that each column errs by 1.

    `own_px2` (K,) is the variance of what a patch does that no parameter explains.
    """
    size, count, _ = slopes_px.shape
    rows = np.empty((size + 1, 2 * count))
    for k in range(count):
        xx, xy, yy = (
            stiffness[k, 0, 0] * trust[k],
            stiffness[k, 0, 1] * trust[k],
            stiffness[k, 1, 1] * trust[k],
        )
        determinant = max(xx * yy - xy * xy, 0.0)
        scale = 1 / (1 + own_px2[k] * (xx + yy + own_px2[k] * determinant))
        # The Cholesky factor of the inverse of the two covariances' sum, which is zero for a lost patch.
        a = math.sqrt((xx + own_px2[k] * determinant) * scale + 1e-12)
        b = xy * scale / a
        c = math.sqrt(max((yy + own_px2[k] * determinant) * scale - b * b, 0.0))
        for j in range(size):
            rows[j, k], rows[j, count + k] = (
                a * slopes_px[j, k, 0] + b * slopes_px[j, k, 1],
                c * slopes_px[j, k, 1],
            )
        rows[size, k], rows[size, count + k] = a * shifts_px[k, 0] + b * shifts_px[k, 1], c * shifts_px[k, 1]
    return rows


@kernel
def robust_step(rows: Array, parameters: Array, expected: Array, sds: Array) -> tuple[Array, Array]:
    """Reweighted least squares on `whiten`'s rows, with a normal prior: the step (P,) and its covariance."""
    size, length = len(sds), rows.shape[1]
    count, step, normal = length // 2, np.empty(size), np.empty((size, size + 1))
    belief, scratch = np.empty(length), np.empty(length)
    for n in range(length):
        belief[n] = 1
    for _ in range(_PASSES):
        for i in range(size):
            for n in range(length):
                scratch[n] = belief[n] * rows[i, n]
            for j in range(i, size + 1):
                total = 0.0
                for n in range(length):
                    total += scratch[n] * rows[j, n]
                normal[i, j] = total
            for j in range(i):
                normal[i, j] = normal[j, i]
            normal[i, i] += 1 / (sds[i] * sds[i])
            normal[i, size] += (expected[i] - parameters[i]) / (sds[i] * sds[i])
        sweep(normal, 0, size)
        for n in range(length):
            scratch[n] = rows[size, n]
        for j in range(size):
            step[j] = change = normal[j, size]
            for n in range(length):
                scratch[n] -= change * rows[j, n]
        for k in range(count):
            squares = scratch[k] * scratch[k] + scratch[count + k] * scratch[count + k]
            belief[k] = belief[count + k] = TAIL / (TAIL + squares)
    return step, normal[:, :size]


@kernel
def take_step(parameters: Array, step: Array, slopes_px: Array, shifts_px: Array) -> tuple[Array, float]:
    """The parameters after a step, and the RMS of its move of the patches. It is taken off their shifts."""
    stepped, squares_px2 = np.empty(len(step)), 0.0
    for j in range(len(step)):
        stepped[j] = parameters[j] + step[j]
    for k in range(len(shifts_px)):
        for axis in range(2):
            moved_px = 0.0
            for j in range(len(step)):
                moved_px += slopes_px[j, k, axis] * step[j]
            shifts_px[k, axis] -= moved_px
            squares_px2 += moved_px * moved_px
    return stepped, math.sqrt(squares_px2 / len(shifts_px))
