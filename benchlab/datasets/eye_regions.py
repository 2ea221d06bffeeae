"""benchlab's own eye regions on flat grey, in UnityEyes' format, and the way back to training."""

import hashlib
import json
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import Executor
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from benchlab.batch import run_jobs
from benchlab.datasets.eye_pairs import EyePair, Origin, list_pairs, pitch_yaw_deg
from benchlab.datasets.rendered import RenderedSet, SetRecipe, claim_folder, frame_record, frame_type, unpack
from benchlab.datasets.scenes import lens_scenes, subject_rng
from benchlab.errors import InputError
from benchlab.files import replacing, write_text
from benchlab.progress import Progress, silent
from benchlab.rendering import SCENE_VIEW, Scene, View, render
from benchlab.rendering.skin import margins_mm

FULL_FACE_FOLDER = "full-face"
VIEW = View(512, 384, SCENE_VIEW.focal_px)  # the scenes that lenses train on are its middle
_BACKGROUND = 97  # UnityEyes' own grey
_GAMMA = 2.2
_GROUP = SetRecipe().group_size
_FIRST_SUBJECT = 2**32  # past any lens set, whose held-out subjects must not come back repainted
_ANGLES = np.linspace(0, 2 * np.pi, 32, endpoint=False)


def render_eye_regions(
    folder: Path,
    frames: int,
    recipe: SetRecipe,
    executor: Executor | None = None,
    progress: Progress = silent,
) -> int:
    """Write at least `frames` pairs, and the same eyes in whole faces to `full-face`. Returns how many."""
    claim_folder(folder, recipe)
    subjects = range(-(-frames // _GROUP))
    missing = [n for n in subjects if not (folder / f"{(n + 1) * _GROUP - 1}.json").exists()]
    for _, shots in run_jobs(partial(_render_subject, recipe), missing, executor, "Rendering", progress):
        for frame, labels, images in shots:
            for place, png in zip((folder / FULL_FACE_FOLDER, folder), images, strict=True):
                with replacing(place / f"{frame}.png") as temporary:
                    temporary.write_bytes(png)
                write_text(place / f"{frame}.json", labels)
    return len(subjects) * _GROUP


class MixedSet(RenderedSet):
    """The first `frames` frames of a lens set, followed by the whole subjects of a repainted set."""

    def __init__(self, folder: Path, repainted: Path, frames: int) -> None:
        super().__init__(folder)
        self.rendered_frames = frames
        found = [(pair, pair.read_labels().origin) for pair in list_pairs(repainted.absolute())]
        ours = [(pair, origin) for pair, origin in found if origin]
        counts = Counter((origin.seed, origin.subject) for _, origin in ours)
        self.repainted = [entry for entry in ours if counts[entry[1].seed, entry[1].subject] == _GROUP]
        self.repainted.sort(key=lambda entry: (entry[1].seed, entry[1].frame))
        if not self.repainted:
            raise InputError(
                f"{repainted} has no subject with all {_GROUP} of their frames. Only images repainted from "
                "`benchlab render --kind eye-region` have the depth and labels that a lens's model needs."
            )

    def __len__(self) -> int:
        return self.rendered_frames + len(self.repainted)

    def digest(self) -> str:
        """Changes with any repainted image."""
        images = b"".join(hashlib.sha256(pair.images[0].read_bytes()).digest() for pair, _ in self.repainted)
        return hashlib.sha256(images).hexdigest()

    def batch(self, indices: Sequence[int] | NDArray[np.integer[Any]]) -> dict[str, NDArray[Any]]:
        plain = super().batch
        rows = [
            plain([index])
            if index < self.rendered_frames
            else _repainted_frame(*self.repainted[index - self.rendered_frames])
            for index in map(int, indices)
        ]
        return {name: np.concatenate([row[name] for row in rows]) for name in rows[0]}


def _repainted_frame(pair: EyePair, origin: Origin) -> dict[str, NDArray[Any]]:
    """The repainted pixels, with the depth and labels of their scene, which is drawn again."""
    pixels, _ = pair.read()
    if pixels.shape != (VIEW.height, VIEW.width):
        raise InputError(f"{pair.images[0]} is no longer a grey {VIEW.width}×{VIEW.height} image.")
    scene = _scenes(origin.seed, origin.subject)[origin.frame % _GROUP]
    image = render(scene)
    top, left = (VIEW.height - SCENE_VIEW.height) // 2, (VIEW.width - SCENE_VIEW.width) // 2
    image.radiance[:] = (pixels[top:-top, left:-left] / 255) ** _GAMMA
    return unpack(
        np.array([frame_record(scene, image, -1 - origin.subject)], frame_type(image.radiance.shape))
    )


def _scenes(seed: int, subject: int) -> list[Scene]:
    return lens_scenes(subject_rng(seed, _FIRST_SUBJECT + subject), _GROUP, blinks=False)


def _render_subject(recipe: SetRecipe, subject: int) -> list[tuple[int, str, list[bytes]]]:
    shots = []
    for frame, scene in enumerate(_scenes(recipe.seed, subject), start=subject * _GROUP):
        radiance = render(scene, VIEW, recipe.samples, recipe.bounces, frame).radiance
        face = np.rint(255 * np.clip(radiance, 0, 1) ** (1 / _GAMMA)).astype(np.uint8)
        # As in UnityEyes, the patch is a part of the head, so its outline tells the head's pose.
        patch_mm = np.stack([17 * np.cos(_ANGLES) - 1, 11 * np.sin(_ANGLES), np.full_like(_ANGLES, 9)], -1)
        patch = cv2.fillPoly(np.zeros_like(face), [np.rint(_pixels(scene, patch_mm)).astype(np.int32)], (1,))
        region = np.where(patch > 0, face, np.uint8(_BACKGROUND))
        labels = _labels(scene) | {
            "benchlab": Origin(seed=recipe.seed, frame=frame, subject=subject).model_dump()
        }
        shots.append(
            (frame, json.dumps(labels), [cv2.imencode(".png", i)[1].tobytes() for i in (face, region)])
        )
    return shots


def _labels(scene: Scene) -> dict[str, Any]:
    lids, eyeball = scene.face.lids, scene.face.eyeball
    x_mm = np.linspace(lids.nasal_corner_mm[0], lids.temporal_corner_mm[0], 9, dtype=np.float32)
    upper_mm, lower_mm = margins_mm(scene, x_mm)
    flat_mm = np.stack([np.r_[x_mm, x_mm[-2:0:-1]], np.r_[upper_mm, lower_mm[-2:0:-1]]], axis=-1)
    # Margins lie on the globe, and beyond it on the floor of the corners.
    z_mm = np.sqrt(np.maximum((eyeball.radius_mm + 0.5) ** 2 - np.square(flat_mm).sum(axis=1), 5.0**2))
    margin_mm = np.column_stack([flat_mm, z_mm])
    limbus_z_mm = eyeball.pivot_behind_centre_mm + (eyeball.radius_mm**2 - eyeball.iris_radius_mm**2) ** 0.5
    limbus = eyeball.iris_radius_mm * np.stack([np.cos(_ANGLES), np.sin(_ANGLES)], axis=-1)
    limbus_mm = np.column_stack([limbus, np.full(len(limbus), limbus_z_mm)]) @ scene.eye_to_head.T

    def vector(*numbers: float) -> str:
        return "(" + ", ".join(f"{number:.4f}" for number in numbers) + ")"

    def points(head_mm: NDArray[np.float64]) -> list[str]:
        return [vector(x + 0.5, VIEW.height - 0.5 - y, 0) for x, y in _pixels(scene, head_mm)]

    # Angles are measured from the line to the camera, as they are in a normalised photograph.
    away = scene.anchor_mm - scene.camera_mm
    away /= np.linalg.norm(away)
    right = scene.image_axes[0] - away * (away @ scene.image_axes[0])
    right /= np.linalg.norm(right)
    up = np.cross(away, right)
    axes = np.stack([right, up * -np.sign(up @ scene.image_axes[1]), away])
    head_pitch_deg, head_yaw_deg = pitch_yaw_deg(*axes[:, 2])
    return {
        "interior_margin_2d": points(margin_mm),
        "caruncle_2d": points(margin_mm[[-1, 0, 1]]),
        "iris_2d": points(limbus_mm),
        "eye_details": {"look_vec": vector(*axes @ scene.gaze_direction, 0)},
        "head_pose": vector(-head_pitch_deg % 360, 180 - head_yaw_deg, 0),
    }


def _pixels(scene: Scene, head_mm: NDArray[np.float64]) -> NDArray[np.float64]:
    return VIEW.project(scene.to_camera(head_mm))
