"""Writing a study's `reports/` folder, and leaving it alone when nothing has changed."""

import json
from concurrent.futures import Executor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from benchlab.evaluation.cache import SHARED_FOLDER, code_key, key_of, read_cached, write_cached
from benchlab.evaluation.outcomes import DATA_LOSS, GAZE, IOU, SLIP
from benchlab.evaluation.results import Results, load_results, shareable
from benchlab.evaluation.tables import to_csv
from benchlab.files import replacing, write_text
from benchlab.progress import Progress, silent
from benchlab.study import Study
from benchlab.study.lens import file_sha256

_FIGURES = (
    "target_map",
    "per_subject",
    "montage",
    "slip",
    "sweeps",
    "cost",
    "ambiguity",
    "psfs",
    "separability",
)
_CODE = ("evaluation", "virtual", "rendering", "optics", "datasets")  # beyond what the results' key covers
_STAMP_FORMAT = "1"


@dataclass(frozen=True)
class Report:
    """What `build_report` wrote.

    Attributes
    ----------
    summary, per_subject
        The content of summary.json and per_subject.csv.
    figures
        Each figure's PNG file, by name. Its PDF and SVG lie beside it.
    warnings
        A sentence for each session that could not be scored, and each figure that could not be drawn.
    """

    html_path: Path
    summary: dict[str, Any]
    per_subject: pd.DataFrame
    figures: dict[str, Path]
    warnings: list[str]

    def overview(self) -> str:
        """The main means as a plain-text table, and where the report is."""
        measures = (IOU, SLIP, GAZE["lateral"], GAZE["axial"], GAZE["all"], DATA_LOSS)
        means = self.per_subject.groupby(["method", "lens"], sort=False)[[m.column for m in measures]].mean()
        shown = pd.DataFrame({m.column: means[m.column].map(m.format) for m in measures})
        headings = ["IoU", "slip mm", "lateral deg", "axial deg", "all deg", "loss %"]
        table = shown.sort_index(level="method", sort_remaining=False).to_string(
            header=headings, index_names=False
        )
        origin = "Simulated results" if self.summary["simulated"] else "Results"
        lines = [f"{origin}, n = {self.summary['subjects']}:", table.replace("–", "-")] * (len(means) > 0)
        lines += [f"Flags to review: {len(self.summary['flags'])}"] * bool(self.summary["flags"])
        return "\n".join([*lines, f"Report: {self.html_path}"])


def build_report(
    study: Study, executor: Executor | None = None, progress: Progress = silent, *, simulations: bool = True
) -> Report:
    """Evaluate every session that is not cached, and write the study's `reports/` folder.

    Parameters
    ----------
    executor
        Where sessions are evaluated and figures drawn. By default, here.
    simulations
        False leaves out the figures that need the renderer and the lens model, as study.yaml also can.
    """
    results = load_results(study, executor, progress)
    simulations = simulations and study.analysis.simulations
    key = key_of(results.key, simulations, code_key(*_CODE))
    folder, stamp_path = study.reports_dir, study.cache_dir / SHARED_FOLDER / "stamp"
    stamp = read_cached(stamp_path, _STAMP_FORMAT) or {"key": None, "files": {}, "figures": {}}
    intact = {name for name, digest in stamp["files"].items() if _digest(folder / name) == digest}
    if stamp["key"] != key or len(intact) < len(stamp["files"]) or stamp["omissions"]:
        stamp = _write_report(results, simulations, key, stamp["figures"], intact, executor, progress)
        write_cached(stamp_path, _STAMP_FORMAT, stamp)
    return Report(
        html_path=folder / "report.html",
        summary=results.summary,
        per_subject=results.per_subject,
        figures={name: folder / "figures" / f"{name}.png" for name in _FIGURES if name in stamp["figures"]},
        warnings=[f"{name} was not scored. {why}" for name, why in results.problems.to_numpy()]
        + stamp["omissions"],
    )


def _write_report(
    results: Results,
    simulations: bool,
    key: str,
    drawn: dict[str, str],
    intact: set[str],
    executor: Executor | None,
    progress: Progress,
) -> dict[str, Any]:
    """Write every file but the figures that are `drawn` with the same key and `intact`. Returns the stamp."""
    # Imported here, so that an unchanged report loads neither Matplotlib nor SciPy.
    from benchlab.evaluation.page import write_page
    from benchlab.evaluation.plates import draw_plates, plan_plates
    from benchlab.evaluation.report_tables import TABLE_NAMES, report_tables
    from benchlab.evaluation.statistics import compare_lenses
    from benchlab.evaluation.style import FORMATS

    folder = results.study.reports_dir
    plates = plan_plates(results, simulations, key)
    figure_files = {name: {f"figures/{name}.{suffix}" for suffix in FORMATS} for name in _FIGURES}
    kept = {
        name
        for name, plate in plates.items()
        if drawn.get(name) == plate.key and figure_files[name] <= intact
    }
    # What is out of date goes first: a failure below must not leave an image that may no longer be shared.
    outdated = [file for name in set(_FIGURES) - kept for file in figure_files[name]]
    outdated += [f"tables/{name}.{suffix}" for name in TABLE_NAMES for suffix in ("csv", "tex")]
    for file in ("report.html", *outdated):
        (folder / file).unlink(missing_ok=True)

    omissions = []
    due = {name: plate for name, plate in plates.items() if name not in kept}
    for name, files in draw_plates(results, due, executor, progress):
        if isinstance(files, str):
            omissions.append(f"The figure '{name}' could not be drawn. {shareable(results.study, files)}")
            del plates[name]
            continue
        for suffix, data in files.items():
            with replacing(folder / "figures" / f"{name}.{suffix}") as temporary:
                temporary.write_bytes(data)

    comparisons = compare_lenses(results.per_subject, results.study.analysis.primary)
    tables = report_tables(results, comparisons)
    texts = {
        "summary.json": json.dumps(results.summary, indent=2, allow_nan=False) + "\n",
        "per_subject.csv": to_csv(results.per_subject),
        "tables/sessions.csv": to_csv(results.scores.merge(results.sessions)),
        **{f"tables/{name}.csv": to_csv(table.data) for name, table in tables.items()},
        **{f"tables/{name}.tex": table.to_latex() for name, table in tables.items()},
    }
    for file, text in texts.items():
        write_text(folder / file, text)
    _write_frames(folder / "frames.csv", results)
    captions = {name: plate.caption for name, plate in plates.items()}
    write_page(folder / "report.html", results, comparisons, tables, captions, sorted(omissions))
    written = ["report.html", "frames.csv", *texts, *(file for name in plates for file in figure_files[name])]
    return {
        "key": key,
        "files": {file: _digest(folder / file) for file in written},
        "figures": {name: plate.key for name, plate in plates.items()},
        "omissions": sorted(omissions),
    }


def _write_frames(path: Path, results: Results) -> None:
    """Join the sessions' cached rows, one session at a time, and mark those that are pooled."""
    with replacing(path) as temporary, temporary.open("w", encoding="utf-8", newline="") as file:
        for place, (name, pooled) in enumerate(results.sessions[["session", "pooled"]].to_numpy()):
            header, *rows = results.jobs[name].read("frames").split("\n")[:-1]
            file.writelines([f"{header},pooled\n"] * (place == 0) + [f"{row},{pooled}\n" for row in rows])


def _digest(path: Path) -> str | None:
    return file_sha256(path) if path.is_file() else None
