"""The compiled path tracer, and its direct-light mode."""

import math
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from benchlab.rendering.face import CORNEA_INDEX
from benchlab.rendering.geometry import (
    MISS_MM,
    along,
    blend,
    dot,
    kernel,
    refract,
    scaled,
    scatter,
    skin_cell,
    skin_distance,
    skin_height,
    sphere_distance,
    unit,
)
from benchlab.rendering.scene import Vector
from benchlab.rendering.skin import Field
from benchlab.rendering.textures import IRIS_RINGS, IRIS_SPOKES, SKIN_TEXEL_MM, SKIN_TEXELS


class Part(IntEnum):
    NOTHING = 0
    SKIN = 1
    CORNER = 2
    SCLERA = 3
    IRIS = 4
    PUPIL = 5


NOTHING, SKIN, CORNER, SCLERA, IRIS, PUPIL = (part.value for part in Part)
_SCATTERED_SHARE = 0.55  # of lamp light, standing in for bounces in direct mode
_LIFT_MM = 0.02  # rays leave from above a surface, so as not to hit it again


class World(NamedTuple):
    """A scene as the compiled code takes it. Points and directions are in the head frame."""

    height: Field
    material: Field
    top_mm: float
    skin_texture: Field
    iris_texture: Field
    lamps: NDArray[np.float64]
    """(lamps, 4): position, and level × mm²."""
    ambient: float
    eye_x: Vector
    eye_y: Vector
    eye_z: Vector
    sclera_centre: Vector
    sclera_radius_mm: float
    cornea_centre: Vector
    cornea_radius_mm: float
    iris_plane_mm: float
    iris_radius_mm: float
    pupil_centre_mm: tuple[float, float]
    pupil_unshape: Vector
    """The symmetric matrix (xx, xy, yy) that maps the pupil's edge to the unit circle."""
    pupil_radius_mm: float
    edge_mm: float
    """The width over which the pupil's edge is blended: one pixel."""
    skin_albedo: float
    sclera_albedo: float
    iris_albedo: float
    pupil_albedo: float
    limbus_width_mm: float
    limbal_ring: float
    sheen: float


class Pinhole(NamedTuple):
    position: Vector
    corner: Vector
    """The direction through pixel (0, 0), scaled to unit distance along the axis."""
    right: Vector
    down: Vector


class Hit(NamedTuple):
    """Where a ray meets the outer surface, and the matt surface that it sees there."""

    part: int
    distance_mm: float
    behind_mm: float
    """How far behind the cornea the iris appears."""
    outer_normal: Vector
    point: Vector
    normal: Vector
    albedo: float
    mirror: float
    """The share that the cornea reflects."""
    scattered: float


@kernel
def trace_image(
    world: World,
    camera: Pinhole,
    start_mm: Field,
    samples: int,
    bounces: int,
    seed: int,
    radiance: Field,
    depth_mm: Field,
    part: NDArray[np.uint8],
) -> None:
    """Fill the last three arrays. No surface is nearer than `start_mm`, which has a value per 4×4 pixels."""
    for row in range(radiance.shape[0]):
        for column in range(radiance.shape[1]):
            nearest_mm = float(start_mm[row // 4, column // 4])
            direction, axial = _ray(camera, float(column), float(row))
            hit = _intersect(world, camera.position, direction, nearest_mm)
            depth_mm[row, column] = min(hit.distance_mm + hit.behind_mm, 200.0) * axial
            part[row, column] = hit.part
            key = _hash(seed * 0x9E3779B1 + row * radiance.shape[1] + column)
            total = 0.0
            for sample in range(samples):
                if samples > 1:
                    x = column + _fraction((key & 0xFFFF) / 65536 + sample * 0.7548776662) - 0.5
                    y = row + _fraction((key >> 16) / 65536 + sample * 0.5698402910) - 0.5
                    direction, _ = _ray(camera, x, y)
                    hit = _intersect(world, camera.position, direction, nearest_mm)
                if hit.part == NOTHING:
                    total += world.ambient
                elif bounces == 0:
                    total += _direct_light(world, hit, camera.position, direction)
                else:
                    total += _path_light(
                        world, hit, camera.position, direction, bounces, key, sample, samples
                    )
            radiance[row, column] = total / samples


@kernel
def _ray(camera: Pinhole, x_px: float, y_px: float) -> tuple[Vector, float]:
    """The direction through a pixel, and its cosine with the camera's axis."""
    ray = along(along(camera.corner, camera.right, x_px), camera.down, y_px)
    axial = 1 / math.sqrt(dot(ray, ray))
    return scaled(ray, axial), axial


@kernel
def trace_distances(world: World, camera: Pinhole, distance_mm: Field) -> None:
    """Fill in the distance to the outer surface at the middle of each block of 4×4 pixels."""
    for row in range(distance_mm.shape[0]):
        for column in range(distance_mm.shape[1]):
            ray, _ = _ray(camera, 4 * column + 1.5, 4 * row + 1.5)
            eye_mm = min(_eye_distances(world, camera.position, ray))
            start_mm = max((camera.position[2] - world.top_mm) / max(-ray[2], 0.1), 0.0)
            skin_mm = skin_distance(world.height, world.top_mm, camera.position, ray, start_mm, eye_mm)
            distance_mm[row, column] = min(eye_mm, skin_mm)


@kernel
def _eye_distances(world: World, origin: Vector, direction: Vector) -> tuple[float, float]:
    return (
        sphere_distance(origin, direction, world.sclera_centre, world.sclera_radius_mm, -1.0),
        sphere_distance(origin, direction, world.cornea_centre, world.cornea_radius_mm, -1.0),
    )


@kernel
def _intersect(world: World, origin: Vector, direction: Vector, start_mm: float) -> Hit:
    sclera_mm, cornea_mm = _eye_distances(world, origin, direction)
    eye_mm = min(sclera_mm, cornea_mm)
    skin_mm = skin_distance(world.height, world.top_mm, origin, direction, start_mm, eye_mm)
    if min(skin_mm, eye_mm) >= MISS_MM:
        return Hit(NOTHING, MISS_MM, 0.0, direction, origin, direction, 0.0, 0.0, 0.0)
    distance = min(skin_mm, eye_mm)
    point = along(origin, direction, distance)
    cell = skin_cell(point[0], point[1])
    scattered = _material(world.material, cell, 5)

    if skin_mm < eye_mm:
        normal = unit((-_material(world.material, cell, 0), -_material(world.material, cell, 1), 1.0))
        pattern = _skin_pattern(world, _material(world.material, cell, 2), _material(world.material, cell, 3))
        albedo = world.skin_albedo * pattern * _material(world.material, cell, 4)
        inside = min(max(-_material(world.material, cell, 6) * 3, 0.0), 1.0)
        albedo += (world.sclera_albedo * pattern - albedo) * inside
        return Hit(
            CORNER if inside > 0 else SKIN, distance, 0.0, normal, point, normal, albedo, 0.0, scattered
        )

    x_mm, y_mm = dot(point, world.eye_x), dot(point, world.eye_y)
    sclera_albedo = world.sclera_albedo * _skin_pattern(world, 0.7 * x_mm + 24, 0.7 * y_mm + 24)
    if sclera_mm <= cornea_mm:
        normal = unit(along(point, world.sclera_centre, -1.0))
        return Hit(SCLERA, distance, 0.0, normal, point, normal, sclera_albedo, 0.0, scattered)

    outer_normal = unit(along(point, world.cornea_centre, -1.0))
    inward, mirror = refract(direction, outer_normal, 1 / CORNEA_INDEX)
    inside_mm = (dot(point, world.eye_z) - world.iris_plane_mm) / max(-dot(inward, world.eye_z), 0.05)
    iris_point = along(point, inward, inside_mm)
    albedo, in_pupil = _iris_albedo(world, dot(iris_point, world.eye_x), dot(iris_point, world.eye_y))
    # Toward the limbus the cornea clouds into sclera.
    cloud = _ramp(1 - (world.iris_radius_mm - math.sqrt(x_mm * x_mm + y_mm * y_mm)) / world.limbus_width_mm)
    albedo += (sclera_albedo - albedo) * cloud
    normal = unit(along(scaled(world.eye_z, 1 - cloud), unit(along(point, world.sclera_centre, -1.0)), cloud))
    part = PUPIL if in_pupil else IRIS
    return Hit(part, distance, 0.85 * inside_mm, outer_normal, iris_point, normal, albedo, mirror, scattered)


@kernel
def _iris_albedo(world: World, x_mm: float, y_mm: float) -> tuple[float, bool]:
    dx, dy = x_mm - world.pupil_centre_mm[0], y_mm - world.pupil_centre_mm[1]
    xx, xy, yy = world.pupil_unshape
    past_edge_mm = (
        math.sqrt((xx * dx + xy * dy) ** 2 + (xy * dx + yy * dy) ** 2) - 1
    ) * world.pupil_radius_mm
    outward = min(max(past_edge_mm / (world.iris_radius_mm - world.pupil_radius_mm), 0.0), 0.999)
    spoke = (math.atan2(dy, dx) / (2 * math.pi) + 1) * IRIS_SPOKES
    albedo = world.iris_albedo * _texel(world.iris_texture, outward * (IRIS_RINGS - 1), spoke)
    albedo *= 1 - world.limbal_ring * _ramp(
        (math.sqrt(x_mm * x_mm + y_mm * y_mm) / world.iris_radius_mm - 0.7) * 5
    )
    cover = min(max(0.5 + past_edge_mm / world.edge_mm, 0.0), 1.0)
    return world.pupil_albedo + (albedo - world.pupil_albedo) * cover, past_edge_mm < 0


@kernel
def _direct_light(world: World, hit: Hit, origin: Vector, direction: Vector) -> float:
    """Lamps with soft shadows, and a smooth stand-in for sky, bounces and light under the skin."""
    outer = along(origin, direction, hit.distance_mm)
    matt, gloss = world.ambient * hit.scattered, 0.0
    for lamp in range(world.lamps.shape[0]):
        toward, level = _lamp(world, lamp, outer)
        clear = 1.0
        for reach_mm in (0.9, 2.6, 7.0):
            probe = along(outer, toward, reach_mm)
            clear = min(
                clear, 0.5 + 2.5 * (probe[2] - skin_height(world.height, probe[0], probe[1])) / reach_mm
            )
        lit = level * max(clear, 0.0) * max(dot(hit.normal, toward), 0.0)
        matt += lit * (1 - _SCATTERED_SHARE / 2) + level * _SCATTERED_SHARE * hit.scattered
        gloss += lit * _gloss(world, hit, toward, direction)
    return hit.albedo * matt * (1 - hit.mirror) + gloss + hit.mirror * world.ambient


@kernel
def _path_light(
    world: World,
    hit: Hit,
    origin: Vector,
    direction: Vector,
    bounces: int,
    pixel_key: int,
    sample: int,
    samples: int,
) -> float:
    total, weight, key = 0.0, 1.0, pixel_key
    for bounce in range(bounces + 1):
        origin = along(along(origin, direction, hit.distance_mm), hit.outer_normal, _LIFT_MM)
        for lamp in range(world.lamps.shape[0]):
            # A lamp's ray to the iris is taken as straight: no sampled path finds a point through a lens.
            toward, level = _lamp(world, lamp, origin)
            lit = level * dot(hit.normal, toward)
            if lit > 0 and skin_distance(world.height, world.top_mm, origin, toward, 0.0, 30.0) >= MISS_MM:
                total += (
                    weight * lit * (hit.albedo * (1 - hit.mirror) + _gloss(world, hit, toward, direction))
                )
        if bounce == bounces:
            break
        # Each bounce has its own shifted lattice, which covers directions more evenly than chance.
        key = _hash(key)
        first = _fraction((key & 0x7FF) / 2048 + sample * (1 / samples if bounce == 0 else 0.4142135624))
        second = _fraction(((key >> 11) & 0x7FF) / 2048 + sample * 0.6180339887)
        choice = _fraction((key >> 22) / 1024 + sample * 0.7320508076)
        matt = hit.albedo * (1 - hit.mirror)
        weight *= matt + hit.mirror
        if choice * (matt + hit.mirror) < hit.mirror:
            direction = along(direction, hit.outer_normal, -2 * dot(direction, hit.outer_normal))
        elif hit.part >= IRIS:
            inward = scatter(world.eye_z, first, second)
            exit_mm = sphere_distance(hit.point, inward, world.cornea_centre, world.cornea_radius_mm, 1.0)
            origin = along(hit.point, inward, exit_mm)
            normal = unit(along(origin, world.cornea_centre, -1.0))
            direction, reflected = refract(inward, scaled(normal, -1.0), CORNEA_INDEX)
            weight *= 1 - reflected
            if exit_mm >= MISS_MM or reflected >= 1:
                break
            origin = along(origin, normal, _LIFT_MM)
        else:
            direction = scatter(hit.normal, first, second)
        hit = _intersect(world, origin, direction, 0.0)
        if hit.part == NOTHING:
            return total + weight * world.ambient
    return total


@kernel
def _lamp(world: World, lamp: int, point: Vector) -> tuple[Vector, float]:
    """The direction to a lamp, and its level at this distance."""
    offset = along((world.lamps[lamp, 0], world.lamps[lamp, 1], world.lamps[lamp, 2]), point, -1.0)
    inverse_square = 1 / dot(offset, offset)
    return scaled(offset, math.sqrt(inverse_square)), world.lamps[lamp, 3] * inverse_square


@kernel
def _gloss(world: World, hit: Hit, toward_lamp: Vector, direction: Vector) -> float:
    """The skin's broad sheen. Lamps leave no glint on the eye."""
    if hit.part != SKIN:
        return 0.0
    half = along(toward_lamp, direction, -1.0)
    return world.sheen * (dot(half, hit.normal) ** 2 / dot(half, half)) ** 8


@kernel
def _material(material: Field, cell: tuple[int, int, float, float], channel: int) -> float:
    row, column, down, across = cell
    top, bottom = material[row], material[row + 1]
    return blend(
        top[column, channel],
        top[column + 1, channel],
        bottom[column, channel],
        bottom[column + 1, channel],
        down,
        across,
    )


@kernel
def _skin_pattern(world: World, x_mm: float, y_mm: float) -> float:
    centre = 2.5 * SKIN_TEXELS  # two whole repeats keep the index positive
    return _texel(world.skin_texture, centre + y_mm / SKIN_TEXEL_MM, centre + x_mm / SKIN_TEXEL_MM)


@kernel
def _texel(texture: Field, row: float, column: float) -> float:
    """A bilinear sample of a repeating texture whose sides are powers of two."""
    i, j, last_row, last_column = int(row), int(column), texture.shape[0] - 1, texture.shape[1] - 1
    top, bottom = texture[i & last_row], texture[(i + 1) & last_row]
    left, right = j & last_column, (j + 1) & last_column
    return blend(top[left], top[right], bottom[left], bottom[right], row - i, column - j)


@kernel
def _fraction(x: float) -> float:
    return x - np.floor(x)


@kernel
def _ramp(x: float) -> float:
    x = min(max(x, 0.0), 1.0)
    return x * x * (3 - 2 * x)


@kernel
def _hash(key: int) -> int:
    for _ in range(3):
        key = ((key ^ (key >> 16)) & 0xFFFFFFFF) * 0x45D9F3B + 1
    return (key ^ (key >> 16)) & 0xFFFFFFFF
