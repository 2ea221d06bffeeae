"""`benchlab lens`: describe, inspect, measure or export a lens."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from benchlab.cli.common import SeedOption, StudyArgument, positive, progress_bars
from benchlab.errors import InputError

app = typer.Typer(name="lens", help="Describe, inspect, measure or export a lens.", no_args_is_help=True)


@app.command()
def new(
    profile: Annotated[Path, typer.Argument(metavar="NAME.yaml", help="The profile to write.")],
    focal_length_mm: Annotated[float | None, typer.Option(callback=positive)] = None,
    f_number: Annotated[float | None, typer.Option(callback=positive)] = None,
    sensor_distance_mm: Annotated[
        float | None, typer.Option(callback=positive, help="By default, where the eye is in focus.")
    ] = None,
    eye_distance_mm: Annotated[float, typer.Option(callback=positive)] = 30.0,
    phase_map: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A square table of phase: .npy, .mat, .csv or .txt.")
    ] = None,
    map_pitch_um: Annotated[
        float | None, typer.Option(callback=positive, help="The distance between the map's samples.")
    ] = None,
    unit: Annotated[Literal["rad", "deg", "waves"], typer.Option(help="Of the map's phase.")] = "rad",
    code_only: Annotated[
        bool, typer.Option("--code-only", help="The map leaves out the focusing phase.")
    ] = False,
    wavelength_nm: float = 850.0,
    bandwidth_nm: Annotated[float, typer.Option(help="The source's full width at half maximum.")] = 1.0,
    pitch_um: Annotated[
        float | None,
        typer.Option(callback=positive, help="Of the model's pixels; by default, for the shipped field."),
    ] = None,
) -> None:
    """Make a profile from a focal length and f-number, or from a phase map."""
    if (phase_map is None) != (map_pitch_um is None) or (code_only and phase_map is None):
        raise InputError("Give --phase-map and --map-pitch-um together.")
    from benchlab.workflows.lens_new import PhaseMap, new_lens

    lens = new_lens(
        profile,
        focal_length_mm=focal_length_mm,
        f_number=f_number,
        sensor_distance_mm=sensor_distance_mm,
        eye_distance_mm=eye_distance_mm,
        phase_map=PhaseMap(phase_map, map_pitch_um, unit, code_only) if phase_map and map_pitch_um else None,
        pitch_um=pitch_um,
        wavelength_nm=wavelength_nm,
        bandwidth_nm=bandwidth_nm,
    )
    optics = lens.optics
    typer.echo(
        f"Wrote {profile}: {optics.aperture_mm:g} mm wide, sensor at {optics.sensor_distance_mm:.4g} mm."
    )
    typer.echo("List it under lenses in study.yaml, measure it, and give it a model with `benchlab train`.")


@app.command()
def show(
    lenses: Annotated[
        list[str], typer.Argument(metavar="LENS...", help="Shipped lenses' names, profiles, or a study.")
    ],
    out: Annotated[Path, typer.Option(metavar="FOLDER", help="For the figures and the table.")] = Path(
        "lens-figures"
    ),
    eyes: Annotated[int, typer.Option(min=3, max=500, help="How many rendered eyes to score on.")] = 6,
    seed: SeedOption = 0,
    tolerances: Annotated[
        bool, typer.Option("--tolerances", help="Score again on a finer, larger grid, and with each error.")
    ] = False,
    diameter_error_nm: Annotated[float, typer.Option(min=0, max=50, help="With --tolerances.")] = 5.0,
    wavelength_shift_nm: Annotated[float, typer.Option(min=-50, max=50, help="With --tolerances.")] = 3.0,
    spacing_error_um: Annotated[float, typer.Option(min=-500, max=500, help="With --tolerances.")] = 20.0,
) -> None:
    """Draw lenses' phase and PSFs through depth, and score their separability."""
    from benchlab.optics.propagation import Flaws
    from benchlab.workflows.lens_show import describe, find_lenses, overview, show_lenses

    profiles = find_lenses(lenses)
    flaws = Flaws(diameter_error_nm, wavelength_shift_nm, spacing_error_um, seed) if tolerances else None
    with progress_bars() as progress:
        table = show_lenses(profiles, out, eyes, seed, flaws, progress)
    for profile in profiles:
        typer.echo(describe(profile))
    typer.echo(f"\nSimulated separability on {eyes} eyes, with 95% intervals:\n{overview(table)}")
    typer.echo(f"Nominal ratios are to {profiles[0].name}. The figures and the table are in {out}.")


@app.command()
def measure(
    study: StudyArgument,
    lens: Annotated[str, typer.Option(metavar="NAME", help="The mounted lens.")],
    distance: Annotated[
        float | None,
        typer.Option(metavar="MM", callback=positive, help="From lens to source; by default the eye's."),
    ] = None,
    gap: Annotated[
        float | None, typer.Option(metavar="MM", callback=positive, help="From the hardware to the source.")
    ] = None,
    steps: Annotated[int, typer.Option(min=7, max=200, help="How many distances.")] = 25,
    frames: Annotated[int, typer.Option(min=1, max=64, help="For each exposure at each distance.")] = 4,
) -> None:
    """Step X and Z before a point source, and put the magnification and PSFs in the lens's profile."""
    from benchlab.cli.console import ConsoleOperator
    from benchlab.optics.focus import focus_error_um
    from benchlab.study import Study
    from benchlab.workflows.lens_measure import Sweep, measure_lens

    opened = Study.open(study)
    with progress_bars() as progress:
        result = measure_lens(opened, lens, Sweep(distance, gap, steps, frames), ConsoleOperator(), progress)
    depths_mm = result.stack.depths_mm
    typer.echo(
        f"{opened.lens_paths[lens]} now has {len(depths_mm)} {'simulated ' * opened.rig.simulated}PSFs, from "
        f"{depths_mm[0]:.1f} to {depths_mm[-1]:.1f} mm. As it was: {result.earlier_path.name}."
    )
    typer.echo(
        f"The sensor is {result.lens.sensor_distance_mm:.3f} mm from the lens (designed: "
        f"{result.lens.optics.sensor_distance_mm:g}), and the source was {result.distance_mm:.2f} mm from it."
    )
    error_um = focus_error_um(result.lens)
    blur_px = (
        abs(error_um) * result.lens.optics.aperture_mm / result.lens.sensor_distance_mm / result.lens.pitch_um
    )
    if blur_px > 1:
        way = "toward" if error_um > 0 else "away from"
        typer.echo(
            f"It is out of focus by {blur_px:.1f} pixels, and no training restores detail. If you can, "
            f"move the sensor {abs(error_um):.0f} um {way} the lens, and measure again."
        )
    typer.echo(f"Compare the PSFs with the design in {result.figure_path}.")
    typer.echo(f"The lens needs a new model before it is used: benchlab train STUDY --lens {lens}")


@app.command()
def export(
    lens: Annotated[str, typer.Argument(metavar="LENS", help="A shipped lens's name, or a profile.")],
    out: Annotated[Path, typer.Argument(metavar="OUT.gds", help="The layout to write.")],
) -> None:
    """Write a design's pillars as GDSII, for a foundry."""
    from benchlab.optics.layout import export_layout
    from benchlab.workflows.lens_show import find_lenses

    profile, *others = find_lenses([lens])
    if others:
        raise InputError(f"{lens} has several lenses. Name the profile of one.")
    with progress_bars() as progress:
        count = export_layout(profile, out, progress)
    typer.echo(f"Wrote {count:,} pillars to {out} ({out.stat().st_size / 1e6:,.1f} MB).")
