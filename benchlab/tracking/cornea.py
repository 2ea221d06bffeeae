"""Compiled optics of a schematic eye: where points of the iris appear through the cornea."""

import math

import numpy as np

from benchlab.tracking.compiled import Array, kernel

# A schematic eye with one refracting surface, with depths measured forward from the entrance pupil.
_CORNEA_RADIUS_MM, _CORNEA_INDEX, _MAGNIFICATION = 7.8, 1.336, 1.126
_CORNEA_CENTRE_MM, _IRIS_MM, _LIMBUS_MM = -4.75, -0.45, 0.15


@kernel
def see_iris(
    poses: Array, eye: Array, to_head: Array, roll_rad: float, marks: Array, refracted: int
) -> tuple[Array, Array]:
    """Where marks on the eye appear, for several poses of it.

    Parameters
    ----------
    poses
        (n, 6): the slip in mm, the pupil's direction as x/z and y/z, and its widening in mm.
    eye
        (4,): the centre of rotation, and the radius from there to the entrance pupil.
    to_head, roll_rad
        The head's axes as rows, and how far they have since turned about the camera's axis.
    marks
        (K, 4): x and y in mm, as they appear from straight ahead, and how far each moves as the pupil's
        radius widens by 1 mm. The first `refracted` lie on the iris, and the others on the limbus.

    Returns
    -------
    directions
        (n, K, 2): x/z and y/z of each mark.
    frames
        (n, 3, 4): the eye's x, y and optical axes and its entrance pupil, as columns.
    """
    directions, frames = np.empty((len(poses), len(marks), 2)), np.empty((len(poses), 3, 4))
    rolled = np.empty((3, 3))
    for i in range(3):
        rolled[i, 0] = to_head[i, 0] - roll_rad * to_head[i, 1]
        rolled[i, 1], rolled[i, 2] = to_head[i, 1] + roll_rad * to_head[i, 0], to_head[i, 2]
    for n in range(len(poses)):
        pose, frame = poses[n], frames[n]
        _turn_eye(pose, eye, rolled, frame)
        # The ray through the entrance pupil's centre is only paraxially that through the pupil's.
        middle_u, middle_v = _through_cornea(frame, 0.0, 0.0)
        for k in range(len(marks)):
            x_mm, y_mm = marks[k, 0] + pose[5] * marks[k, 2], marks[k, 1] + pose[5] * marks[k, 3]
            if k < refracted:
                u, v = _through_cornea(frame, x_mm / _MAGNIFICATION, y_mm / _MAGNIFICATION)
            else:
                u, v = _direction(frame, x_mm, y_mm, _LIMBUS_MM)
            directions[n, k, 0], directions[n, k, 1] = u - middle_u + pose[3], v - middle_v + pose[4]
    return directions, frames


@kernel
def _turn_eye(pose: Array, eye: Array, to_head: Array, frame: Array) -> None:
    """Fill `frame` for the eye whose pupil lies on the pose's ray. It twists as Listing's law says."""
    ray, centre = (pose[3], pose[4], 1.0), (eye[0] + pose[0], eye[1] + pose[1], eye[2] + pose[2])
    squared, along, beyond = 0.0, 0.0, -(eye[3] ** 2)
    for i in range(3):
        squared, along, beyond = squared + ray[i] ** 2, along + ray[i] * centre[i], beyond + centre[i] ** 2
    distance_mm = (along - math.sqrt(max(along**2 - squared * beyond, 0.0))) / squared
    x = y = z = 0.0
    for i in range(3):
        frame[i, 3] = distance_mm * ray[i]
        axis = frame[i, 2] = (frame[i, 3] - centre[i]) / eye[3]
        x, y, z = x + to_head[0, i] * axis, y + to_head[1, i] * axis, z + to_head[2, i] * axis
    for i in range(3):
        halfway = (frame[i, 2] + to_head[2, i]) / (1 + z)
        frame[i, 0], frame[i, 1] = to_head[0, i] - x * halfway, to_head[1, i] - y * halfway


@kernel
def _direction(frame: Array, x: float, y: float, z: float) -> tuple[float, float]:
    right = frame[0, 0] * x + frame[0, 1] * y + frame[0, 2] * z + frame[0, 3]
    down = frame[1, 0] * x + frame[1, 1] * y + frame[1, 2] * z + frame[1, 3]
    distance = frame[2, 0] * x + frame[2, 1] * y + frame[2, 2] * z + frame[2, 3]
    return right / distance, down / distance


@kernel
def _through_cornea(frame: Array, x: float, y: float) -> tuple[float, float]:
    """The direction of a point of the iris, by the shortest optical path through the cornea."""
    cx, cy, cz = 0.0, 0.0, -_CORNEA_CENTRE_MM  # the camera, from the cornea's centre, in the eye's axes
    for i in range(3):
        cx, cy, cz = (
            cx - frame[i, 0] * frame[i, 3],
            cy - frame[i, 1] * frame[i, 3],
            cz - frame[i, 2] * frame[i, 3],
        )
    far, radius, z = math.sqrt(cx * cx + cy * cy + cz * cz), _CORNEA_RADIUS_MM, _IRIS_MM - _CORNEA_CENTRE_MM
    cx, cy, cz = cx / far, cy / far, cz / far
    toward = x * cx + y * cy + z * cz
    x, y, z = x - toward * cx, y - toward * cy, z - toward * cz
    aside = math.sqrt(x * x + y * y + z * z) + 1e-9
    sine = aside / radius
    for _ in range(3):  # Newton's method, on the sine of the angle round the cornea from the camera
        cosine = math.sqrt(1 - sine * sine)
        along, across = toward * cosine + aside * sine, toward * sine - aside * cosine
        outer = 1 / math.sqrt(far * far + radius * radius - 2 * far * radius * cosine)
        inner = 1 / math.sqrt(toward * toward + aside * aside + radius * radius - 2 * radius * along)
        slope = far * sine * outer + _CORNEA_INDEX * across * inner
        bend = far * outer * (cosine - radius * far * (sine * outer) ** 2)
        bend += _CORNEA_INDEX * inner * (along - radius * (across * inner) ** 2)
        sine = min(max(sine - cosine * slope / bend, 0.0), 0.99)
    near, out = radius * math.sqrt(1 - sine * sine), radius * sine / aside
    return _direction(
        frame, near * cx + out * x, near * cy + out * y, near * cz + out * z + _CORNEA_CENTRE_MM
    )
