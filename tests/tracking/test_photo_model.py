"""The model behind `benchlab pupil`, on public photographs that it never trained on."""

import json
import subprocess
import sys

import pytest

from benchlab.tracking.model import count_mmacs
from benchlab.tracking.photos import PASSES, PHOTO_MODEL


@pytest.mark.parametrize(
    ("name", "least"),
    [("inp", {"iou": 0.86}), ("jlnkls", {"within_5px": 0.95, "closed_eyes_rejected": 0.9})],
)
def test_real_eyes(name, least, shared_data, benchlab_cli, tmp_path):
    folder, found = shared_data / "real-eyes" / name, tmp_path / "found.csv"
    benchlab_cli("pupil", folder, "--csv", found)
    scorer = shared_data.parent / "tools" / "score_pupils.py"
    scores = json.loads(subprocess.check_output([sys.executable, scorer, folder / "labels.csv", found]))
    assert all(scores[measure] >= value for measure, value in least.items()), scores


def test_all_passes_fit_the_budget():
    assert PASSES * count_mmacs(PHOTO_MODEL) <= 480
