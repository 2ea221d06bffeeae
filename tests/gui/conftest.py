import pytest

from tests.support.app import running_app, small_study


@pytest.fixture
def app(qapp, tmp_path):
    with running_app(tmp_path) as running:
        yield running


@pytest.fixture
def study(tmp_path):
    return small_study(tmp_path / "Études")
