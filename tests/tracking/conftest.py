import pytest

from benchlab import Tracker
from tests.support.tracking import virtual_frames


@pytest.fixture(scope="session")
def frames():
    return virtual_frames()


@pytest.fixture(scope="session")
def _calibrated(frames):
    tracker = Tracker.for_lens("codesigned")
    tracker.calibrate(frames.calibration.images, frames.calibration.targets_deg)
    return tracker


@pytest.fixture
def tracker(_calibrated):
    _calibrated.forget()
    return _calibrated
