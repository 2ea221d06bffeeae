import pytest

from tests.support.app import emulated_study, running_app, small_study


@pytest.fixture
def app(qapp, tmp_path):
    with running_app(tmp_path) as running:
        yield running


@pytest.fixture
def study(tmp_path):
    return small_study(tmp_path / "Études")


@pytest.fixture
def lab(tmp_path):
    """Ask for it before `app`, so that the window closes while the instruments are still there."""
    with emulated_study(tmp_path / "study", speedup=20) as running:
        yield running
