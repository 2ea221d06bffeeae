"""`benchlab stage` and `run`."""

from enum import StrEnum
from typing import Annotated

import typer

from benchlab.cli.common import StudyArgument
from benchlab.errors import InputError, RunError

app = typer.Typer()


class Action(StrEnum):
    HOME = "home"
    JOG = "jog"
    PARK = "park"
    SET_NEUTRAL = "set-neutral"
    STATUS = "status"


@app.command()
def stage(
    study: StudyArgument,
    action: Annotated[Action, typer.Argument(metavar="home|jog|park|set-neutral|status")],
    x: Annotated[float, typer.Option("--x", metavar="MM", help="Jog to the subject's right.")] = 0.0,
    z: Annotated[float, typer.Option("--z", metavar="MM", help="Jog away from the eye.")] = 0.0,
    subject: Annotated[str | None, typer.Option(metavar="ID", help="Whose neutral to set or use.")] = None,
    lens: Annotated[str | None, typer.Option(metavar="NAME", help="The lens that is fitted.")] = None,
    gap: Annotated[
        float | None, typer.Option(metavar="MM", help="The least gap from hardware to face, as they are now.")
    ] = None,
    chair_empty: Annotated[bool, typer.Option("--chair-empty", help="Nobody is in the chair.")] = False,
) -> None:
    """Move the stages by hand, or set a subject's neutral."""
    from benchlab.acquisition.by_hand import jog_near_face, set_neutral, stages_by_hand
    from benchlab.cli.console import ConsoleOperator
    from benchlab.study import Study

    if (action is Action.JOG) != bool(x or z):
        raise InputError("`jog` needs --x MM or --z MM, and only `jog` takes them.")
    if action is Action.SET_NEUTRAL and not (subject and lens):
        raise InputError("`set-neutral` needs --subject ID and --lens NAME.")
    opened, operator = Study.open(study), ConsoleOperator(chair_empty)
    try:
        with stages_by_hand(opened, operator, subject, lens, gap) as motion:
            if action is Action.HOME:
                motion.home(operator)
            elif action is Action.PARK:
                motion.park()
            elif action is Action.JOG and chair_empty:
                with motion.empty_chair(operator):
                    motion.jog(x, z)
            elif action is Action.JOG:
                jog_near_face(opened, motion, operator, x, z)
            elif action is Action.SET_NEUTRAL and subject and lens:
                for obstacle in set_neutral(opened, subject, lens, motion, gap):
                    typer.echo(f"Warning: {obstacle}", err=True)
                typer.echo(f"Neutral is set for {subject} with the {lens} lens.")
            typer.echo(motion.describe())
    except KeyboardInterrupt:
        raise RunError("Interrupted. If a stage still moves, switch its controller off.") from None


@app.command()
def run(
    study: StudyArgument,
    subject: Annotated[str, typer.Option(metavar="ID", help="Who is in the chair.")],
    lens: Annotated[str, typer.Option(metavar="NAME", help="The lens that is fitted.")],
    lsl: Annotated[
        bool, typer.Option("--lsl", help="Publish gaze and markers to the network, on Lab Streaming Layer.")
    ] = False,
) -> None:
    """Record one session, or resume an unfinished one."""
    from benchlab.study import Study

    opened = Study.open(study)  # before the tracker loads, so that a wrong file is refused at once

    from benchlab.acquisition import Operator
    from benchlab.cli.console import ConsoleOperator
    from benchlab.cli.console_listener import ConsoleListener
    from benchlab.workflows.live import record_live

    operator = Operator() if opened.rig.all_virtual else ConsoleOperator()
    with ConsoleListener(opened.rig) as listener:
        try:
            path = record_live(opened, subject, lens, operator, listener, lsl)
        except KeyboardInterrupt:
            if listener.complete:
                raise RunError("Interrupted after the last frame. The session is complete.") from None
            raise RunError("Interrupted. Run the same command again to resume.") from None
    typer.echo(f"Recorded {path}{' (simulated)' * opened.rig.simulated}")
