"""Compiled ray geometry: vectors, spheres, the skin's height field, and refraction."""

import math

import numpy as np
from numba import njit

from benchlab.rendering.scene import Vector
from benchlab.rendering.skin import (
    CENTRE_COLUMN,
    CENTRE_ROW,
    SCALE_X_MM,
    SCALE_Y_MM,
    STEP_X_MM,
    STEP_Y_MM,
    Field,
)

# Nothing here allocates, so reference counting (_nrt) would only slow every call.
kernel = njit(cache=True, nogil=True, fastmath=True, error_model="numpy", forceinline=True, _nrt=False)

MISS_MM = 1e4
_REACH_MM = 55.0  # the height field ends here


@kernel
def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@kernel
def along(origin: Vector, direction: Vector, distance: float) -> Vector:
    return (
        origin[0] + direction[0] * distance,
        origin[1] + direction[1] * distance,
        origin[2] + direction[2] * distance,
    )


@kernel
def scaled(a: Vector, factor: float) -> Vector:
    return a[0] * factor, a[1] * factor, a[2] * factor


@kernel
def unit(a: Vector) -> Vector:
    return scaled(a, 1 / math.sqrt(dot(a, a)))


@kernel
def sphere_distance(origin: Vector, direction: Vector, centre: Vector, radius: float, side: float) -> float:
    """The distance to where a ray enters (`side` −1) or leaves (+1) a sphere, or `MISS_MM`."""
    offset = along(origin, centre, -1.0)
    half_b = dot(offset, direction)
    discriminant = half_b * half_b - dot(offset, offset) + radius * radius
    if discriminant <= 0:
        return MISS_MM
    distance = side * math.sqrt(discriminant) - half_b
    return distance if distance > 1e-4 else MISS_MM


@kernel
def refract(direction: Vector, normal: Vector, index_ratio: float) -> tuple[Vector, float]:
    """The refracted direction and the Fresnel reflectance, for a normal that faces the ray."""
    cos_in = -dot(direction, normal)
    cos_out_squared = 1 - index_ratio * index_ratio * (1 - cos_in * cos_in)
    if cos_out_squared <= 0:
        return direction, 1.0
    cos_out = math.sqrt(cos_out_squared)
    s = (index_ratio * cos_in - cos_out) / (index_ratio * cos_in + cos_out)
    p = (cos_in - index_ratio * cos_out) / (cos_in + index_ratio * cos_out)
    return along(scaled(direction, index_ratio), normal, index_ratio * cos_in - cos_out), (s * s + p * p) / 2


@kernel
def scatter(normal: Vector, first: float, second: float) -> Vector:
    """A cosine-weighted direction about a normal, from two uniform numbers."""
    x, y, z = normal
    sign = math.copysign(1.0, z)
    shear = -1 / (sign + z)
    tangent = (1 + sign * x * x * shear, sign * x * y * shear, -sign * x)
    other = (x * y * shear, sign + y * y * shear, -y)
    radius, angle = math.sqrt(first), np.float32(2 * math.pi * second)
    sideways = along(scaled(tangent, radius * math.cos(angle)), other, radius * math.sin(angle))
    return along(sideways, normal, math.sqrt(1 - first))


@kernel
def skin_cell(x_mm: float, y_mm: float) -> tuple[int, int, float, float]:
    """The height field's row and column at a point, and the fractions beyond them."""
    column = CENTRE_COLUMN + x_mm / (STEP_X_MM + abs(x_mm) * (STEP_X_MM / SCALE_X_MM))
    row = CENTRE_ROW + y_mm / (STEP_Y_MM + abs(y_mm) * (STEP_Y_MM / SCALE_Y_MM))
    column = min(max(column, 0.0), 2 * CENTRE_COLUMN - 1e-3)
    row = min(max(row, 0.0), 2 * CENTRE_ROW - 1e-3)
    return int(row), int(column), row - int(row), column - int(column)


@kernel
def blend(a: float, b: float, c: float, d: float, down: float, across: float) -> float:
    top = a + (b - a) * across
    return top + (c + (d - c) * across - top) * down


@kernel
def skin_height(height: Field, x_mm: float, y_mm: float) -> float:
    row, column, down, across = skin_cell(x_mm, y_mm)
    top, bottom = height[row], height[row + 1]
    return blend(top[column], top[column + 1], bottom[column], bottom[column + 1], down, across)


@kernel
def skin_distance(
    height: Field, top_mm: float, origin: Vector, direction: Vector, start_mm: float, limit_mm: float
) -> float:
    """March a ray from `start_mm` to the skin, whose highest point is `top_mm`. Gives up at `limit_mm`."""
    before_mm, before_gap, distance = start_mm, -1.0, start_mm
    stride = 0.0 if start_mm else 0.9  # light that leaves a surface needs less care the further it has gone
    for _ in range(200):
        point = along(origin, direction, distance)
        gap = point[2] - skin_height(height, point[0], point[1])
        if gap < 0:
            if before_gap < 0:
                return distance
            for _ in range(2):
                middle_mm = before_mm + (distance - before_mm) * before_gap / (before_gap - gap)
                point = along(origin, direction, middle_mm)
                middle_gap = point[2] - skin_height(height, point[0], point[1])
                if abs(middle_gap) < 0.003:
                    return middle_mm
                if middle_gap > 0:
                    before_mm, before_gap = middle_mm, middle_gap
                else:
                    distance, gap = middle_mm, middle_gap
            return before_mm + (distance - before_mm) * before_gap / (before_gap - gap)
        escaped = direction[2] > 0 and point[2] > top_mm
        if escaped or distance > limit_mm or max(abs(point[0]), abs(point[1])) > _REACH_MM:
            break
        before_mm, before_gap = distance, gap
        distance += 0.7 * gap + 0.25 + stride * distance
    return MISS_MM
