"""Writing a study's `reports/` folder, and leaving it alone when nothing has changed."""

import json
from concurrent.futures import Executor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from benchlab.evaluation.cache import FIGURE_CODE, SHARED_FOLDER, code_key, key_of, read_cached, write_cached
from benchlab.evaluation.outcomes import DATA_LOSS, GAZE, IOU, SLIP
from benchlab.evaluation.results import Results, load_results, require_sessions, shareable
from benchlab.evaluation.tables import to_csv
from benchlab.files import replacing, write_text
from benchlab.progress import Progress, silent
from benchlab.study import Study
from benchlab.study.folder import reporting
from benchlab.study.lens import file_sha256

_FIGURES = (
    *("overview", "target_map", "per_subject", "montage", "slip", "sweeps", "cost", "head_movement"),
    *("ambiguity", "psfs", "separability"),
)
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
        lines = []
        if len(self.per_subject):
            origin = "Simulated results" if self.summary["simulated"] else "Results"
            lines += [f"{origin}, n = {self.summary['subjects']}:", _means_text(self.per_subject)]
        if unmeasured := [name for name, lens in self.summary["lenses"].items() if lens["never_measured"]]:
            lines.append(f"Scored by their design, and never measured: {', '.join(unmeasured)}")
        if self.summary["flags"]:
            lines.append(f"Flags to review: {len(self.summary['flags'])}")
        return "\n".join([*lines, f"Report: {self.html_path}"])


def _means_text(per_subject: pd.DataFrame) -> str:
    headings = {
        "IoU": IOU,
        "slip mm": SLIP,
        **{f"{group} deg": GAZE[group] for group in ("lateral", "axial", "all")},
        "loss %": DATA_LOSS,
    }
    groups = per_subject.sort_values("method", kind="stable").groupby(["method", "lens"], sort=False)
    shown = pd.DataFrame({title: groups[m.column].mean().map(m.format) for title, m in headings.items()})
    return shown.to_string(index_names=False).replace("–", "-")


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
    require_sessions(study)  # before the lock, so that a refusal writes nothing
    with reporting(study.folder):
        return _update(study, executor, progress, simulations and study.analysis.simulations)


def _update(study: Study, executor: Executor | None, progress: Progress, simulations: bool) -> Report:
    results = load_results(study, executor, progress)
    key = key_of(results.key, simulations, code_key(*FIGURE_CODE))
    folder, stamp_path = study.reports_dir, study.cache_dir / SHARED_FOLDER / "stamp"
    stamp = read_cached(stamp_path, _STAMP_FORMAT) or {"key": None, "files": {}, "figures": {}}
    intact = {name for name, digest in stamp["files"].items() if _digest(folder / name) == digest}
    if stamp["key"] != key or len(intact) < len(stamp["files"]) or stamp["omissions"]:
        stamp = _write_report(results, simulations, key, stamp["figures"], intact, executor, progress)
        write_cached(stamp_path, _STAMP_FORMAT, stamp)
    return Report(
        html_path=folder / "report.html",
        summary=json.loads((folder / "summary.json").read_bytes()),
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
    from benchlab.evaluation.sweeps import sweep_table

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
    for file in ("report.html", "tables/sweeps.csv", *outdated):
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
    compared = comparisons.astype(object).where(comparisons.notna(), None).to_dict("records")
    texts = {
        "summary.json": json.dumps(results.summary | {"comparisons": compared}, indent=2, allow_nan=False)
        + "\n",
        "per_subject.csv": to_csv(results.per_subject),
        "tables/sessions.csv": to_csv(results.scores.merge(results.sessions)),
        **{f"tables/{name}.csv": to_csv(table.data) for name, table in tables.items()},
        **{f"tables/{name}.tex": table.to_latex() for name, table in tables.items()},
    }
    if "sweeps" in plates:
        texts["tables/sweeps.csv"] = to_csv(sweep_table(results))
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
            if place == 0:
                file.write(f"{header},pooled\n")
            file.writelines(f"{row},{pooled}\n" for row in rows)


def _digest(path: Path) -> str | None:
    return file_sha256(path) if path.is_file() else None
