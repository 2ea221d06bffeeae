"""The .npz files that a lens profile can name."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from benchlab.errors import InputError
from benchlab.files import replacing
from benchlab.optics.sampling import resampling
from benchlab.study.lens import ArrayFile, Measurement, file_sha256

FORMAT_VERSION = 1


def write_arrays(path: Path, **arrays: np.ndarray | float) -> ArrayFile:
    """Save arrays, and return how a profile in the same folder names them."""
    with replacing(path) as temporary, temporary.open("wb") as file:
        np.savez(file, allow_pickle=False, format_version=FORMAT_VERSION, **arrays)
    return ArrayFile(file=path.name, sha256=file_sha256(path))


def read_phase_map(path: Path) -> Tensor:
    """Phase (n, n) in radians, at the centres of cells that span the aperture."""
    return torch.from_numpy(_read(path, "phase_rad")[0])


@dataclass(frozen=True)
class PsfStack:
    """Measured point spread functions (D, n, n) at rising depths: shares of the light, about the axis."""

    psfs: Tensor
    depths_mm: Tensor
    pitch_um: float

    @classmethod
    def read(cls, path: Path) -> "PsfStack":
        psfs, depths_mm, pitch_um = _read(path, "psfs", "depths_mm", "pitch_um")
        return cls(torch.from_numpy(psfs).float(), torch.from_numpy(depths_mm).double(), float(pitch_um))

    def write(self, path: Path, simulated: bool, sensor_distance_mm: float | None = None) -> Measurement:
        psfs, depths_mm = self.psfs.numpy(), self.depths_mm.numpy()
        written = write_arrays(path, psfs=psfs, depths_mm=depths_mm, pitch_um=self.pitch_um)
        return Measurement(**dict(written), simulated=simulated, sensor_distance_mm=sensor_distance_mm)

    def resample(self, depths_mm: Tensor, pitch_um: float, size: int) -> Tensor:
        """The stack at other depths, linearly in 1 / depth and held beyond its ends, on another grid."""
        blend = [np.interp(-1 / depths_mm, -1 / self.depths_mm, row) for row in np.eye(len(self.depths_mm))]
        psfs = torch.tensordot(torch.from_numpy(np.stack(blend, axis=1)).float(), self.psfs, dims=1)
        shares = resampling(self.psfs.shape[-1], self.pitch_um, size, pitch_um)
        return shares @ psfs @ shares.T


def _read(path: Path, *names: str) -> list[np.ndarray]:
    with np.load(path, allow_pickle=False) as arrays:
        if not {"format_version", *names} <= set(arrays) or arrays["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"{path} does not hold {', '.join(names)} in format {FORMAT_VERSION}. "
                "Check which file the lens profile names, or update benchlab."
            )
        return [arrays[name] for name in names]
