import pytest

from benchlab.codesign.search_records import Preset, Settings
from benchlab.datasets.rendered import SetRecipe, render_set


@pytest.fixture(scope="session")
def scenes_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scènes rendues")
    render_set(folder, 64, SetRecipe(seed=7))
    return folder


@pytest.fixture(scope="session")
def tiny_search():
    preset = Preset(
        scene_frames=64,
        supernet_steps=2,
        population=2,
        generations=2,
        inner_steps=1,
        final_steps=2,
        frames_per_step=4,
        scored_frames=4,
        pitches_um=(18, 36),
    )
    return Settings(budget_mmacs=40, preset=preset, seed=3)
