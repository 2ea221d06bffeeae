"""Patches of the face or the eye as they looked during calibration, and where they lie in a later frame.

A geometric model lays K patches of m points over a frame, given its P parameters. No such model is exact,
so the calibration also teaches how each patch departs from it, as a regression on T terms such as gaze, and
how far each can be trusted.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from benchlab.tracking.frames import Image
from benchlab.tracking.geometry import Vector
from benchlab.tracking.patches import TAIL, add_motion, match, place, robust_step, take_step, whiten

_LEARNING_ROUNDS = _FITTING_ROUNDS = 3
_REWEIGHTINGS = 2
_OWN_SDS_PX = np.geomspace(0.01, 2, 14)
_FIRST_OWN_SD_PX, _LOST_SD_PX = 0.3, 0.5
_OVERFIT = 1.4  # how much smaller a regression's squared misses are than new frames' will be
_WANDER_FIXATIONS = 5.0


class Layout(NamedTuple):
    """Where the geometry puts the patches, for one value of its parameters."""

    points: Image  # (3, K, m)
    projection: Image  # (3, 4), from a point to homogeneous pixels; it gives each patch its shape
    centres_px: Vector  # (K, 2)
    slopes_px: Vector  # (P, K, 2), of the centres
    terms: Vector  # (T,), of which the first is 1
    term_slopes: Vector  # (T, P), or (T, 0) if no term depends on the parameters
    showing: NDArray[np.bool_]  # (K,)


class View(NamedTuple):
    """A frame, the mean and spread (P,) of the parameters that it may have, and the layout for any."""

    image: Image
    expected: Vector
    sds: Vector
    layout: Callable[[Vector], Layout]


class Habits(NamedTuple):
    """What is known beforehand of a kind of surface."""

    term_sds_px: Vector  # (T,): how far each term may move a patch
    term_sds: Vector  # (T,): how far each may move a parameter, in units of that parameter's noise
    wander: float  # the slow error of the calibration's references, in the same units
    overlap: float  # how many points share one sample of noise
    least_own_px: float  # what even the steadiest patch does on its own
    settled_px: float  # a step of a patch so small that another would gain nothing
    fitted_px: float  # the same for a round of fitting, as the RMS over patches
    blurs_px: tuple[float, ...] = ()  # changes of focus that a patch's place should not depend on


class Fit(NamedTuple):
    """The parameters that best explain a frame, and how each patch fared."""

    parameters: Vector
    covariance: Vector  # (P, P)
    layout: Layout  # with the patches' own motion
    misses_px: Vector  # (K, 2)
    trust: Vector  # (K,), zero for a lost patch
    in_view: int  # how many patches were tried
    correlation: float  # their mean


class Template:
    """Learns a surface from N calibration frames.

    Parameters
    ----------
    references
        (N, R): what the first R parameters should be in each frame, apart from slow errors.
    fixations
        (N,): the number of each frame's fixation, in the order of time.
    seeds
        The frames whose expected layouts are good enough to give a first texture.

    Attributes
    ----------
    motion_px
        (K, 2, T): how each patch moves with each term.
    correlation
        That of a typical calibration frame's fit.
    """

    def __init__(
        self,
        habits: Habits,
        views: Sequence[View],
        references: Vector,
        fixations: NDArray[np.int_],
        seeds: Sequence[View],
    ) -> None:
        self._habits = habits
        count = len(seeds[0].layout(seeds[0].expected).centres_px)
        self.motion_px = np.zeros((count, 2, len(habits.term_sds_px)))
        self._own_px2 = np.full(count, _FIRST_OWN_SD_PX**2)
        self._learn_texture(seeds, [view.expected for view in seeds])

        apart = np.subtract.outer(fixations, fixations)
        wander = habits.wander**2 * np.exp(-0.5 * (apart / _WANDER_FIXATIONS) ** 2)
        noise = wander + (np.eye(len(views)) + (apart == 0)) / 2
        parameters, referenced = np.array([view.expected for view in views]), np.s_[:, : references.shape[1]]
        for _ in range(_LEARNING_ROUNDS):
            fits = [self.fit(view, start) for view, start in zip(views, parameters, strict=True)]
            parameters = np.array([fit.parameters for fit in fits])
            # Whatever in the parameters goes with the terms is the patches' doing, so hand it to them.
            design = np.array([fit.layout.terms for fit in fits])
            weighted = np.linalg.solve(noise, design).T
            self._doubt = np.linalg.inv(weighted @ design + np.diag(habits.term_sds**-2.0))
            handed = np.zeros_like(parameters)
            handed[referenced] = design @ self._doubt @ weighted @ (parameters[referenced] - references)
            self._learn_motion(fits, handed, shares=(apart == 0).sum(axis=1) ** -0.5)
            parameters -= handed
            self._learn_texture(views, list(parameters))
        self.correlation = float(np.median([fit.correlation for fit in fits]))

    def fit(self, view: View, start: Vector | None = None) -> Fit:
        """Robust Gauss-Newton, from the view's expected parameters or from `start`."""
        habits, parameters = self._habits, view.expected if start is None else start
        for _ in range(_FITTING_ROUNDS):
            layout, pixels = self._lay(view, parameters)
            shifts_px, trust, in_view, correlation = match(
                view.image,
                pixels,
                layout.showing,
                self._texture,
                self._stiffness,
                habits.overlap,
                habits.settled_px,
            )
            rows = whiten(self._stiffness, trust, self._own_px2, layout.slopes_px, shifts_px)
            step, covariance = robust_step(rows, parameters, view.expected, view.sds)
            parameters, moved_px = take_step(parameters, step, layout.slopes_px, shifts_px)
            if moved_px < habits.fitted_px:
                break
        return Fit(parameters, covariance, layout, shifts_px, trust, in_view, correlation)

    def doubt(self, fit: Fit) -> float:
        """How many times wider a fit's covariance really is, as its terms lie beyond the calibration's."""
        return 1 + float(self._doubt.dot(fit.layout.terms).dot(fit.layout.terms))

    def _lay(self, view: View, parameters: Vector) -> tuple[Layout, Image]:
        """The view's layout with the patches' own motion added, and their pixels (2, K, m)."""
        layout = view.layout(parameters)
        add_motion(layout.centres_px, layout.slopes_px, self.motion_px, layout.terms, layout.term_slopes)
        return layout, place(layout.points, layout.projection, layout.centres_px)

    def _learn_texture(self, views: Sequence[View], parameters: Sequence[Vector]) -> None:
        """Average each patch over the frames, by how like the others it is: a lid or lash may cover it."""
        laid = [self._lay(*frame) for frame in zip(views, parameters, strict=True)]
        samples = np.array(
            [
                _sample(view.image, pixels, self._habits.blurs_px)
                for view, (_, pixels) in zip(views, laid, strict=True)
            ]
        )
        showing = np.array([layout.showing for layout, _ in laid])
        texture = np.median(samples[:, :1], axis=0)
        for _ in range(_REWEIGHTINGS):
            unlike = np.square(samples[:, 0] - texture[0]).sum(axis=-1) + 1e-6
            weights = (showing + 1e-6) / (unlike + np.quantile(unlike, 0.3, axis=0)) ** 2
            shares = (weights / weights.sum(axis=0)).astype(np.float32)
            texture = _normalised(np.einsum("nk,nckm->ckm", shares, samples))
        # What a gain or a blur could explain must not pass for a shift, so the slopes leave it out.
        for index in (0, *range(3, len(texture))):
            unit = texture[index] / (np.linalg.norm(texture[index], axis=-1, keepdims=True) + 1e-9)
            texture[1:] -= unit * (texture[1:] * unit).sum(axis=-1, keepdims=True)
        texture = self._texture = np.ascontiguousarray(texture[:3], np.float32)
        self._stiffness = np.ascontiguousarray(
            np.einsum("akm,bkm->kab", texture[1:], texture[1:]), np.float64
        )

    def _learn_motion(self, fits: Sequence[Fit], handed: Vector, shares: Vector) -> None:
        """Regress each patch's place on the terms, and find the likeliest spread of what is left."""
        design, trust = np.array([fit.layout.terms for fit in fits]), np.array([fit.trust for fit in fits])
        moved_px = [
            fit.misses_px + self.motion_px @ fit.layout.terms + np.tensordot(change, fit.layout.slopes_px, 1)
            for fit, change in zip(fits, handed, strict=True)
        ]
        # Along a patch's own two axes, its errors are independent.
        strengths, axes = np.linalg.eigh(self._stiffness)
        information, along_px = (
            trust[..., None] * np.maximum(strengths, 0),
            np.einsum("kia,nki->nka", axes, moved_px),
        )
        widening = 1 + _OWN_SDS_PX[:, None, None, None] ** 2 * information
        pairs, prior = design[:, :, None] * design[:, None], np.diag(self._habits.term_sds_px**-2.0)
        belief = np.ones_like(trust)
        for _ in range(_REWEIGHTINGS + 1):
            weights = (
                information / (1 + self._own_px2[:, None] * information) * (belief.T * shares).T[..., None]
            )
            pull = np.tensordot(weights * along_px, design, (0, 0))
            motion_px = np.linalg.solve(np.tensordot(weights, pairs, (0, 0)) + prior, pull[..., None])[..., 0]
            squares = _OVERFIT * np.square(along_px - np.tensordot(design, motion_px, (1, 2))) * information
            surprise = (squares / widening).sum(axis=-1) / TAIL
            best = (
                (np.log(widening.prod(axis=-1)) + (TAIL + 2) * np.log1p(surprise)).sum(axis=1).argmin(axis=0)
            )
            belief = 1 / (1 + surprise[best, :, np.arange(len(best))].T)
            self._own_px2 = _OWN_SDS_PX[best] ** 2 + self._habits.least_own_px**2
        self._own_px2 += _LOST_SD_PX**2 * (trust == 0).mean(axis=0) ** 4
        self.motion_px = axes @ motion_px


def _sample(image: Image, pixels: Image, blurs_px: Sequence[float]) -> Image:
    """(3 + blurs, K, m): the image, its slopes along columns and rows, and blurs of it, at these pixels."""
    slopes = (cv2.Sobel(image, -1, dx, 1 - dx, ksize=1, scale=0.5) for dx in (1, 0))
    blurred = (cv2.GaussianBlur(image, (0, 0), blur_px) for blur_px in blurs_px)
    samples = [
        cv2.remap(layer, pixels[0], pixels[1], cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
        for layer in (image, *slopes, *blurred)
    ]
    return _normalised(np.array(samples, np.float32))


def _normalised(texture: Image) -> Image:
    centred = texture - texture.mean(axis=-1, keepdims=True)
    return centred / (np.linalg.norm(centred[0], axis=-1, keepdims=True) + 1e-9)
