"""Making sets comparable: the same head poses, and no person on both sides of train and test."""

import hashlib
import random
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from benchlab.datasets.gaze_sets import GazeSample
from benchlab.errors import InputError

_POSE_SLACK_DEG = 5.0  # a bench has one pose, and would otherwise match nothing


class Split(NamedTuple):
    train: list[GazeSample]
    test: list[GazeSample]


def with_shared_poses(sets: Mapping[str, Sequence[GazeSample]]) -> dict[str, list[GazeSample]]:
    """Keep the samples whose head pitch and yaw lie within 5° of the range of every set."""
    if empty := [name for name, samples in sets.items() if not samples]:
        raise InputError(f"The set {empty[0]} has no usable image.")
    poses = {name: np.array([sample.head_deg for sample in samples]) for name, samples in sets.items()}
    low = np.max([pose.min(axis=0) for pose in poses.values()], axis=0) - _POSE_SLACK_DEG
    high = np.min([pose.max(axis=0) for pose in poses.values()], axis=0) + _POSE_SLACK_DEG
    kept = {}
    for name, samples in sets.items():
        within = ((poses[name] >= low) & (poses[name] <= high)).all(axis=1)
        kept[name] = [sample for sample, inside in zip(samples, within, strict=True) if inside]
        if not kept[name]:
            ranges = "; ".join(
                f"{n} {p.min(axis=0).round()} to {p.max(axis=0).round()}" for n, p in poses.items()
            )
            raise InputError(f"The sets share no head pose. Their [pitch yaw] ranges are: {ranges}.")
    return kept


def split_by_person(
    sets: Mapping[str, Sequence[GazeSample]], train: int, test: int, seed: int
) -> dict[str, Split]:
    """At most `train` and `test` samples of each set. A person is on the same side in every set."""

    def lot(person: str) -> bytes:
        return hashlib.sha256(f"{seed}/{person}".encode()).digest()

    is_test: dict[str, bool] = {}
    splits = {}
    for name, samples in sets.items():
        people = sorted({sample.person for sample in samples}, key=lot)
        quota = max(round(len(people) * test / (train + test)), 1) - sum(
            is_test.get(p, False) for p in people
        )
        undecided = [person for person in people if person not in is_test]
        is_test |= {person: place < quota for place, person in enumerate(undecided)}
        shuffled = random.Random(seed).sample(samples, len(samples))
        sides = [[sample for sample in shuffled if is_test[sample.person] == side] for side in (False, True)]
        if len(sides[0]) < 2 or not sides[1]:
            raise InputError(
                f"The set {name} has too few people at the shared head poses to train and test on."
            )
        splits[name] = Split(sides[0][:train], sides[1][:test])
    return splits
