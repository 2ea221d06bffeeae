"""A study's results: every session evaluated, and the choice of which are pooled."""

import platform
from collections import defaultdict
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from benchlab import __version__
from benchlab.batch import run_jobs
from benchlab.errors import BenchlabError, InputError
from benchlab.evaluation.cache import key_of, library_versions
from benchlab.evaluation.flags import flag_sessions
from benchlab.evaluation.outcomes import DATA_LOSS, GAZE, IOU, METHODS, SLIP, SLIP_X, SLIP_Z, TRUE_GAZE
from benchlab.evaluation.sessions import SessionJob, evaluate, session_name
from benchlab.progress import Progress, silent
from benchlab.recording import SessionEntry, list_sessions, recover
from benchlab.study import LensProfile, Study

_PER_SUBJECT_FACTS = ["session", "run", "simulated", "frames", "iou_frames", "mmacs"]


@dataclass(frozen=True)
class Results:
    """The numbers behind a report. Each table has `session`, `subject` and `lens` columns.

    Attributes
    ----------
    simulated
        Whether the pooled sessions are simulated. They are never a mixture.
    sessions, scores
        Every scored session, pooled or not: its facts, and its measures with each method.
    ablations, states, targets
        Pooled sessions' errors by source of slip, by state, and by kind of slip and target.
    neutrals
        How far the head had moved at each visit to neutral, in pooled sessions.
    examples
        Frames of pooled sessions that may be shown.
    problems
        The sessions that could not be scored, and why.
    """

    study: Study
    jobs: dict[str, SessionJob]
    simulated: bool
    sessions: pd.DataFrame
    scores: pd.DataFrame
    ablations: pd.DataFrame
    states: pd.DataFrame
    targets: pd.DataFrame
    neutrals: pd.DataFrame
    examples: pd.DataFrame
    problems: pd.DataFrame

    @cached_property
    def lenses(self) -> dict[str, LensProfile]:
        """The profile that scored each lens that has a session, in the study's order."""
        by_use = self.sessions.sort_values("pooled", kind="stable")
        profiles = {lens: self.jobs[name].lens for name, lens in by_use[["session", "lens"]].to_numpy()}
        return {name: profiles[name] for name in (*self.study.lenses, *sorted(profiles)) if name in profiles}

    @cached_property
    def pooled_sessions(self) -> pd.DataFrame:
        return self.sessions[self.sessions["pooled"]]

    @cached_property
    def pooled_lenses(self) -> list[str]:
        return [lens for lens in self.lenses if lens in set(self.pooled_sessions["lens"])]

    @cached_property
    def unmeasured_lenses(self) -> set[str]:
        """The lenses whose real sessions were scored by a model of their design alone."""
        return set(self.sessions.query("not simulated and not lens_measured")["lens"])

    @cached_property
    def per_subject(self) -> pd.DataFrame:
        """A row for each pooled subject, lens and method."""
        return self.scores.merge(self.pooled_sessions[_PER_SUBJECT_FACTS], on="session")

    @cached_property
    def flags(self) -> pd.DataFrame:
        return flag_sessions(self.sessions, self.scores, self.study.analysis.flags)

    @property
    def versions(self) -> dict[str, str]:
        return {"benchlab": __version__, "python": platform.python_version(), **library_versions()}

    @cached_property
    def key(self) -> str:
        """Changes with anything that a report shows."""
        study = self.study
        sessions = {name: job.scores_key for name, job in self.jobs.items()}
        listed = (self.problems.to_numpy().tolist(), list(self.lenses), self.versions)
        return key_of(sessions, listed, study.analysis, study.subjects, study.folder.name)

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The content of summary.json, but for its comparisons. What was not measured is None."""
        lenses = {}
        for lens in self.lenses:
            own = self.per_subject[self.per_subject["lens"] == lens]
            by_method = {method: _summarise(own[own["method"] == method]) for method in METHODS}
            lenses[lens] = {
                **by_method["refined"],
                "never_measured": lens in self.unmeasured_lenses,
                "network": by_method["network"],
            }
        return {
            "format_version": 1,
            "simulated": self.simulated,
            "subjects": self.pooled_sessions["subject"].nunique(),
            "frames": int(self.pooled_sessions["frames"].sum()),
            "lenses": lenses,
            "flags": self.flags.to_dict("records"),
            "problems": self.problems.to_dict("records"),
        }


def load_results(study: Study, executor: Executor | None = None, progress: Progress = silent) -> Results:
    """Evaluate the sessions that are not yet cached, and gather the results of all.

    A session that cannot be scored is listed in `problems`. If none can be, this raises `InputError`.
    """
    require_sessions(study)
    unsealed = [entry for entry in recover(study.sessions_dir) if entry.problem]
    entries = _in_study_order(study, [*unsealed, *list_sessions(study.sessions_dir)])
    jobs, problems = {}, {}
    for entry in entries:
        try:
            if entry.problem:
                raise InputError(entry.problem)
            if study.roster.has_withdrawn(entry.subject):
                raise InputError(f"{entry.subject} has withdrawn. Run `benchlab withdraw` again to erase it.")
            jobs[session_name(entry.path)] = SessionJob.plan(study, entry.path)
        except BenchlabError as error:
            problems[session_name(entry.path)] = str(error)
    due = [job for job in jobs.values() if not job.is_done()]
    for job, problem in run_jobs(evaluate, due, executor, "Evaluating sessions", progress):
        if problem:
            problems[job.name] = problem
            del jobs[job.name]
    if not jobs:
        reasons = "".join(f"\n{name}: {problem}" for name, problem in sorted(problems.items()))
        advice = reasons or " Let the session that is being recorded finish."
        raise InputError(f"No session in {study.sessions_dir} can be scored.{advice}")

    tables = _gather(jobs)
    sessions = tables.pop("sessions")
    reasons_left_out, simulated = _choose_pool(study, sessions)
    sessions = sessions.assign(pooled=reasons_left_out == "", not_pooled_because=reasons_left_out)
    scores = tables.pop("scores")
    pooled = sessions.loc[sessions["pooled"], "session"]
    listed = [(name, shareable(study, why)) for name, why in sorted(problems.items())]
    return Results(
        study,
        jobs,
        simulated,
        sessions,
        scores,
        problems=pd.DataFrame(listed, columns=["session", "problem"]),
        **{part: table[table["session"].isin(pooled)] for part, table in tables.items()},
    )


def require_sessions(study: Study) -> None:
    if not any(path.suffix in (".h5", ".journal") for path in study.sessions_dir.glob("*/*")):
        raise InputError(f"{study.sessions_dir} has no session to report. Record one with `benchlab run`.")


def shareable(study: Study, message: str) -> str:
    """A report leaves this machine, so its messages name files from the study's folder."""
    return message.replace(str(study.folder), ".")


def _in_study_order(study: Study, entries: list[SessionEntry]) -> list[SessionEntry]:
    """By the roster's order and then the lenses', with those that the study does not list last."""
    subjects = {subject.id: place for place, subject in enumerate(study.subjects)}
    lenses = {name: place for place, name in enumerate(study.lenses)}
    return sorted(
        entries,
        key=lambda e: (subjects.get(e.subject, len(subjects)), e.subject, lenses.get(e.lens, len(lenses))),
    )


def _gather(jobs: dict[str, SessionJob]) -> dict[str, pd.DataFrame]:
    columns: dict[str, dict[str, list[Any]]] = {}
    for name, job in jobs.items():
        parts = job.read("scores")
        who = {"session": name, **{key: parts["sessions"][0][key] for key in ("subject", "lens")}}
        for part, rows in parts.items():
            table = columns.setdefault(part, defaultdict(list, {key: [] for key in who}))
            for row in rows:
                for column, value in (who | row).items():
                    table[column].append(value)
    return {part: pd.DataFrame(table) for part, table in columns.items()}


def _choose_pool(study: Study, sessions: pd.DataFrame) -> tuple["pd.Series[str]", bool]:
    """Why each session is not pooled (nothing, if it is), and whether the pooled ones are simulated."""
    reasons = pd.Series([_why_ineligible(study, row) for row in sessions.to_dict("records")], sessions.index)
    eligible = sessions[reasons == ""]
    simulated = bool((eligible if len(eligible) else sessions)["simulated"].all())
    reasons[(reasons == "") & (sessions["simulated"] != simulated)] = (
        "simulated, in a study with real sessions"
    )
    eligible = sessions[reasons == ""]  # in the order of their runs
    repeats = eligible.index[eligible.duplicated(["subject", "lens"])]
    reasons[repeats] = "a repeat: the first complete run counts"
    return reasons, simulated


def _why_ineligible(study: Study, session: dict[Any, Any]) -> str:
    for exclusion in study.analysis.exclusions:
        if exclusion.covers(session["subject"], session["lens"], session["run"]):
            return f"excluded: {exclusion.reason}"
    subject = next((subject for subject in study.subjects if subject.id == session["subject"]), None)
    if subject is None:
        return "not on the roster"
    if subject.role != "participant":
        return subject.role
    if session["role"] != "participant":
        return f"recorded as a {session['role']}"
    if subject.consent is None:
        return "no consent on the roster"
    return "" if session["complete"] else "incomplete"


def _summarise(subjects: pd.DataFrame) -> dict[str, Any]:
    def mean(column: str) -> float | None:
        return float(subjects[column].mean()) if subjects[column].notna().any() else None

    return {
        **{measure.column: mean(measure.column) for measure in (IOU, SLIP, SLIP_X, SLIP_Z, DATA_LOSS)},
        "mmacs": mean("mmacs"),
        "gaze_error_deg": {group: mean(measure.column) for group, measure in GAZE.items()},
        "true_gaze_error_deg": {group: mean(measure.column) for group, measure in TRUE_GAZE.items()},
        "subjects": len(subjects),
        "frames": int(subjects["frames"].sum()),
        "iou_frames": int(subjects["iou_frames"].sum()),
    }
