import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from benchlab.measures import Ellipse
from benchlab.tracking.compiled import sweep
from benchlab.tracking.geometry import Mount, Pinhole, SphericalEye
from benchlab.tracking.patches import match


def test_a_sweep_solves_inverts_and_conditions_and_a_second_undoes_it():
    roots = np.random.default_rng(0).normal(size=(7, 12))
    matrix = roots @ roots.T
    swept, (a, b, d) = matrix.copy(), (matrix[:4, :4], matrix[:4, 4:], matrix[4:, 4:])
    assert sweep(swept, 0, 4) == pytest.approx(np.linalg.slogdet(a)[1])
    solved = np.linalg.solve(a, b)
    np.testing.assert_allclose(swept, np.block([[np.linalg.inv(a), solved], [-solved.T, d - b.T @ solved]]))
    sweep(swept, 0, 4)
    np.testing.assert_allclose(swept, matrix)


def test_a_patch_is_found_whatever_its_gain_and_offset_and_skipped_if_hidden_or_out_of_view():
    def waves(x, y):
        return np.sin(0.5 * x) + np.cos(0.4 * y + 0.2 * x)

    (rows, columns), (y, x) = np.indices((40, 40)), np.indices((8, 8)).reshape(2, -1) * 1.5 + 14
    value = waves(x, y)
    slopes = [(waves(x + dx, y + dy) - value) / 1e-6 for dx, dy in 1e-6 * np.eye(2)]
    texture = np.array([value, *slopes])
    texture = (texture - texture.mean(axis=1, keepdims=True)) / np.linalg.norm(value - value.mean())
    texture[1:] -= np.outer(texture[1:] @ texture[0], texture[0])
    shifts_px, trust, in_view, correlation = match(
        (0.7 + 0.01 * waves(columns - 0.8, rows + 0.6)).astype(np.float32),
        np.array([[x, x, x + 20], [y, y, y]], np.float32),
        np.array([True, False, True]),
        np.stack([texture] * 3, axis=1).astype(np.float32),
        np.array([texture[1:] @ texture[1:].T] * 3),
        1.0,
        0.001,
    )
    assert shifts_px[0] == pytest.approx((0.8, -0.6), abs=0.02)
    assert (trust > 0).tolist() == [True, False, False]
    assert (in_view, correlation) == (1, pytest.approx(1, abs=0.01))


def test_a_tilt_is_undone():
    pinhole, anchor_mm = Pinhole(170.0, 95.5, 63.5), np.array([1.0, -2.0, 29.0])
    eye, slip_mm = SphericalEye(Mount(pinhole, 25.0, "right"), anchor_mm), np.array([2.0, -1.0, 3.0])
    tilt, pupil_mm = Rotation.from_rotvec([1.5, -2.0, 1.0], degrees=True), anchor_mm + slip_mm + (3, 1, 0.5)

    def pixel(point_mm):
        return point_mm[:2] / point_mm[2] * pinhole.focal_px + pinhole[1:]

    seen = Ellipse(*pixel(tilt.apply(pupil_mm)), 20, 18, 0)
    pupil, found_mm = eye.untilted(seen, tilt.apply(anchor_mm + slip_mm) - anchor_mm, tilt.as_rotvec())
    assert pupil[:2] == pytest.approx(pixel(pupil_mm), abs=0.1)
    assert found_mm == pytest.approx(slip_mm, abs=0.04)
