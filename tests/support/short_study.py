"""A virtual study whose sessions take under a second to record."""

from datetime import date

from benchlab.study import Protocol, State, Study, Subject
from benchlab.study.protocol import Targets


def short_study(folder):
    """Two subjects, nine calibration targets, and four targets at each of two states."""
    subjects = [Subject(id=name, consent=date(2025, 1, 6), eye="right") for name in ("S01", "S02")]
    study = Study.create(folder, subjects)
    Protocol(
        name="short",
        states=[State(name="right", x_mm=2, z_mm=0), State(name="away", x_mm=0, z_mm=2)],
        calibration=Targets(columns=3, rows=3),
        targets=Targets(columns=2, rows=2, azimuth_deg=8, elevation_deg=6),
        frames_per_target=1,
        neutral_at_end=False,
    ).save(study.protocol_path)
    return Study.open(folder)
