import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchlab.measures import Ellipse, ellipse_iou
from benchlab.tracking.pupil_map import ellipse_from_map
from tests.support.tracking import cell_shares


@given(
    st.builds(
        Ellipse, st.floats(30, 60), st.floats(25, 40), st.floats(14, 30), st.floats(8, 14), st.floats(0, 179)
    ),
    st.sampled_from([0, 0.5]),
)
def test_the_ellipse_is_recovered_whatever_the_cells_and_blur_add(pupil, blur_cells):
    shares = cell_shares(pupil, (64, 96))
    found, crispness = ellipse_from_map(
        cv2.GaussianBlur(shares, (0, 0), blur_cells) if blur_cells else shares
    )
    assert found[:2] == pytest.approx(pupil[:2], abs=0.05)
    assert ellipse_iou(found, pupil) > 0.975
    assert crispness > 0.8


def test_a_stray_blob_moves_nothing_but_lowers_the_crispness():
    pupil = Ellipse(30, 30, 24, 20, 10)
    alone = cell_shares(pupil, (64, 96))
    found, crispness = ellipse_from_map(alone + cell_shares(Ellipse(75, 40, 14, 14, 0), (64, 96)))
    assert found == ellipse_from_map(alone)[0]
    assert crispness == pytest.approx(480 / (480 + 196), abs=0.05)


@pytest.mark.parametrize("level", [0, 0.4, np.nan])
def test_a_map_with_no_blob_has_no_ellipse(level):
    assert ellipse_from_map(np.full((32, 48), level, np.float32)) == (None, 0)
