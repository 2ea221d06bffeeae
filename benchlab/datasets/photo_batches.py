"""Training batches for the model behind `benchlab pupil`. Workers make them, and need no torch for it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchlab.datasets.photographs import photograph
from benchlab.datasets.rendered import RenderedSet
from benchlab.measures import Ellipse
from benchlab.tracking.photos import CLOSE_UP_PUPILS, Window

Arrays = dict[str, NDArray[Any]]


def photo_batch(rendered: RenderedSet, count: int, seed: int) -> Arrays:
    """`image`, `pupil` and `visible_share`. As in the finder, each photograph is seen whole and close up."""
    rng = np.random.default_rng(seed)
    frames = rendered.batch(rng.integers(len(rendered), size=count // 2))
    images, pupils, shares = [], [], []
    for radiance, part, pupil, share in zip(
        frames["radiance"], frames["part"], frames["pupil"], frames["visible_share"], strict=True
    ):
        photo = photograph(radiance, part, Ellipse(*pupil.tolist()), float(share), rng)
        whole = Window.whole(photo.pixels)
        side_px = min(CLOSE_UP_PUPILS * photo.pupil.major * rng.uniform(0.7, 1.4), 1.2 * whole.side_px)
        miss_px = rng.normal(0, 0.05 * side_px, 2)
        for window in (whole, Window(photo.pupil.cx + miss_px[0], photo.pupil.cy + miss_px[1], side_px)):
            images.append(window.cut(photo.pixels))
            pupils.append(window.from_image(photo.pupil))
            shares.append(photo.visible_share)
    return {
        "image": np.array(images, np.float16),
        "pupil": np.array(pupils),
        "visible_share": np.array(shares),
    }
