"""Compiled matching of small patches of skin, and the camera pose that explains their motion."""

from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

_MIN_POINTS = 12
_MAX_STEP_PX = 1.5
_SETTLED_PX = 0.15
_MIN_CORRELATION = 0.3


@numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def match_patches(
    image: Array, points: Array, starts: Array, projection: Array, shifts: Array, steps: int
) -> tuple[Array, Array]:
    """Slide each patch of the template to where it best matches the image (Lucas-Kanade).

    Each patch has a gain and an offset of its own, so light may change.

    Parameters
    ----------
    image
        (H, W) float32.
    points
        (6, n) float32: x, y and z in mm, the template's value, and its slope along columns and rows.
    starts
        (K + 1,): where each patch's points begin.
    projection
        (3, 4) float32, from a point to homogeneous pixels.
    shifts
        (K, 2), in pixels from the projected place. It holds the guesses, and receives the results.

    Returns
    -------
    information
        (K, 3): xx, xy and yy of each shift's inverse covariance. Zero for a patch that was lost.
    correlation
        (K,), NaN for a patch that is out of view.
    """
    count = len(starts) - 1
    height, width = image.shape
    information, correlation = np.zeros((count, 3)), np.full(count, np.nan)
    longest = 0
    for k in range(count):
        longest = max(longest, starts[k + 1] - starts[k])
    columns, rows = np.empty(longest, np.float32), np.empty(longest, np.float32)
    inside, seen = np.empty(longest, np.float32), np.empty(longest, np.float32)
    pixels, p = image.ravel(), projection
    zero, one, stride = np.float32(0), np.float32(1), np.uint32(width)
    right, bottom = np.float32(width - 2), np.float32(height - 2)
    for k in range(count):
        a, b = starts[k], starts[k + 1]
        x, y, z = points[0, a:b], points[1, a:b], points[2, a:b]
        value, along, down = points[3, a:b], points[4, a:b], points[5, a:b]
        du, dv = np.float32(shifts[k, 0]), np.float32(shifts[k, 1])
        for i in range(b - a):
            scale = one / (p[2, 0] * x[i] + p[2, 1] * y[i] + p[2, 2] * z[i] + p[2, 3])
            u = (p[0, 0] * x[i] + p[0, 1] * y[i] + p[0, 2] * z[i] + p[0, 3]) * scale
            v = (p[1, 0] * x[i] + p[1, 1] * y[i] + p[1, 2] * z[i] + p[1, 3]) * scale
            columns[i], rows[i] = u, v
            inside[i] = (u + du > one) & (u + du < right) & (v + dv > one) & (v + dv < bottom)
        n = t = tt = gx = gy = xx = xy = yy = xt = yt = zero
        for i in range(b - a):
            wt, wx, wy = inside[i] * value[i], inside[i] * along[i], inside[i] * down[i]
            n, t, gx, gy = n + inside[i], t + wt, gx + wx, gy + wy
            tt, xt, yt = tt + wt * wt, xt + wx * wt, yt + wy * wt
            xx, xy, yy = xx + wx * wx, xy + wx * wy, yy + wy * wy
        if n < _MIN_POINTS:
            continue
        # Take out of the slopes what an offset or a gain could explain.
        tt, xt, yt = tt - t * t / n + np.float32(1e-12), xt - gx * t / n, yt - gy * t / n
        xx, xy, yy = (
            xx - gx * gx / n - xt * xt / tt,
            xy - gx * gy / n - xt * yt / tt,
            yy - gy * gy / n - yt * yt / tt,
        )
        damping = 0.01 * (xx + yy) + 1e-12
        determinant = (xx + damping) * (yy + damping) - xy * xy
        correlation[k] = 0.0
        for _ in range(steps):
            for i in range(b - a):
                u, v = min(max(columns[i] + du, zero), right), min(max(rows[i] + dv, zero), bottom)
                column, row = np.uint32(u), np.uint32(v)
                at, fu, fv = row * stride + column, u - np.float32(column), v - np.float32(row)
                below = at + stride
                upper = pixels[at] + fu * (pixels[at + np.uint32(1)] - pixels[at])
                lower = pixels[below] + fu * (pixels[below + np.uint32(1)] - pixels[below])
                seen[i] = inside[i] * (upper + fv * (lower - upper))
            s = ss = st = sx = sy = zero
            for i in range(b - a):
                s, ss, st = s + seen[i], ss + seen[i] * seen[i], st + seen[i] * value[i]
                sx, sy = sx + seen[i] * along[i], sy + seen[i] * down[i]
            ss, st = ss - s * s / n + np.float32(1e-12), st - s * t / n
            gain = np.sqrt(ss / tt)
            ex, ey = (sx - s * gx / n - st * xt / tt) / gain, (sy - s * gy / n - st * yt / tt) / gain
            step_u = (xy * ey - (yy + damping) * ex) / determinant
            step_v = (xy * ex - (xx + damping) * ey) / determinant
            length = np.sqrt(step_u**2 + step_v**2)
            limit = _MAX_STEP_PX / max(length, _MAX_STEP_PX)
            du, dv = np.float32(du + limit * step_u), np.float32(dv + limit * step_v)
            correlation[k] = st / (tt * gain)
            if length < _SETTLED_PX:
                break
        shifts[k, 0], shifts[k, 1] = du, dv
        if correlation[k] > _MIN_CORRELATION:
            trust = n * correlation[k] ** 2 / (tt * max(1 - correlation[k] ** 2, 0.01))
            information[k, 0], information[k, 1], information[k, 2] = trust * xx, trust * xy, trust * yy
    return information, correlation
