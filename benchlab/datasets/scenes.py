"""The random scenes that models train on."""

from dataclasses import replace

import numpy as np

from benchlab.rendering import Expression, Face, Lighting, Scene, nose_slip_mm

_TRAINING = 1  # virtual subjects draw from another stream, so no seed can make one a training face


def subject_rng(seed: int, subject: int) -> np.random.Generator:
    return np.random.default_rng([_TRAINING, seed, subject])


def lens_scenes(rng: np.random.Generator, count: int) -> list[Scene]:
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
            closure=min(rng.uniform(0.1, 1.2), 1.0) if rng.random() < 0.1 else 0.0,
            slip_mm=(x_mm, y_mm, z_mm),
            tilt_deg=(rng.uniform(-2.5, 2.5), rng.uniform(-2.5, 2.5), rng.uniform(-2.5, 2.5)),
            expression=Expression.draw(face, rng),
            lighting=light,
        )

    return [pose() for _ in range(count)]
