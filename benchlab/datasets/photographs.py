"""Turning a clean render into what some real eye camera might have saved."""

import math
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from benchlab.measures import Ellipse, ellipse_from_moments, ellipse_outline
from benchlab.rendering import Part

Image = NDArray[np.float32]

CLOSED_SHARE = 0.02
"""An eye that shows less of its pupil is closed."""


class Photograph(NamedTuple):
    pixels: Image
    pupil: Ellipse
    visible_share: float


def photograph(
    radiance: Image, part: NDArray[np.uint8], pupil: Ellipse, visible_share: float, rng: np.random.Generator
) -> Photograph:
    """Frame a render at random, and add reflections, uneven light, blur, noise and compression."""
    shape, matrix = _framing(radiance.shape[0], rng)
    size = (shape[1], shape[0])
    image = cv2.warpAffine(radiance, matrix, size, flags=cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    part = np.asarray(cv2.warpAffine(part, matrix, size, flags=cv2.INTER_NEAREST), np.uint8)
    pupil = _transformed(pupil, matrix)
    outline = ellipse_outline(pupil, 24)
    in_frame = ((outline >= 0) & (outline < size)).all(axis=-1).mean()

    lit = _lit_unevenly(np.asarray(image, np.float32), rng)
    lit /= max(float(lit.mean()), 1e-4)
    _reflect(lit, part, pupil, rng)
    if rng.random() < 0.2:
        _obstruct(lit, pupil, rng)
    if rng.random() < (0.6 if visible_share < CLOSED_SHARE else 0.15):
        _soil(lit, part, pupil, rng)
    pixels = _recorded(_blurred(lit, pupil, rng), rng)
    if rng.random() < 0.06:  # a crop that ran past the sensor's edge, filled in
        top_px = int(max(min(rng.uniform(0, 0.3) * shape[0], pupil.cy - 0.25 * pupil.major), 0))
        pixels[:top_px] = rng.choice([0, 0, 128, 255])
        pixels[:, : int(max(rng.uniform(-1, 1) * (pupil.cx - pupil.major), 0))] = 0
    return Photograph(pixels, pupil, visible_share * float(in_frame))


def _framing(side_px: int, rng: np.random.Generator) -> tuple[tuple[int, int], NDArray[np.float64]]:
    width = int(rng.integers(110, side_px + 1))
    height = round(width * (1.0 if rng.random() < 0.35 else rng.uniform(0.55, 0.85)))
    angle_deg = rng.uniform(-180, 180) if rng.random() < 0.15 else rng.normal(0, 12)
    matrix = np.asarray(cv2.getRotationMatrix2D((0, 0), angle_deg, width / side_px * rng.uniform(1, 1.35)))
    stretch, shear = rng.normal(0, 0.05, 2)  # pixels need not be square, nor pupils round
    matrix = np.array([[1 + stretch, shear], [shear, 1 - stretch]]) @ matrix
    centre = np.array([width, height]) * (0.5 + rng.uniform(-0.1, 0.1, 2))
    matrix[:, 2] = centre - matrix[:, :2] @ np.full(2, side_px / 2)
    return (height, width), matrix.astype(np.float64)


def _transformed(ellipse: Ellipse, matrix: NDArray[np.float64]) -> Ellipse:
    cos, sin = math.cos(math.radians(ellipse.angle_deg)), math.sin(math.radians(ellipse.angle_deg))
    axes = matrix[:, :2] @ (np.array([[cos, -sin], [sin, cos]]) * [ellipse.major / 4, ellipse.minor / 4])
    (sxx, sxy), (_, syy) = axes @ axes.T
    cx, cy = matrix @ [ellipse.cx, ellipse.cy, 1]
    return Ellipse(*map(float, ellipse_from_moments(cx, cy, sxx, sxy, syy)))


def _lit_unevenly(image: Image, rng: np.random.Generator) -> Image:
    shading = rng.uniform(0, 0.45) * _smooth_noise(image, int(rng.integers(2, 6)), rng)
    if rng.random() < 0.3:  # the shadow of a frame, a nose or the camera itself
        edge = _smooth_noise(image, 3, rng) - rng.uniform(0, 1)
        shading -= rng.uniform(0.3, 1.5) * np.clip(edge * rng.uniform(1, 10), 0, 1)
    if rng.random() < 0.3:
        height, width = image.shape
        x, y = (np.linspace(-1, 1, n, dtype=np.float32) + float(rng.normal(0, 0.2)) for n in (width, height))
        shading -= rng.uniform(0.2, 1.5) * (x[None] ** 2 + y[:, None] ** 2)
    return image * np.exp(shading)


def _reflect(image: Image, part: NDArray[np.uint8], pupil: Ellipse, rng: np.random.Generator) -> None:
    """Add glints, windows mirrored in the cornea, wet spots, and haze on spectacles. The mean is 1."""
    size_px = min(pupil.major, 0.3 * image.shape[1])
    on_eye = (part >= Part.CORNER.value).astype(np.float32)
    if rng.random() < 0.4:
        mirrored = np.zeros_like(image)
        for _ in range(rng.integers(1, 4)):
            corners = rng.normal(pupil[:2], 0.5 * size_px) + rng.normal(
                0, 0.3 * size_px, (rng.integers(3, 7), 2)
            )
            cv2.fillPoly(mirrored, [corners.astype(np.int32)], (math.exp(rng.uniform(-2.8, 0.5)),))
        mirrored *= np.clip(1 + rng.uniform(0, 0.8) * _smooth_noise(image, 40, rng), 0, 2)
        image += cv2.GaussianBlur(mirrored, (0, 0), rng.uniform(0.5, 2)) * on_eye
    if rng.random() < 0.7:
        glints = np.zeros_like(image)
        radius_px = max(size_px * rng.uniform(0.03, 0.17), 0.7)
        for _ in range(rng.choice([1, 1, 1, 2, 2, 4, 8])):
            _spot(glints, rng.normal(pupil[:2], 0.45 * size_px), radius_px * rng.uniform(0.7, 1.2), rng)
        glints *= on_eye
        for _ in range(rng.integers(0, 4)):
            _spot(glints, rng.uniform(0, image.shape[::-1]), radius_px * rng.uniform(0.3, 1.0), rng)
        glints *= math.exp(rng.uniform(0, 3))
        image += cv2.GaussianBlur(glints, (0, 0), 0.6)
        image += rng.uniform(0, 0.15) * cv2.GaussianBlur(glints, (0, 0), min(1.2 * radius_px, 5))
    if rng.random() < 0.25:
        haze = _smooth_noise(image, int(rng.integers(3, 16)), rng) * rng.uniform(0.5, 3) + rng.uniform(-2, 1)
        image += np.clip(haze, 0, 1) * math.exp(rng.uniform(-2.3, 0.2))


def _spot(image: Image, centre: NDArray[Any], radius_px: float, rng: np.random.Generator) -> None:
    stretch = rng.uniform(1, 1.7)
    box = (
        tuple(centre.tolist()),
        (2 * radius_px * stretch, 2 * radius_px / stretch**0.5),
        rng.uniform(0, 180),
    )
    cv2.ellipse(image, box, (1.0,), -1)


def _obstruct(image: Image, pupil: Ellipse, rng: np.random.Generator) -> None:
    """Draw dark things that are no pupil: stray hairs, a spectacle frame, moles and dust."""
    size = np.array(image.shape[::-1])
    shade = np.ones_like(image)
    for _ in range(rng.integers(1, 5)):
        start, end = (rng.uniform(-0.3, 1.3, (2, 2)) * size).astype(int).tolist()
        cv2.line(shade, start, end, (rng.uniform(0, 0.7),), int(rng.integers(1, 3)))
    for _ in range(rng.integers(0, 3)):
        centre, radius_px = rng.uniform(0, size), rng.uniform(2, 0.2 * size[0]) * rng.random()
        if math.dist(centre, pupil[:2]) > radius_px + 1.5 * pupil.major:
            cv2.circle(shade, centre.astype(int).tolist(), int(radius_px), (rng.uniform(0, 0.6),), -1)
    border_px = int(rng.integers(0, size[1] // 8))
    np.rot90(shade, int(rng.integers(4)))[:border_px] = rng.uniform(0, 1.5)
    image *= cv2.GaussianBlur(shade, (0, 0), rng.uniform(0.5, 2.5))


def _soil(image: Image, part: NDArray[np.uint8], pupil: Ellipse, rng: np.random.Generator) -> None:
    """Put round dark marks on the lids. Otherwise any such spot near a closed eye passes for its pupil."""
    marks = np.zeros_like(image)
    for spread in (0.6, 1.0, 3.0)[: rng.integers(1, 4)]:
        centre = rng.normal(pupil[:2], spread * pupil.major)
        _spot(marks, centre, pupil.major * rng.uniform(0.12, 0.5), rng)
    marks *= part < Part.CORNER.value
    image *= 1 - rng.uniform(0.15, 0.7) * cv2.GaussianBlur(marks, (0, 0), rng.uniform(0.6, 2.5))


def _blurred(image: Image, pupil: Ellipse, rng: np.random.Generator) -> Image:
    sigma_px = 0.3 + rng.random() ** 1.5 * min(0.08 * pupil.minor + 0.4, 3.5)
    blurred = cv2.GaussianBlur(image, (0, 0), sigma_px)
    if rng.random() < 0.1:  # a saccade or a blink
        length = 2 * int(rng.integers(1, 2 + int(pupil.minor / 10))) + 1
        blurred = cv2.blur(blurred, (length, 1) if rng.random() < 0.6 else (1, length))
    return np.asarray(blurred, np.float32)


def _recorded(image: Image, rng: np.random.Generator) -> Image:
    """Expose, add noise and a black level, apply a tone curve, and save in 8 bits."""
    exposure = rng.uniform(0.05, 0.25) if rng.random() < 0.3 else rng.uniform(0.25, 0.7)
    image = np.maximum(image * exposure, 0)
    noise = np.empty_like(image)
    cv2.setRNGSeed(int(rng.integers(2**31)))
    cv2.randn(noise, np.zeros(1), np.ones(1))
    if rng.random() < 0.5:
        noise = 2 * cv2.GaussianBlur(noise, (3, 3), rng.uniform(0.5, 1.2))
    noise_share = exposure * math.exp(rng.uniform(-5.5, -2.9))
    image = np.clip(image + rng.uniform(0, 0.3) * exposure, 0, 1) ** math.exp(rng.uniform(-0.7, 0.35))
    pixels = cv2.convertScaleAbs(np.maximum(image + noise * noise_share, 0), alpha=255)
    if rng.random() < 0.15:
        pixels = cv2.addWeighted(pixels, 2.0, cv2.GaussianBlur(pixels, (0, 0), 1.2), -1.0, 0)
    if rng.random() < 0.3:
        _, saved = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(40, 95))])
        pixels = np.asarray(cv2.imdecode(saved, cv2.IMREAD_GRAYSCALE))
    return pixels.astype(np.float32)


def _smooth_noise(like: Image, cells: int, rng: np.random.Generator) -> Image:
    coarse = rng.standard_normal((cells, cells), np.float32)
    return np.asarray(cv2.resize(coarse, like.shape[::-1], interpolation=cv2.INTER_CUBIC), np.float32)
