"""What repainting adds round the pipeline call, and the whole beside a bare call for each image.

The model is a tiny Stable Diffusion with random weights, so the second ratio is only a guide to a real one.
"""

import tempfile
import time
from itertools import count
from pathlib import Path

from PIL import Image

from benchlab.datasets.eye_pairs import list_pairs
from benchlab.datasets.eye_regions import render_eye_regions
from benchlab.datasets.rendered import SetRecipe
from benchlab.outpainting.masks import find_region
from benchlab.outpainting.painter import painter_for
from benchlab.outpainting.repaint import repaint
from benchlab.outpainting.settings import Model, Settings
from benchmarks.harness import Ratio, side_by_side
from tests.support.tiny_models import save_stable_diffusion

IMAGES, STEPS, THESIS_S = 4, 10, 7.0


def measure() -> list[Ratio]:
    with tempfile.TemporaryDirectory() as temporary:
        return measure_in(Path(temporary))


def measure_in(folder):
    render_eye_regions(folder / "in", IMAGES, SetRecipe(kind="eye-region"))
    model = Model(name=str(save_stable_diffusion(folder / "model", side_px=512)))
    pipeline, runs, inside_s = painter_for(model).pipeline, count(), []

    class Timed(type(pipeline)):
        def __call__(self, *arguments, **options):
            start_s = time.perf_counter()
            result = super().__call__(*arguments, **options)
            inside_s.append(time.perf_counter() - start_s)
            return result

    pipeline.__class__ = Timed
    inputs = [
        (Image.fromarray(pixels).convert("RGB"), Image.fromarray(~find_region(pixels, labels).kept))
        for pixels, labels in (pair.read() for pair in list_pairs(folder / "in"))
    ]

    def bare():
        for image, mask in inputs:
            pipeline("a face", image, mask, height=image.height, width=image.width, num_inference_steps=STEPS)

    def ours(side_px):
        settings = Settings(model=model, steps=STEPS, side_px=side_px, keep_all=True)
        repaint(folder / "in", folder / f"out-{next(runs)}", settings)

    rows = []
    for side_px in (512, 256):
        ours_s, bare_s = side_by_side(lambda side_px=side_px: ours(side_px), bare, rounds=1)
        job = f"repainting a 512 px image at --size {side_px}"
        rows.append(Ratio(job, "the bare pipeline", ours_s / IMAGES, bare_s / IMAGES))
    inside_s.clear()
    start_s = time.perf_counter()
    ours(512)
    round_s = (time.perf_counter() - start_s - sum(inside_s)) / IMAGES
    return [Ratio("all round the pipeline call, 512 px", "2% of 7 s", round_s, 0.02 * THESIS_S), *rows]
