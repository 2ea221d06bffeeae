"""What a repainted folder holds besides its images: a manifest and a contact sheet."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd
from PIL import Image, ImageDraw, ImageOps

from benchlab.evaluation.tables import to_csv
from benchlab.files import replacing, write_text
from benchlab.outpainting.repaint import Outcome

_COLUMNS, _ROWS, _TILE_PX, _CAPTION_PX = 8, 6, (200, 150), 16


def write_overview(out: Path, outcomes: Sequence[Outcome]) -> None:
    """Write `manifest.csv`, and `contact-sheet.jpg` with an even sample from the least seam to the most."""
    rows = pd.DataFrame([outcome.model_dump() for outcome in outcomes], columns=list(Outcome.model_fields))
    write_text(out / "manifest.csv", to_csv(rows.astype({"tries": "Int64", "seed": "Int64"})))
    ranked = sorted((one for one in outcomes if one.status != "skipped"), key=lambda one: one.seam_score or 0)
    count = min(len(ranked), _COLUMNS * _ROWS)
    if not count:
        return
    width, height = _TILE_PX[0], _TILE_PX[1] + _CAPTION_PX
    sheet = Image.new("RGB", (min(count, _COLUMNS) * width, -(-count // _COLUMNS) * height))
    for place in range(count):
        outcome = ranked[place * (len(ranked) - 1) // max(count - 1, 1)]
        left, top = place % _COLUMNS * width, place // _COLUMNS * height
        with Image.open(outcome.path(out)) as image:
            sheet.paste(ImageOps.contain(image, _TILE_PX), (left, top + _CAPTION_PX))
        caption = f"{outcome.name}  {outcome.status}  seam {outcome.seam_score:.1f}"
        ImageDraw.Draw(sheet).text(
            (left + 3, top + 2), caption, "white" if outcome.status == "painted" else "orange"
        )
    with replacing(out / "contact-sheet.jpg") as temporary:
        sheet.save(temporary, "JPEG", quality=90)
