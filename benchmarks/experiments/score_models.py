"""Score lenses and their models on virtual subjects that are kept for tuning.

    python benchmarks/experiments/score_models.py codesigned my-lens.yaml --cache FOLDER

Scenes are rendered once and each lens's frames are exposed once, so a changed model or tracker is scored in
seconds. Empty the cache when the renderer, the optics or the virtual subjects change.
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from benchlab.files import replacing
from benchlab.measures import angle_between_deg, ellipse_iou
from benchlab.study import LensProfile, Protocol, Rig, default_rig, read_lens, read_record, shipped_lens
from benchlab.study.starter import shipped_file
from benchlab.tracking import METHODS, Tracker

FIRST_TUNING_SEED = 1000
PROTOCOLS = ("seven-states", "free-slip", "free-tilt")
_MOVE_S = 2.0

Arrays = dict[str, np.ndarray]


def eye_of(seed: int) -> str:
    return "left" if seed % 4 == 3 else "right"


def scenes(protocol_name: str, seed: int) -> Arrays:
    """One scene for each target of one subject's session, with the truth."""
    from benchlab.rendering import render
    from benchlab.virtual.subject import Fixation, VirtualSubject

    rig = default_rig()
    rig = rig.replace(virtual=rig.virtual.replace(seed=seed))
    subject = VirtualSubject(rig, "tuning", eye_of(seed))
    protocol = read_record(shipped_file("protocols", protocol_name), Protocol)
    rows, time_s = [], 0.0
    for block in protocol.plan(seed, seed):
        state, time_s = block.state, time_s + _MOVE_S
        moved_mm = (state.x_mm, state.y_mm, state.z_mm)
        for target_deg in block.targets_deg:
            fixation = Fixation(target_deg, time_s)
            time_s += protocol.target_duration_s(rig)
            scene = subject.scene(time_s, fixation, moved_mm, state.tilt_deg)
            image = render(scene)
            rows.append(
                {
                    "radiance": image.radiance.astype(np.float16),
                    "depth_mm": image.depth_mm.astype(np.float16),
                    "pupil": image.pupil if image.is_open else [np.nan] * 5,
                    "gaze_deg": scene.gaze_deg if image.is_open else [np.nan] * 2,
                    "slip_mm": subject.drift_mm(time_s) + moved_mm,
                    "stage_mm": moved_mm,
                    "target_deg": target_deg,
                    "kind": state.kind if block.phase == "test" else block.phase,
                }
            )
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def exposed(lens: LensProfile, rendered: Arrays, seed: int, rig: Rig | None = None) -> Arrays:
    """The scenes' raw frames through a lens, with the true pupils in its pixels."""
    import torch

    from benchlab.measures import Ellipse
    from benchlab.virtual.sensor import VirtualSensor

    sensor = VirtualSensor(rig or default_rig(), lens)
    images = []
    for index, scene in enumerate(zip(rendered.pop("radiance"), rendered.pop("depth_mm"), strict=True)):
        signal = sensor.imager.expose(*(torch.from_numpy(array)[None].float() for array in scene))
        images.append(sensor.read(signal[0], 10_000 * seed + index))
    pupils = [sensor._in_frame(Ellipse(*pupil)) for pupil in rendered["pupil"]]
    return rendered | {"image": np.array(images), "pupil": np.array(pupils)}


def session(lens: LensProfile, protocol: str, seed: int, cache: Path) -> Arrays:
    """One tuning subject's frames and truth."""

    def cached(name: str, make: Callable[[], Arrays]) -> Arrays:
        path = cache / name / f"{protocol}-{seed}.npz"
        if not path.exists():
            arrays = make()
            with replacing(path) as temporary, temporary.open("wb") as file:
                np.savez(file, **arrays)
        with np.load(path) as stored:
            return dict(stored)

    name = "-".join(map(str, (lens.fingerprint, lens.pitch_um, *lens.shape_px)))
    return cached(name, lambda: exposed(lens, cached("scenes", lambda: scenes(protocol, seed)), seed))


def score(tracker: Tracker, frames: Arrays) -> dict[str, dict[str, float]]:
    """Each method's means over one subject's test frames. `gaze` and the states are against true gaze."""
    observations = [tracker.observe(image) for image in frames["image"]]
    count = np.count_nonzero(frames["kind"] == "calibration")
    tracker.calibrate_observed(observations[:count], frames["target_deg"][:count])
    truth = {name: values[count:] for name, values in frames.items()}
    true_slip_mm = truth["slip_mm"] - frames["slip_mm"][:count].mean(axis=0)
    scores = {}
    for method in METHODS:
        estimates = [tracker.estimate(observation, method) for observation in observations[count:]]
        valid, pupil, slip_mm, gaze_deg = (np.array(column) for column in zip(*estimates, strict=True))
        error_deg = angle_between_deg(gaze_deg, truth["gaze_deg"])
        columns = {
            "gaze": error_deg,
            **{kind: np.where(truth["kind"] == kind, error_deg, np.nan) for kind in ("lateral", "axial")},
            "to_target": angle_between_deg(gaze_deg, truth["target_deg"]),
            "slip_mae": np.linalg.norm((slip_mm - truth["stage_mm"])[:, ::2], axis=1),
            "true_slip": np.linalg.norm((slip_mm - true_slip_mm)[:, ::2], axis=1),
            **dict(zip(("true_x", "true_y", "true_z"), abs(slip_mm - true_slip_mm).T, strict=True)),
            "iou": ellipse_iou(np.nan_to_num(pupil), truth["pupil"]),
            "loss": ~valid,
        }
        scores[method] = pd.DataFrame(columns).mean().to_dict()
    return scores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("lenses", nargs="+", help="shipped names, or profiles' files")
    parser.add_argument("--cache", type=Path, required=True)
    parser.add_argument("--model", type=Path, help="an ONNX file, in place of each profile's own")
    parser.add_argument("--subjects", type=int, default=12)
    parser.add_argument("--protocols", nargs="+", default=PROTOCOLS[:1], choices=PROTOCOLS)
    options = parser.parse_args()
    rows = []
    for name in options.lenses:
        lens = read_lens(Path(name)) if name.endswith(".yaml") else shipped_lens(name)
        scored = lens.replace(model=str(options.model.resolve())) if options.model else lens
        trackers = {eye: Tracker.for_lens(scored, eye=eye) for eye in ("left", "right")}
        for protocol in options.protocols:
            for seed in range(FIRST_TUNING_SEED, FIRST_TUNING_SEED + options.subjects):
                frames = session(lens, protocol, seed, options.cache)
                for method, means in score(trackers[eye_of(seed)], frames).items():
                    rows.append({"lens": Path(name).stem, "protocol": protocol, "method": method, **means})
    print(f"Simulated; degrees and mm; means of {options.subjects} subjects")
    print(pd.DataFrame(rows).groupby(["lens", "protocol", "method"], sort=False).mean().round(3).to_string())


if __name__ == "__main__":
    main()
