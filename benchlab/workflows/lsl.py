"""Live gaze and markers on Lab Streaming Layer. The network can read them, so they name no subject."""

import json
import socket
from typing import Any, Self

import numpy as np

from benchlab.acquisition import events
from benchlab.devices import Clock, SystemClock
from benchlab.errors import RunError, import_extra
from benchlab.measures import fick_to_vector
from benchlab.study import Rig
from benchlab.tracking import Estimate

# Label, type and unit. The types are XDF's where it has one.
GAZE_CHANNELS = (
    ("gaze_x", "DirectionX", "normalized"),
    ("gaze_y", "DirectionY", "normalized"),
    ("gaze_z", "DirectionZ", "normalized"),
    ("azimuth", "BenchlabAzimuth", "degrees"),
    ("elevation", "BenchlabElevation", "degrees"),
    ("slip_x", "BenchlabSlipX", "millimeters"),
    ("slip_y", "BenchlabSlipY", "millimeters"),
    ("slip_z", "BenchlabSlipZ", "millimeters"),
    ("pupil_x", "PupilX", "pixels"),
    ("pupil_y", "PupilY", "pixels"),
    ("pupil_diameter", "Diameter", "pixels"),
    ("valid", "Confidence", "normalized"),
)


class LslStreams:
    """The outlets `benchlab gaze` and `benchlab markers`, which exist within its `with` block."""

    def __init__(self, rig: Rig, eye: str, clock: Clock) -> None:
        self._rig, self._eye, self._clock = rig, eye, clock
        self._outlets: dict[str, Any] = {}

    def __enter__(self) -> Self:
        try:
            self._lsl = lsl = import_extra("pylsl", "lsl")
            # The tracker skips frames when it must, so the rate is irregular.
            gaze = self._describe("Gaze", len(GAZE_CHANNELS), lsl.cf_double64)
            channels = gaze.desc().append_child("channels")
            for label, kind, unit in GAZE_CHANNELS:
                channel = channels.append_child("channel")
                for key, value in {"label": label, "eye": self._eye, "type": kind, "unit": unit}.items():
                    channel.append_child_value(key, value)
            markers = self._describe("Markers", 1, lsl.cf_string)
            self._outlets = {"gaze": lsl.StreamOutlet(gaze), "markers": lsl.StreamOutlet(markers)}
        except RuntimeError as error:  # pylsl's way to say that liblsl is missing or found no free port
            raise RunError(f"Lab Streaming Layer did not start: {error}") from error
        return self

    def __exit__(self, *exception: object) -> None:
        self._outlets.clear()  # pylsl closes an outlet when it is dropped

    def push(self, frame_time_s: float, estimate: Estimate) -> None:
        """Send an estimate, stamped with its frame's arrival. What is unknown is NaN."""
        age_s = self._clock.now_s() - frame_time_s if isinstance(self._clock, SystemClock) else 0.0
        stamp_s = self._lsl.local_clock() - age_s
        direction = fick_to_vector(np.array(estimate.gaze_deg)).tolist()
        sample = [
            *direction,
            *estimate.gaze_deg,
            *estimate.slip_mm,
            *estimate.pupil[:3],
            float(estimate.valid),
        ]
        self._outlets["gaze"].push_sample(sample, stamp_s)

    def mark(self, event: events.Event) -> None:
        """Send a marker, as a JSON object, if the event is one that deserves it."""
        marker: dict[str, Any]
        match event:
            case events.BlockStarted(block=block):
                state = block.state
                marker = {"event": "state", "name": block.name, "x_mm": state.x_mm, "z_mm": state.z_mm}
            case events.TargetShown(target_deg=(azimuth_deg, elevation_deg)):
                marker = {"event": "target", "azimuth_deg": azimuth_deg, "elevation_deg": elevation_deg}
            case events.ActivityChanged(activity=name) | events.Finished(outcome=name):
                marker = {"event": name}
            case _:
                return
        self._outlets["markers"].push_sample([json.dumps(marker)])

    def _describe(self, kind: str, channel_count: int, channel_format: int) -> Any:
        name = f"benchlab {kind.lower()}"
        source_id = (
            f"{name} {socket.gethostname()} {self._rig.name}"  # the same each run, so inlets reconnect
        )
        info = self._lsl.StreamInfo(
            name, kind, channel_count, self._lsl.IRREGULAR_RATE, channel_format, source_id
        )
        info.desc().append_child_value("simulated", str(self._rig.simulated).lower())
        return info
