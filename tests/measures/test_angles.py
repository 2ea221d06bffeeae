import ETDQualitizer
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchlab.measures import angle_between_deg, camera_axes, fick_to_vector, vector_to_fick

directions = st.tuples(st.floats(-170, 170), st.floats(-85, 85))


@given(directions)
def test_fick_angles_agree_with_etdqualitizer_and_come_back(angles):
    vector = fick_to_vector(angles)
    np.testing.assert_allclose(vector, ETDQualitizer.Fick_to_vector(*angles), atol=1e-12)
    np.testing.assert_allclose(vector_to_fick(3 * vector), angles, atol=1e-9)


def test_angle_between_is_a_great_circle_angle():
    pairs = angle_between_deg(
        [[10, 0], [0, 60], [5, 5], [np.nan, 0]], [[-20, 0], [180, 60], [5, 5 + 1e-7], [0, 0]]
    )
    np.testing.assert_allclose(pairs, [30, 60, 1e-7, np.nan], rtol=1e-6)


def test_the_camera_sits_below_the_line_of_sight():
    axes = camera_axes(25)
    np.testing.assert_allclose(axes @ axes.T, np.eye(3), atol=1e-12)
    assert vector_to_fick(axes[2]) == pytest.approx([0, -25])
    assert axes[0, 0] == 1
    assert axes[1, 1] > 0
