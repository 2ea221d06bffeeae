"""The tables of a report."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from benchlab.evaluation.comparison_tables import comparison_table, ratio_table
from benchlab.evaluation.outcomes import (
    DATA_LOSS,
    GAZE,
    IOU,
    METHODS,
    QUALITY,
    SLIP,
    SLIP_SOURCES,
    SLIP_X,
    SLIP_Z,
    TRUE_GAZE,
    Measure,
)
from benchlab.evaluation.phrases import counted, interval_text
from benchlab.evaluation.results import Results
from benchlab.evaluation.statistics import mean_interval
from benchlab.evaluation.tables import Cell, Table

MMACS = Measure("mmacs", "MMACs", digits=0)
SESSION_MEASURES = (
    Measure("calibration_error_deg", "Calibration error", "°"),
    Measure("drift_mm", "Drift, first to last neutral", "mm"),
    Measure("head_movement_mm", "Largest head movement", "mm"),
)
_SIGNAL = (
    Measure("exposure_ms", "Exposure", "ms"),
    Measure("gain_db", "Gain", "dB", 1),
    Measure("signal_level", "Signal level", "% of full scale", 1, 100),
    Measure("saturated_share", "Saturated pixels", "%", 2, 100),
)
LABEL_MEASURES = (
    Measure("label_iou", "IoU with labels", digits=3),
    Measure("labelled_frames", "Labelled open-eye frames", digits=0),
    Measure("assisted_labels", "Labels begun from the prediction", digits=0),
    Measure("twice_labelled_frames", "Frames labelled twice", digits=0),
    Measure("labeller_iou", "IoU between labellers", digits=3),
    Measure("labeller_open_agreement", "Agreement on open or closed", "%", 1, 100),
)
TABLE_NAMES = (
    *(
        "headline",
        "ratios",
        "slip_and_true_gaze",
        "slip_by_axis",
        "data_quality",
        "ablations",
        "head_movement",
    ),
    *("comparisons_network", "comparisons_refined", "signal", "labels", "problems", "flags", "exclusions"),
    *("not_pooled", "models", "versions", "session_hashes"),
)
_MEANS = "Means over subjects, with 95% intervals."
_TITLES = {"method": "Method", "lens": "Lens", "source": "Slip given to the solver"}


def report_tables(results: Results, comparisons: pd.DataFrame) -> dict[str, Table]:
    """Every table that has something to show, by name."""
    origin = "Simulated. " if results.simulated else ""
    tables = [_headline(results, origin), *_bookkeeping(results)]
    if results.pooled_lenses:
        tables += [*_details(results, origin), _signal(results, origin), _labels(results, origin)]
        tables += [ratio_table(comparisons, origin)]
        tables += [comparison_table(comparisons, method, origin) for method in METHODS]
    return {table.name: table for table in tables if table.rows}


def _means(
    name: str,
    caption: str,
    values: pd.DataFrame,
    groups: dict[str, Sequence[str]],
    measures: Sequence[Measure],
) -> Table:
    """A row for each combination of `groups`, with each measure's mean over the subjects in `values`."""
    rows, data = [], []
    for group in pd.MultiIndex.from_product(list(groups.values())):
        own = values[(values[list(groups)] == list(group)).all(axis="columns")]
        row = [*(Cell(text) for text in group), Cell(str(len(own)))]
        record = {**dict(zip(groups, group, strict=True)), "subjects": len(own)}
        for measure in measures:
            mean, low, high, count = mean_interval(own[measure.column])
            low, high = np.clip([low, high], 0, measure.most)  # few subjects give impossible ends
            note = "" if measure == MMACS else interval_text(measure, low, high)
            if 0 < count < len(own):
                note += f" n = {count}"
            row.append(Cell(measure.format(mean), note.strip()))
            suffixes = {"": mean, "_low": low, "_high": high, "_n": count}
            record |= {measure.column + suffix: value for suffix, value in suffixes.items()}
        rows.append(row)
        data.append(record)
    header = [*(_TITLES[column] for column in groups), "n", *(measure.label for measure in measures)]
    return Table(name, caption, header, rows, pd.DataFrame(data), text_columns=len(groups))


def _headline(results: Results, origin: str) -> Table:
    pooled = results.per_subject
    measures = [IOU, SLIP, *GAZE.values(), DATA_LOSS, MMACS]
    caption = (
        f"{origin}Each lens with the network and refined methods. {_MEANS} "
        "Gaze error is against the target. Bold marks each method's best mean."
    )
    unmeasured = results.unmeasured_lenses
    if unmeasured:
        caption += " † Real sessions scored with this lens's design: the lens itself was never measured."
    table = _means("headline", caption, pooled, {"method": METHODS, "lens": list(results.lenses)}, measures)
    data = table.data
    data.insert(2, "lens_never_measured", data["lens"].isin(unmeasured))
    for row, (method, lens) in zip(table.rows, data[["method", "lens"]].to_numpy(), strict=True):
        if lens in unmeasured:
            row[1] = Cell(f"{lens} †", "never measured")
        if not results.simulated:
            count = pooled.loc[(pooled["lens"] == lens) & (pooled["method"] == method), "iou_frames"].sum()
            row[3] = row[3]._replace(note=f"{row[3].note} {counted(count, 'labelled frame')}".strip())
    for column, measure in enumerate(measures[:-2], start=3):
        means = data.groupby("method")[measure.column]
        best = means.transform("max" if measure == IOU else "min")
        for row, value, rivals in zip(table.rows, best, means.transform("count"), strict=True):
            row[column] = row[column]._replace(
                strong=rivals > 1 and row[column].text == measure.format(value)
            )
    return table


def _details(results: Results, origin: str) -> list[Table]:
    pooled, lenses = results.per_subject, results.pooled_lenses
    groups: dict[str, Sequence[str]] = {"method": METHODS, "lens": lenses}
    truth = [measure for measure in TRUE_GAZE.values() if pooled[measure.column].notna().any()]
    ablations = results.ablations
    sources = ablations.dropna(subset=GAZE["all"].column)["source"].unique()
    return [
        _means(
            "slip_and_true_gaze" if truth else "slip_by_axis",
            f"{origin}Slippage MAE on each axis{', and error against the true gaze' if truth else ''}, "
            f"with the network and refined methods. {_MEANS}",
            pooled,
            groups,
            [SLIP_X, SLIP_Z, *truth, DATA_LOSS],
        ),
        _means(
            "data_quality",
            f"{origin}Data quality within fixations, with the network and refined methods. {_MEANS} "
            "Accuracy is the error of a fixation's mean direction. RMS-S2S and STD need two frames of a "
            "fixation, and BCEA (68%) needs three.",
            pooled,
            groups,
            [*QUALITY, DATA_LOSS],
        ),
        _means(
            "ablations",
            f"{origin}Where the error comes from: the same frames and pupils, with each source of slip. The "
            "rows that are not predicted use the refined method's calibration. The stages do not know how "
            f"the head drifted. {_MEANS}",
            ablations.assign(source=ablations["source"].map(SLIP_SOURCES)),
            {"lens": lenses, "source": [name for source, name in SLIP_SOURCES.items() if source in sources]},
            [*GAZE.values(), DATA_LOSS],
        ),
        _means(
            "head_movement",
            f"{origin}Calibration error, and how far the head had moved from the first neutral when the "
            f"stages returned there, with the refined method. {_MEANS}",
            results.pooled_sessions,
            {"lens": lenses},
            SESSION_MEASURES,
        ),
    ]


def _signal(results: Results, origin: str) -> Table:
    columns = [measure.column for measure in _SIGNAL]
    spans = results.pooled_sessions.groupby("lens", sort=False)[columns].agg(["mean", "min", "max"])
    rows = []
    for lens, span in spans.iterrows():
        texts = ([measure.format(value) for value in span[measure.column]] for measure in _SIGNAL)
        cells = [Cell(mean, f"{low} to {high}" if low != high else "") for mean, low, high in texts]
        rows.append([Cell(str(lens)), *cells])
    caption = f"{origin}Camera settings and signal, which both methods share: mean and range over sessions."
    data = spans.set_axis(["_".join(pair) for pair in spans.columns], axis="columns").reset_index()
    return Table("signal", caption, ["Lens", *(measure.label for measure in _SIGNAL)], rows, data)


def _labels(results: Results, origin: str) -> Table:
    labelled = results.pooled_sessions.query("labellers > 0")
    totals = {measure.column: "sum" if measure.digits == 0 else "mean" for measure in LABEL_MEASURES}
    data = labelled.groupby("lens", sort=False).agg(totals).reset_index()
    rows = [
        [Cell(row["lens"]), *(Cell(measure.format(row[measure.column])) for measure in LABEL_MEASURES)]
        for row in data.to_dict("records")
    ]
    caption = (
        f"{origin}Pupil labels, and the IoU with them that both methods share. IoU and agreement are "
        "averaged within a subject, then across subjects. Starting from the prediction flatters the model."
    )
    if labelled["has_truth"].any():
        caption += " The other tables' IoU is against the renderer's true pupil."
    return Table("labels", caption, ["Lens", *(measure.label for measure in LABEL_MEASURES)], rows, data)


def _bookkeeping(results: Results) -> list[Table]:
    sessions = results.sessions
    left_out = sessions.loc[~sessions["pooled"], ["session", "not_pooled_because"]]
    exclusions = pd.DataFrame(
        [
            (e.subject, e.lens or "all", str(e.run or "all"), e.reason)
            for e in results.study.analysis.exclusions
        ],
        columns=["subject", "lens", "run", "reason"],
    )
    models = sessions[["lens", "model", "model_digest"]].drop_duplicates()
    versions = pd.DataFrame(results.versions.items(), columns=["software", "version"])
    hashes = ["session", "benchlab_version", "session_digest", "model"]
    return [
        _listing("problems", "Sessions that could not be scored.", ["Session", "Why"], results.problems),
        _listing(
            "flags",
            "Flagged sessions. A flag leaves nothing out.",
            ["Session", "Flag", "Detail"],
            results.flags,
        ),
        _listing("exclusions", "Exclusions in study.yaml.", ["Subject", "Lens", "Run", "Reason"], exclusions),
        _listing("not_pooled", "Sessions that are shown but not pooled.", ["Session", "Why"], left_out),
        _listing("models", "Models.", ["Lens", "File", "SHA-256"], models),
        _listing("versions", "The software that made this report.", ["Software", "Version"], versions),
        _listing(
            "session_hashes", "Sessions.", ["Session", "Recorded by", "SHA-256", "Model"], sessions[hashes]
        ),
    ]


def _listing(name: str, caption: str, header: list[str], data: pd.DataFrame) -> Table:
    rows = [[Cell(str(value)) for value in row] for row in data.to_numpy()]
    return Table(name, caption, header, rows, data, text_columns=len(header))
