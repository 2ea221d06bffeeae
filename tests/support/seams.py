"""Paintings with and without a frame round the kept region, made from a face that has none."""

import cv2
import numpy as np

from benchlab.outpainting.masks import paste
from benchlab.outpainting.seams import SEAM_LIMIT, seam_score

SEAMS = ("tone step", "line", "box", "flat")


def continued(pixels, region):
    """The skin carried smoothly outward, for an image whose whole face is not known."""
    known = (region.weight == 0).astype(np.float32)[..., None]
    face = pixels.astype(np.float32)
    for sigma_px in (120, 40, 12, 4):
        size = (pixels.shape[1] // 4, pixels.shape[0] // 4)
        blurred = [
            cv2.GaussianBlur(cv2.resize(part, size, interpolation=cv2.INTER_AREA), (0, 0), sigma_px / 4)
            for part in (pixels * known, known.repeat(3, axis=2))
        ]
        light, share = (cv2.resize(part, pixels.shape[1::-1]) for part in blurred)
        trust = 1e-9 if sigma_px == 120 else 0.02
        face = (light + trust * face) / (share + trust)
    return np.where(known > 0, pixels, face).astype(np.uint8)


def painting(face, region, seam, rng):
    """`face` with the grain, blur and slight tint of a good painting, and with the named `seam`, if any."""
    painted = face.astype(np.float32) if face.ndim == 3 else face[..., None].repeat(3, 2).astype(np.float32)
    grain = cv2.GaussianBlur(rng.normal(0, rng.uniform(2, 14), face.shape[:2]).astype(np.float32), (0, 0), 1)
    painted = cv2.GaussianBlur(painted, (0, 0), rng.uniform(0.3, 1.2)) + grain[..., None] + rng.uniform(-3, 3)
    kept = region.kept.astype(np.uint8)
    contrast = rng.uniform(15, 60) * (-1 if np.median(painted[region.kept]) > 110 else 1)
    if seam == "tone step":
        painted += contrast
    elif seam == "line":
        outside_px = cv2.distanceTransform(1 - kept, cv2.DIST_L2, 3)
        start_px = rng.uniform(0, 15)
        painted[(outside_px > start_px) & (outside_px < start_px + rng.uniform(2, 8))] += contrast
    elif seam == "box":
        left, top, width, height = cv2.boundingRect(kept)
        gap_px = int(rng.integers(0, 20))
        corners = (left - gap_px, top - gap_px), (left + width + gap_px, top + height + gap_px)
        painted[cv2.rectangle(0 * kept, *corners, 1, int(rng.integers(2, 8))) > 0] += contrast
    elif seam == "flat":
        painted[:] = np.median(painted[region.kept]) + 2 * contrast
    return painted.clip(0, 255).astype(np.uint8)


def flagged_shares(cases, seed):
    """For None and each of `SEAMS`, the share of (pixels, region, face) cases that the detector flags."""
    rng = np.random.default_rng(seed)

    def flagged(pixels, region, face, seam):
        return seam_score(paste(pixels, painting(face, region, seam, rng), region), region.kept) > SEAM_LIMIT

    return {seam: np.mean([flagged(*case, seam) for case in cases]) for seam in (None, *SEAMS)}
