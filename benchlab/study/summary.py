"""What a study will do, worked out from its files alone."""

from typing import Any

from benchlab.errors import InputError
from benchlab.study.feasibility import study_obstacles
from benchlab.study.folder import Study


def summarise(study: Study) -> dict[str, Any]:
    """The parsed files and the first subject's moves, as JSON values.

    Raises `InputError` if the protocol asks for what the rig cannot do safely.
    """
    if obstacles := study_obstacles(study):
        raise InputError("\n".join(obstacles))
    protocol = study.protocol
    plan = protocol.plan(study.subject_index(study.subjects[0].id) if study.subjects else 0, study.seed)
    drawn = [block.state for block in plan if block.state.name.startswith("random-")]
    return {
        "rig": study.rig.name,
        "simulated": study.rig.simulated,
        "protocol": protocol.name,
        "lenses": list(study.lenses),
        "subjects": [subject.model_dump(mode="json") for subject in study.subjects],
        "lens_order": {subject.id: study.lens_order(subject.id) for subject in study.subjects},
        "states": [
            state.model_dump(mode="json") | {"kind": state.kind} for state in (*protocol.states, *drawn)
        ],
        "moves": [
            {"phase": block.phase, **block.state.model_dump(mode="json"), "targets": len(block.targets_deg)}
            for block in plan
        ],
        "frames": protocol.frame_count,
        "duration_s": round(protocol.duration_s(study.rig, plan), 1),
        "warnings": _warnings(study),
    }


def _warnings(study: Study) -> list[str]:
    """What is valid, but may not be what was meant."""
    waiting = [subject.id for subject in study.subjects if not subject.consent and subject.role != "phantom"]
    warnings = [f"No consent is recorded for {', '.join(waiting)}, who cannot be run yet."] if waiting else []
    if not study.subjects:
        warnings.append(f"{study.roster.path.name} lists no subjects yet.")
    if others := study.roster.other_columns:
        warnings.append(f"These columns of {study.roster.path.name} are not read: {', '.join(others)}.")
    for lens in study.lenses.values():
        if not lens.model_path.is_file():
            warnings.append(f"The lens {lens.name} lacks its model, {lens.model_path}. See `benchlab train`.")
    return warnings


def describe(summary: dict[str, Any]) -> str:
    """A summary as text for a terminal."""
    minutes, seconds = divmod(round(summary["duration_s"]), 60)
    width = max(len(move["name"]) for move in summary["moves"])
    off_stage = any(move["y_mm"] or any(move["tilt_deg"]) for move in summary["moves"])
    first = f" for {summary['subjects'][0]['id']}" if summary["subjects"] else ""
    lines = [
        f"Rig       {summary['rig']}{' (simulated)' * summary['simulated']}",
        f"Protocol  {summary['protocol']}",
        f"Session   {summary['frames']:,} frames, in about {minutes} min {seconds} s",
        f"Lenses    {', '.join(summary['lenses'])}",
        f"Subjects  {', '.join(subject['id'] for subject in summary['subjects']) or 'none'}",
        "",
        f"Moves{first}, from neutral:",
        f"  {'phase':<11}  {'state':<{width}}  targets     X mm     Z mm{'     Y mm  tilt deg' * off_stage}",
    ]
    for move in summary["moves"]:
        line = f"  {move['phase']:<11}  {move['name']:<{width}}  {move['targets']:7}"
        line += f"  {move['x_mm']:7.3f}  {move['z_mm']:7.3f}"
        if off_stage:
            line += f"  {move['y_mm']:7.3f}  {', '.join(f'{angle:g}' for angle in move['tilt_deg'])}"
        lines.append(line)
    return "\n".join([*lines, "", *(f"Note: {text}" for text in summary["warnings"]), "Every file is valid."])
