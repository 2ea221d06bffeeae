"""The seam detector's error rates on constructed paintings.

    python -m benchmarks.experiments.seam_detector FOLDER

FOLDER is a set from `benchlab render --kind eye-region`, or holds UnityEyes pairs.
"""

import sys
from pathlib import Path

from benchlab.datasets.eye_pairs import list_pairs
from benchlab.datasets.eye_regions import FULL_FACE_FOLDER
from benchlab.outpainting.masks import find_region
from tests.support.seams import continued, flagged_shares

MOST_IMAGES = 200

if __name__ == "__main__":
    folder, cases = Path(sys.argv[1]), []
    faces = list_pairs(folder / FULL_FACE_FOLDER) if (folder / FULL_FACE_FOLDER).is_dir() else None
    for index, pair in enumerate(list_pairs(folder)[:MOST_IMAGES]):
        pixels, labels = pair.read()
        region = find_region(pixels, labels)
        cases.append((pixels, region, faces[index].read()[0] if faces else continued(pixels, region)))
    for seam, share in flagged_shares(cases, seed=2).items():
        print(f"{seam or 'no seam'}: {share:.1%} of {len(cases)} flagged")
