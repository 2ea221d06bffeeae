import pytest

from benchlab.datasets.eye_regions import render_eye_regions
from benchlab.datasets.rendered import SetRecipe


@pytest.fixture(scope="session")
def regions(tmp_path_factory):
    folder = tmp_path_factory.mktemp("régions")
    render_eye_regions(folder, 16, SetRecipe(kind="eye-region"))
    return folder


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    from tests.support.tiny_models import save_stable_diffusion

    return save_stable_diffusion(tmp_path_factory.mktemp("tiny model"))
