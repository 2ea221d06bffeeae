"""The report's one HTML file. Jinja escapes every value, and the page loads nothing and runs no script."""

import base64
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from benchlab.evaluation.methods_text import methods_paragraph
from benchlab.evaluation.outcomes import DATA_LOSS, GAZE, IOU, QUALITY, SLIP
from benchlab.evaluation.phrases import counted
from benchlab.evaluation.report_tables import LABEL_MEASURES, SESSION_MEASURES
from benchlab.evaluation.results import Results
from benchlab.evaluation.style import PREDICTED, TRUE, lens_styles
from benchlab.evaluation.tables import Cell, Table
from benchlab.evaluation.verdict import verdict
from benchlab.files import replacing

_SUBJECT_MEASURES = (IOU, SLIP, *GAZE.values(), *QUALITY[:2], DATA_LOSS)


def write_page(
    path: Path,
    results: Results,
    comparisons: pd.DataFrame,
    tables: Mapping[str, Table],
    captions: Mapping[str, str],
    omissions: list[str],
) -> None:
    """Write the page, a subject at a time. `captions` names the figures, which lie beside it as PNG."""
    environment = Environment(
        loader=PackageLoader("benchlab.evaluation"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    stream = environment.get_template("report.html").stream(
        title=results.study.folder.name,
        results=results,
        summary=results.summary,
        verdict=verdict(results, comparisons),
        methods=methods_paragraph(results),
        tables=tables,
        captions=captions,
        omissions=omissions,
        png=lambda name: base64.b64encode((path.parent / "figures" / f"{name}.png").read_bytes()).decode(),
        subject_ids=list(results.sessions["subject"].unique()),
        subjects=_subject_pages(results),
        colors={"predicted": PREDICTED, "true": TRUE},
        styles=lens_styles(results.lenses),
        counted=counted,
    )
    with replacing(path) as temporary:
        stream.dump(str(temporary), encoding="utf-8")


def _subject_pages(results: Results) -> Iterator[dict[str, Any]]:
    scores: dict[str, list[dict[Any, Any]]] = {}
    for score in results.scores.to_dict("records"):
        scores.setdefault(score["session"], []).append(score)
    for subject, own in results.sessions.groupby("subject", sort=False):
        sessions = own.to_dict("records")
        rows = [
            [
                Cell(session["lens"], "" if session["pooled"] else f"run {session['run']}, not pooled"),
                Cell(score["method"]),
                *(Cell(measure.format(score[measure.column])) for measure in _SUBJECT_MEASURES),
            ]
            for session in sessions
            for score in scores[session["session"]]
        ]
        header = ["Lens", "Method", *(measure.label for measure in _SUBJECT_MEASURES)]
        yield {
            "id": subject,
            "table": {"header": header, "rows": rows, "text_columns": 2},
            "sessions": [
                {
                    **session,
                    "pictures": results.jobs[session["session"]].read("page"),
                    "shows_images": results.jobs[session["session"]].shows_images,
                    "facts": _facts(session),
                    "flags": results.flags[results.flags["session"] == session["session"]].to_dict("records"),
                }
                for session in sessions
            ],
        }


def _facts(session: dict[Any, Any]) -> dict[str, str]:
    measures = SESSION_MEASURES + (LABEL_MEASURES if session["labellers"] else ())
    return {m.label: m.format(session[m.column]) for m in measures if pd.notna(session[m.column])}
