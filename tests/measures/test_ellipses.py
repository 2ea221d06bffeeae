import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchlab.measures import ellipse_from_moments, ellipse_iou, ellipse_outline

ellipses = st.tuples(
    st.floats(250, 350), st.floats(250, 350), st.floats(200, 400), st.floats(80, 180), st.floats(0, 179)
)


def drawn(ellipse):
    cx, cy, major, minor, angle_deg = ellipse
    offset = (np.arange(600) - cx) + 1j * (np.arange(600)[:, None] - cy)
    turned = offset * np.exp(-1j * np.radians(angle_deg))
    return np.hypot(turned.real / major, turned.imag / minor) <= 0.5


@given(ellipses, ellipses)
def test_iou_matches_counted_pixels(a, b):
    counted = (drawn(a) & drawn(b)).sum() / (drawn(a) | drawn(b)).sum()
    assert ellipse_iou(a, b) == pytest.approx(counted, abs=3e-3)


def test_iou_closed_forms_and_missing_values():
    others = [[0, 0, 4, 4, 70], [0, 0, 2, 2, 0], [9, 9, 2, 2, 0], [0, 0, 0, 0, 0], [np.nan] * 5]
    np.testing.assert_allclose(ellipse_iou([0, 0, 4, 4, 0], others), [1, 0.25, 0, 0, np.nan], atol=1e-4)


@given(ellipses)
def test_moments_and_outline_recover_a_drawn_ellipse(ellipse):
    rows, columns = np.nonzero(drawn(ellipse))
    (sxx, sxy), (_, syy) = np.cov(columns, rows)
    assert ellipse_iou(ellipse_from_moments(columns.mean(), rows.mean(), sxx, sxy, syy), ellipse) > 0.99
    centre, (minor, major), minor_angle_deg = cv2.fitEllipse(ellipse_outline(ellipse).astype(np.float32))
    assert ellipse_iou([*centre, major, minor, minor_angle_deg + 90], ellipse) > 0.999
