"""The random scenes that models train on."""

from dataclasses import replace
from typing import Literal

import numpy as np

from benchlab.rendering import Expression, Face, Lighting, Scene, View, nose_slip_mm

_TRAINING = 1  # virtual subjects draw from another stream, so no seed can make one a training face
PHOTO_SIDE_PX = 192


def subject_rng(seed: int, subject: int) -> np.random.Generator:
    return np.random.default_rng([_TRAINING, seed, subject])


def lens_scenes(rng: np.random.Generator, count: int, blinks: bool = True) -> list[Scene]:
    """One new subject in `count` poses before a camera like the bench's: any gaze, with a 6-DoF slip."""
    face = Face.draw(rng)
    seating_mm = rng.uniform(-1, 1, 3) * [1.5, 1.5, 1.5]
    lamps_mm = np.array(Lighting().lamps_mm) + rng.normal(0, 2.5, (2, 3))
    lighting = Lighting(
        tuple(map(tuple, lamps_mm.tolist())), tuple(rng.uniform(0.24, 0.36, 2).tolist()), rng.uniform(0, 0.15)
    )
    seated = Scene(face, "left" if rng.random() < 0.5 else "right", camera_tilt_deg=rng.normal(25, 2))
    pupil_mm = rng.uniform(2.6, 6.0)

    def pose() -> Scene:
        slip_mm = seating_mm + rng.uniform(-1, 1, 3) * [2.3, 1.4, 3.4]
        if rng.random() < 0.2:
            slip_mm += nose_slip_mm(rng.uniform(0, 3))
        light = lighting.varied(rng)
        if rng.random() < 0.1:  # daylight, with the exposure shortened to suit
            lamp_share = rng.uniform(0.1, 0.8)
            levels = tuple(level * lamp_share for level in light.lamp_levels)
            light = replace(light, lamp_levels=levels, ambient=0.7 * (1 - lamp_share))
        x_mm, y_mm, z_mm = slip_mm.tolist()
        return replace(
            seated,
            gaze_deg=(rng.uniform(-21, 21), rng.uniform(-15, 15)),
            pupil_mm=pupil_mm * rng.uniform(0.8, 1.2),
            closure=min(rng.uniform(0.1, 1.2), 1.0) if rng.random() < 0.1 and blinks else 0.0,
            slip_mm=(x_mm, y_mm, z_mm),
            tilt_deg=(rng.uniform(-2.5, 2.5), rng.uniform(-2.5, 2.5), rng.uniform(-2.5, 2.5)),
            expression=Expression.draw(face, rng),
            lighting=light,
        )

    return [pose() for _ in range(count)]


def photo_scenes(rng: np.random.Generator, count: int) -> list[tuple[Scene, View]]:
    """One new subject before `count` cameras of any kind: near or far, steep or frontal, lit anyhow."""
    face = _photo_face(rng)

    def shot() -> tuple[Scene, View]:
        distance_mm, field_mm = _log_uniform(rng, 22, 110), _log_uniform(rng, 15, 62)
        eye: Literal["left", "right"] = "left" if rng.random() < 0.5 else "right"
        steep = rng.random() < 0.4
        tilt_deg = rng.uniform(10, 55) if steep else rng.normal(10, 12)
        yaw_deg = (rng.uniform(-20, 45) if steep else rng.normal(0, 10)) * (1 if eye == "right" else -1)
        # Beyond about 70° from the camera, the pupil is a sliver at the cornea's edge.
        gaze_deg = (
            float(np.clip(rng.normal(0, 16), yaw_deg - 48, yaw_deg + 48)),
            float(np.clip(rng.normal(-3, 12), -32, min(28, 58 - tilt_deg))),
        )
        lamps = int(rng.integers(1, 4))
        lamps_mm = rng.normal(0, rng.uniform(0.1, 0.6) * distance_mm, (lamps, 3)) * [1, 1, 0.2]
        lamp_share = rng.uniform(0.2, 1)
        levels = 0.6 * lamp_share * rng.dirichlet(np.ones(lamps))
        off_centre_mm = rng.uniform(-0.16, 0.16, 2) * field_mm
        scene = Scene(
            face,
            eye,
            gaze_deg,
            pupil_mm=_log_uniform(rng, 2.0, 7.5),
            closure=min(rng.uniform(0.1, 1.25), 1.0) if rng.random() < 0.3 else 0.0,
            slip_mm=(float(off_centre_mm[0]), float(off_centre_mm[1]), 0.0),
            expression=Expression.draw(face, rng),
            lighting=Lighting(
                tuple(map(tuple, lamps_mm.tolist())), tuple(levels.tolist()), 0.7 * (1 - lamp_share)
            ),
            camera_tilt_deg=tilt_deg,
            camera_yaw_deg=yaw_deg,
            eye_distance_mm=distance_mm,
        )
        return scene, View(PHOTO_SIDE_PX, PHOTO_SIDE_PX, PHOTO_SIDE_PX * distance_mm / field_mm)

    return [shot() for _ in range(count)]


def _photo_face(rng: np.random.Generator) -> Face:
    """Wider than the bench's population: dark irises, washed-out pupils, narrow lids and make-up."""
    face = Face.draw(rng)
    iris_albedo = _log_uniform(rng, 0.06, 0.55)
    eyeball = replace(
        face.eyeball,
        iris_albedo=iris_albedo,
        pupil_albedo=iris_albedo * _log_uniform(rng, 0.03, 0.6),
        sclera_albedo=max(rng.uniform(0.2, 0.8), iris_albedo * 0.9),
        iris_contrast=rng.uniform(0.02, 0.2),
        limbal_ring=rng.uniform(0, 0.5),
        pupil_ovality=(rng.normal(0, 0.025), rng.normal(0, 0.02)),
    )
    lids = replace(
        face.lids,
        upper_mm=rng.uniform(2.4, 6.0),
        lower_mm=rng.uniform(-6.8, -3.8),
        lash_droop_deg=rng.uniform(0, 65),
        lash_length_mm=rng.uniform(3.5, 9),
        fold_mm=rng.uniform(0.1, 2.0),
        liner=rng.uniform(0, 0.55),
    )
    if rng.random() < 0.3:
        lids = replace(
            lids,
            lash_count=int(rng.integers(120, 280)),
            lash_width_mm=rng.uniform(0.1, 0.24),
            lash_albedo=rng.uniform(0.005, 0.08),
            liner=rng.uniform(0.3, 0.95),
        )
    return replace(
        face, eyeball=eyeball, lids=lids, hardness=rng.uniform(-1.5, 1), sheen=rng.uniform(0, 0.25)
    )


def _log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return low * (high / low) ** rng.random()
