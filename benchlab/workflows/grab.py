"""Saving frames from a GenICam camera as PNG files, with no study."""

from contextlib import closing
from pathlib import Path
from typing import Any

import cv2
from pydantic import ValidationError

from benchlab.devices import SystemClock
from benchlab.devices.genicam_camera import GenicamCamera
from benchlab.errors import InputError
from benchlab.files import replacing
from benchlab.progress import Progress, silent

_TIMEOUT_S = 5.0


def grab_frames(
    cti: Path,
    frames: int,
    folder: Path,
    serial: str | None = None,
    progress: Progress = silent,
    **changes: Any,
) -> dict[str, Any]:
    """Save raw frames, numbered on from any already in `folder`, and return the camera's description.

    The camera keeps the settings that it holds, except the `CameraSettings` fields given as `changes`.
    """
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Name a folder for the frames.")
    numbers = (path.stem.removeprefix("frame_") for path in folder.glob("frame_*.png"))
    first = 1 + max((int(number) for number in numbers if number.isdecimal()), default=0)
    with closing(GenicamCamera(cti, serial, SystemClock())) as camera:
        try:
            wanted = camera.settings.replace(trigger="continuous", **changes)
        except ValidationError as error:
            problem = error.errors()[0]
            raise InputError(f"{problem['loc'][0]} is {problem['input']!r}. {problem['msg']}.") from error
        camera.configure(wanted)
        for index in range(frames):
            image = camera.grab(_TIMEOUT_S).image
            with replacing(folder / f"frame_{first + index:06d}.png") as temporary:
                temporary.write_bytes(cv2.imencode(".png", image)[1].tobytes())
            progress("Grabbing", index + 1, frames)
        return camera.describe()
