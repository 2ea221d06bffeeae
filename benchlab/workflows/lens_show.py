"""What `benchlab lens show` tells of some lenses: their figures, separability and tolerances."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from benchlab.errors import InputError
from benchlab.evaluation import lens_figures
from benchlab.evaluation.separability import MEASURES, Separability, interval, separability
from benchlab.evaluation.style import save_figure
from benchlab.evaluation.tables import to_csv
from benchlab.files import write_text
from benchlab.optics import Imager
from benchlab.optics.propagation import Flaws
from benchlab.progress import Progress, silent
from benchlab.study import SHIPPED_LENSES, LensProfile, Study, read_lens, shipped_lens
from benchlab.tracking.network import Network

_SLIPPED_DEPTHS_MM = (24.0, 30.0, 36.0)


def find_lenses(names: Sequence[str]) -> list[LensProfile]:
    """The lenses that a user names: shipped ones, profiles' files, or all those of a study."""
    lenses: list[LensProfile] = []
    for name in names:
        path = Path(name)
        if path.name == "study.yaml" or (path / "study.yaml").is_file():
            lenses += Study.open(path).lenses.values()
        elif path.suffix.lower() in (".yaml", ".yml"):
            lenses.append(read_lens(path))
        elif name in SHIPPED_LENSES:
            lenses.append(shipped_lens(name))
        else:
            raise InputError(
                f"{name!r} is no study, no profile's .yaml file, and none of {', '.join(SHIPPED_LENSES)}."
            )
    return lenses


def describe(lens: LensProfile) -> str:
    """A lens's geometry, and whether its model was made for it."""
    optics, (rows, columns) = lens.optics, lens.shape_px
    try:
        model = f"{Network(lens).path.name} fits."
    except InputError as error:
        model = str(error)
    return (
        f"{lens.name} ({lens.origin}; optics {lens.fingerprint}): {optics.aperture_mm:g} mm wide, "
        f"{optics.sensor_distance_mm:g} mm from {columns}x{rows} pixels of {lens.pitch_um:g} um, at "
        f"{optics.wavelength_nm:g} nm.\n  Model: {model}"
    )


def show_lenses(
    lenses: Sequence[LensProfile],
    folder: Path,
    eyes: int = lens_figures.EYES,
    seed: int = 0,
    flaws: Flaws | None = None,
    progress: Progress = silent,
) -> pd.DataFrame:
    """Write the lenses' figures and separability.csv into `folder`, and return that table.

    Ratios are to the first lens. With `flaws`, each design is also scored with the aperture sampled twice as
    finely, which doubles the field on the sensor, and with each flaw; those ratios are to the lens itself.
    """
    if folder.is_file():
        raise InputError(f"{folder} is a file. Name a folder for the figures.")
    cases = [_cases(lens, flaws) for lens in lenses]
    scored = iter(separability([imager for own in cases for imager in own.values()], eyes, seed, progress))
    rows, nominal = [], list[Separability]()
    for lens, own in zip(lenses, cases, strict=True):
        scores = [next(scored) for _ in own]
        nominal.append(scores[0])
        for (case, imager), score in zip(own.items(), scores, strict=True):
            over, against = (nominal[0], lenses[0]) if score is scores[0] else (scores[0], lens)
            row = {"lens": lens.name, "case": case, "light_kept": imager.light_kept(_SLIPPED_DEPTHS_MM)}
            rows.append({**row, "ratios_to": against.name, **_intervals(score, over), "simulated": True})
    figures = {
        "psfs": lens_figures.psfs(lenses),
        "separability": lens_figures.separability(lenses, nominal),
        "ambiguity": lens_figures.ambiguity(lenses, seed),
    }
    for name, figure in figures.items():
        save_figure(figure, folder / name)
    table = pd.DataFrame(rows)
    write_text(folder / "separability.csv", to_csv(table))
    return table


def overview(table: pd.DataFrame) -> str:
    """The table of `show_lenses` as plain text."""

    def with_interval(column: str, digits: int) -> list[str]:
        rows = table[[column, f"{column}_low", f"{column}_high"]].to_numpy()
        return [f"{value:.{digits}f} [{low:.{digits}f}, {high:.{digits}f}]" for value, low, high in rows]

    columns = {
        "light kept": [f"{share:.0%}" for share in table["light_kept"]],
        "Cramer-Rao": with_interval("cramer_rao", 1),
        "ratio": with_interval("cramer_rao_ratio", 2),
        "lateral distance": with_interval("lateral_distance", 0),
        "axial distance": with_interval("axial_distance", 0),
    }
    return table[["lens", "case"]].assign(**columns).to_string(index=False)


def _cases(lens: LensProfile, flaws: Flaws | None) -> dict[str, Imager]:
    cases = {"nominal": Imager(lens)}
    if flaws and not lens.measured:
        cases |= {
            "finer, larger grid": Imager(lens, refinement=2),
            f"diameters off {flaws.diameter_error_nm:g} nm": Imager(
                lens, flaws.diameter_error_nm, flaws.seed
            ),
            f"wavelength {flaws.wavelength_shift_nm:+g} nm": Imager(
                lens, wavelength_shift_nm=flaws.wavelength_shift_nm
            ),
            f"spacing {flaws.spacing_error_um:+g} um": Imager(lens, spacing_error_um=flaws.spacing_error_um),
        }
    return cases


def _intervals(score: Separability, over: Separability) -> dict[str, float]:
    return {
        f"{measure}{kind}{end}": value
        for measure in MEASURES
        for kind, divisor in (("", None), ("_ratio", over))
        for end, value in zip(("", "_low", "_high"), interval(measure, score, divisor), strict=True)
    }
