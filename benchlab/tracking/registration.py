"""The camera's pose, from the skin round the eye as it looked during calibration."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from scipy.linalg import cho_factor, cho_solve

from benchlab.tracking.frames import Image
from benchlab.tracking.geometry import Pinhole, Pose, Vector
from benchlab.tracking.network import Observation
from benchlab.tracking.patches import match_patches

P = dict(
    across=16,
    fine=(0.7, 2.5),
    coarse=(1.6, 5.0),
    skin=0.9,
    erode=3,
    own=0.02,
    field=0.08,
    reach=8.0,
    tilt=0.02,
    roll=1.0,
    noise=6.0,
    stab=1.0,
    mincorr=0.4,
    depth=0.02,
    cauchy=2.5,
    gz=0.0,
    dark=0.02,
)


class Bands(NamedTuple):
    """A frame's texture at two scales, free of its brightness and shading."""

    coarse: Image
    fine: Image


def split_bands(image: Image) -> Bands:
    log = cv2.log(image + P["dark"])
    return Bands(
        *(
            cv2.GaussianBlur(log, (0, 0), a) - cv2.GaussianBlur(log, (0, 0), b)
            for a, b in (P["coarse"], P["fine"])
        )
    )


class SkinTemplate:
    def __init__(self, pinhole: Pinhole, observations: Sequence[Observation], gaze_deg: Vector) -> None:
        self._pinhole = pinhole
        height, width = observations[0].image.shape
        size = (width, height)
        distance_mm = np.mean([o.anchor[2] + o.depth_mm for o in observations], axis=0)
        skin = np.quantile([o.skin for o in observations], 0.1, axis=0).astype(np.float32)
        skin = (
            cv2.erode(
                (cv2.resize(skin, size) > P["skin"]).view(np.uint8), np.ones((P["erode"],) * 2, np.uint8)
            )
            > 0
        )
        rows, columns = np.indices((height, width), np.float32)
        points = pinhole.point(
            columns, rows, cv2.resize(distance_mm, size, interpolation=cv2.INTER_CUBIC)
        ).reshape(3, -1)
        grid = (round(P["across"] * height / width), P["across"])
        cell = ((rows * grid[0] // height) * grid[1] + columns * grid[1] // width).astype(int)
        skin &= (np.bincount(cell[skin], minlength=cell.max() + 1) > 0.35 * np.bincount(cell.ravel()))[cell]
        cells = np.unique(cell[skin])
        self._layouts = []
        for mask in (skin & (rows % 2 == 0) & (columns % 2 == 0), skin):
            at = np.flatnonzero(mask)
            at = at[np.argsort(cell.flat[at], kind="stable")]
            self._layouts.append((at, np.searchsorted(cell.flat[at], [*cells, cell.size])))
        at, starts = self._layouts[1]
        self._centres_mm = (np.add.reduceat(points[:, at], starts[:-1], axis=1) / np.diff(starts)).T
        self._camera = np.array(
            [[pinhole.focal_px, 0, pinhole.centre_x], [0, pinhole.focal_px, pinhole.centre_y], [0, 0, 1]]
        )
        self._px_mm = pinhole.focal_px / np.median(self._centres_mm[:, 2])
        self._rest_px = self._project(Pose(np.zeros(3)))[0]
        apart = np.linalg.norm(self._centres_mm[:, None] - self._centres_mm, axis=-1)
        self._near = np.exp(-0.5 * (apart / P["reach"]) ** 2)
        self._mean_gaze_deg = gaze_deg.mean(axis=0)
        self._motion = np.zeros((len(cells), 2, 2))
        self._own = np.full(len(cells), (0.1 * self._px_mm) ** 2)
        self._points = points

        bands = [split_bands(o.image) for o in observations]
        anchors = pinhole.point(*np.array([o.anchor for o in observations]).T).T
        offsets = gaze_deg - self._mean_gaze_deg
        first = int(
            np.argmin(
                np.linalg.norm(offsets, axis=1)
                + 5 * np.linalg.norm(anchors - np.median(anchors, axis=0), axis=1)
            )
        )
        self._set_texture(bands[first])
        poses = [Pose((a - anchors[first]) * [1, 1, 0]) for a in anchors]
        spread = (
            np.exp(
                -0.5
                * (
                    np.linalg.norm(
                        np.stack(
                            np.meshgrid(
                                (np.arange(grid[1]) + 0.5) * width / grid[1],
                                (np.arange(grid[0]) + 0.5) * height / grid[0],
                            ),
                            -1,
                        ).reshape(-1, 1, 2)
                        - self._rest_px,
                        axis=-1,
                    )
                    / (0.6 * width / grid[1])
                )
                ** 2
            )
            + 1e-12
        )
        for _ in range(2):
            moved, weights = [], []
            for i, frame in enumerate(bands):
                pose = self.register(frame, poses[i], gaze_deg[i], 0) or poses[i]
                shifts, information, _ = self._match(frame, pose, gaze_deg[i], 1)
                moved.append(self._project(pose)[0] + shifts - self._rest_px)
                weights.append(information)
                poses[i] = pose
            moved, weights = np.array(moved), np.array(weights)
            variance = P["noise"] * 2 / (weights[..., 0] + weights[..., 2] + 1e-3)
            w = 1 / (variance + 0.2**2)
            design = np.column_stack([np.ones(len(offsets)), offsets])
            normal = np.einsum("nk,ni,nj->kij", w, design, design) + np.diag([1e-2, 1 / 0.3**2, 1 / 0.3**2])
            fit = np.linalg.solve(normal, np.einsum("nk,ni,nkd->kid", w, design, moved))
            self._motion = fit[:, 1:].transpose(0, 2, 1)
            left = moved - np.einsum("ni,kid->nkd", design, fit)
            common = np.median(left, axis=1, keepdims=True)
            left -= common
            lost = (weights[..., 0] == 0).mean(axis=0)
            self._own = (
                (P["own"] * self._px_mm) ** 2
                + P["stab"] * (np.minimum(left**2, 4).mean(axis=(0, 2)) + lost)
                + P["gz"] * (self._motion**2).sum(axis=(1, 2))
            )
            total = np.zeros((2, height, width), np.float32)
            for frame, shift, weight, shared in zip(bands, moved - fit[:, 0], w, common, strict=True):
                kernel = spread * weight
                flow = cv2.resize(
                    (kernel @ shift / kernel.sum(axis=1, keepdims=True)).reshape(*grid, 2).astype(np.float32),
                    size,
                )
                for level in range(2):
                    total[level] += cv2.remap(
                        frame[level],
                        columns + flow[..., 0],
                        rows + flow[..., 1],
                        cv2.INTER_CUBIC,
                        borderMode=cv2.BORDER_REFLECT,
                    )
            self._set_texture(Bands(*(total / len(bands))))
            poses = [Pose(np.append(c[0] / self._px_mm, 0)) for c in common]

    def _set_texture(self, bands: Bands) -> None:
        self._levels = []
        for band, (at, starts) in zip(bands, self._layouts, strict=True):
            down, along = np.gradient(band)
            self._levels.append(
                (
                    np.ascontiguousarray(
                        np.vstack([self._points[:, at], band.flat[at], along.flat[at], down.flat[at]]),
                        np.float32,
                    ),
                    starts,
                )
            )

    def _project(self, pose: Pose) -> tuple[Vector, Vector]:
        seen = (self._centres_mm + pose.slip_mm) @ pose.rotation.T
        return (seen @ self._camera[:2].T) / seen[:, 2:], seen

    def _match(self, bands: Bands, pose: Pose, gaze_deg: Vector, level: int) -> tuple[Vector, Vector, Vector]:
        turned = self._camera @ pose.rotation
        projection = np.column_stack([turned, turned @ pose.slip_mm]).astype(np.float32)
        shifts = self._motion @ (gaze_deg - self._mean_gaze_deg)
        information, correlation = match_patches(bands[level], *self._levels[level], projection, shifts, 5)
        return shifts, information, correlation

    def register(self, bands: Bands, pose: Pose, gaze_deg: Vector, level: int) -> Pose | None:
        shifts, information, correlation = self._match(bands, pose, gaze_deg, level)
        found = information[:, 0] > 0
        if found.sum() < 8 or np.nanmedian(correlation) < P["mincorr"]:
            return None
        seen = self._project(pose)[1][found]
        scale = self._centres_mm[found, 2:] / seen[:, 2:]
        residual = (
            shifts[found] - scale * (self._motion[found] @ (gaze_deg - self._mean_gaze_deg))
        ).T.ravel()
        f = self._pinhole.focal_px
        x, y, near = seen[:, 0] / seen[:, 2], seen[:, 1] / seen[:, 2], 1 / seen[:, 2]
        o = np.zeros_like(x)
        jacobian = f * np.vstack(
            [
                np.column_stack([near, o, -x * near, -x * y, 1 + x * x, -y]),
                np.column_stack([o, near, -y * near, -1 - y * y, x * y, x]),
            ]
        )
        xx, xy, yy = information[found].T / P["noise"]
        xx, yy = xx + 1e-3, yy + 1e-3
        det = xx * yy - xy * xy
        n = len(x)
        i = np.arange(n)
        own = (
            self._own[found]
            + (P["depth"] * self._px_mm) ** 2 * (pose.slip_mm @ pose.slip_mm)
            + (0.1 if level == 0 else 0)
        )
        shared = np.kron(np.eye(2), (P["field"] * self._px_mm) ** 2 * self._near[np.ix_(found, found)])
        prior = np.diag([0, 0, 0, *np.radians([P["tilt"], P["tilt"], P["roll"]]) ** -2])
        inflate = np.ones(n)
        for _ in range(3):
            noise = np.zeros((2 * n, 2 * n))
            noise[i, i], noise[i + n, i + n] = inflate * (yy / det + own), inflate * (xx / det + own)
            noise[i, i + n] = noise[i + n, i] = -inflate * xy / det
            solved = cho_solve(
                cho_factor(shared + noise, check_finite=False),
                np.column_stack([jacobian, residual]),
                check_finite=False,
            )
            step = np.linalg.solve(
                jacobian.T @ solved[:, :6] + prior,
                jacobian.T @ solved[:, 6] - prior @ np.r_[pose.slip_mm, pose.turn_rad],
            )
            alpha = solved[:, 6] - solved[:, :6] @ step
            chi = (alpha * (noise @ alpha)).reshape(2, n).sum(axis=0) * inflate
            inflate = 1 + chi / P["cauchy"] ** 2
        return Pose(pose.slip_mm + step[:3], pose.turn_rad + step[3:])
