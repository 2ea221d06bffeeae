"""Keeping a lens's exposure, in rig files as people lay them out."""

import pytest
import yaml

from benchlab import InputError, Study
from benchlab.workflows.lens_exposure import keep_exposure


def lay_out(study, lenses, newline="\n"):
    text = study.rig_path.read_text().replace("  settings:\n", f"{lenses}  settings:\n")
    study.rig_path.write_text(text, newline=newline)
    return Study.open(study.folder)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("lenses", "flipped", "others_ms"),
    [
        ("", False, 5),
        ("  lenses: {}\n", False, 5),
        ("  lenses:\n    hyperbolic: {exposure_ms: 9}  # dim\n", False, 9),
        ("  lenses:\n      codesigned:\n        flip_x: yes\n      hyperbolic: {exposure_ms: 9}\n", True, 9),
        ("  lenses: {codesigned: {exposure_ms: 1}, hyperbolic: {exposure_ms: 9}}\n", None, 9),
    ],
)
def test_only_that_lens_changes_or_nothing_does(study, lenses, flipped, others_ms, newline):
    study = lay_out(study, lenses, newline)
    before = study.rig_path.read_text()
    if flipped is None:
        with pytest.raises(InputError, match=r"Under camera.lenses, enter: .*exposure_ms: 2.5"):
            keep_exposure(study, "codesigned", 2.5, 3)
        assert study.rig_path.read_text() == before
        return
    kept = keep_exposure(keep_exposure(study, "codesigned", 7, 0), "codesigned", 2.5, 3)
    after = study.rig_path.read_text()
    own = yaml.safe_load(after)["camera"]["lenses"]["codesigned"]
    assert own == {"exposure_ms": 2.5, "gain_db": 3} | ({"flip_x": True} if flipped else {})
    assert kept.rig == Study.open(study.folder).rig
    assert kept.rig.camera_settings("hyperbolic").exposure_ms == others_ms
    assert all(line in after for line in before.splitlines() if "#" in line)
