"""kindsort classify3d, map-at, simulate and demo"""

from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

from kindsort.cli.common import (
    SHARED_OPTIONS,
    Diameter,
    Output,
    Overwrite,
    PixelSize,
    Seed,
    Threads,
    Verbose,
    progress_bars,
    shown_log,
)
from kindsort.errors import InputError
from kindsort.options import (
    DEFAULT_COMPUTE,
    DEFAULT_READING,
    ComputeOptions,
    ReadOptions,
    flat_options,
)

_FROM_DATA = "from the data"


@flat_options(annotations=SHARED_OPTIONS)
def classify3d(
    particles: Annotated[Path, Argument(help="Particles with CTF, posed or freshly picked.")],
    output: Output,
    classes: Annotated[int | None, Option(help="Classes to make.", show_default=_FROM_DATA)] = None,
    mask: Annotated[Path | None, Option(help="Sort by this region alone (MRC, 0 to 1).")] = None,
    method: Annotated[str, Option(help="default, or the published bootstrap.")] = "default",
    symmetry: Annotated[
        str, Option(help="Point group. With a mask on one subunit, each site is sorted.")
    ] = "C1",
    poses: Annotated[
        str,
        Option(help="keep, refine or search.", show_default="refine, or search if there are none"),
    ] = "auto",
    reference: Annotated[
        list[Path] | None, Option(help="A map to start the search from; may be repeated.")
    ] = None,
    flip_hand: Annotated[bool, Option("--flip-hand", help="Mirror the poses and maps.")] = False,
    reading: ReadOptions = DEFAULT_READING,
    no_ctf: Annotated[bool, Option("--no-ctf", help="Accept a table without CTF.")] = False,
    diameter: Diameter = None,
    resolution: Annotated[
        float | None, Option(help="Finest detail to sort by, in Angstrom.", show_default=_FROM_DATA)
    ] = None,
    volumes: Annotated[int, Option(help="Resampled volumes, for the bootstrap.")] = 1000,
    eigenvolumes: Annotated[int, Option(help="Eigenvolumes, for the bootstrap.")] = 5,
    seed: Seed = 0,
    compute: ComputeOptions = DEFAULT_COMPUTE,
    overwrite: Overwrite = False,
    verbose: Verbose = False,
) -> None:
    """Sort cryo-EM particles into their 3D states, finding their poses if need be."""
    from kindsort.jobs.classify3d import classify3d

    with progress_bars() as progress, shown_log(verbose):
        states = classify3d(
            particles,
            output,
            classes=classes,
            mask=mask,
            method=method,
            symmetry=symmetry,
            poses=poses,
            reference=reference or (),
            flip_hand=flip_hand,
            reading=reading,
            no_ctf=no_ctf,
            diameter=diameter,
            resolution=resolution,
            volumes=volumes,
            eigenvolumes=eigenvolumes,
            seed=seed,
            compute=compute,
            overwrite=overwrite,
            progress=progress,
        )
    print(
        f"{'Dark' if states.dark else 'Bright'} particles, {states.diameter_angstrom:.0f} A across,"
        f" at {states.pixel_size_angstrom:g} A a pixel;"
        f" sorted by detail down to {states.sorted_resolution_angstrom:.1f} A."
    )
    if counts := states.aside_counts:
        print(f"Set aside as class 0: {', '.join(f'{n:,} {why}' for why, n in counts.items())}.")
    if states.pose_search:
        print(states.pose_search.summary)
    print(states.verdict)
    for number, region in enumerate(states.regions, 1):
        print(f"Region {number}: {region.summary}.")
    if (occupied := states.occupancy_summary) is not None:
        print(occupied)
    for warning in states.warnings:
        print(f"Warning: {warning}")
    print(f"Report: {states.report}")


@flat_options(annotations=SHARED_OPTIONS)
def map_at(
    run: Annotated[Path, Argument(help="The folder of a 3D run.")],
    at: Annotated[
        list[str], Option(metavar="motion1=0.3", help="A column's value; may be repeated.")
    ],
    output: Annotated[Path, Option("--output", "-o", help="The MRC file to write.")],
    particles: Annotated[
        int | None, Option(help="How many of the nearest to use.", show_default="a twentieth")
    ] = None,
    compute: ComputeOptions = DEFAULT_COMPUTE,
    overwrite: Overwrite = False,
) -> None:
    """Make the map at any coordinate of a 3D run, from the particles nearest to it."""
    from kindsort.jobs.map_at import map_at

    place = {}
    for text in at:
        name, _, value = (part.strip() for part in text.partition("="))
        if name in place:
            raise InputError("--at", f"{name} has two values", "Give one for each column")
        try:
            place[name] = float(value)
        except ValueError:
            raise InputError("--at", f"{text!r} is no value", "Write it as z1=-0.5") from None
    with progress_bars() as progress:
        made = map_at(
            run,
            place,
            output,
            particles=particles,
            compute=compute,
            overwrite=overwrite,
            progress=progress,
        )
    spans = "".join(
        f", {name} {low:.3g} to {high:.3g}" for name, (low, high) in made.ranges.items()
    )
    print(f"{len(made.rows):,} particles{spans}; {made.resolution_angstrom:.1f} A: {output}")


def simulate(
    output: Output,
    maps: Annotated[list[Path] | None, Argument(help="One map for each state.")] = None,
    phantom: Annotated[
        str,
        Option(
            help="Without maps: one-state, two-state, three-state, motion, d7-one-state or "
            "d7-two-state."
        ),
    ] = "two-state",
    particles: Annotated[int, Option(help="How many to make.")] = 5000,
    box: Annotated[int | None, Option(help="The phantom's box.", show_default="64")] = None,
    pixel_size: PixelSize = None,
    shares: Annotated[
        str | None, Option(help="Of the states, as 3,1.", show_default="equal")
    ] = None,
    snr: Annotated[float, Option(help="Signal variance over noise variance.")] = 0.05,
    pose_error: Annotated[float, Option(help="Error of the written angles, in degrees.")] = 3.0,
    views: Annotated[int | None, Option(help="Only this many views, and no poses: for 2D.")] = None,
    blemishes: Annotated[
        str,
        Option(
            help="Faults of real sets, as ice,junk: all, or any of neighbours, ice, optics, "
            "merged, views, junk, strays, twice and hot."
        ),
    ] = "none",
    refine_poses: Annotated[
        bool, Option("--refine-poses", help="Fit the written poses to the noisy images.")
    ] = False,
    no_poses: Annotated[bool, Option("--no-poses", help="Write bare picks.")] = False,
    seed: Seed = 0,
    threads: Threads = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a particle set with known answers, from maps or a built-in phantom."""
    from kindsort.jobs.simulate import simulate

    try:
        weights = [float(share) for share in shares.split(",")] if shares else None
    except ValueError:
        raise BadParameter("give numbers with commas between", param_hint="--shares") from None
    with progress_bars() as progress:
        result = simulate(
            output,
            maps or (),
            phantom=phantom,
            particles=particles,
            box=box,
            pixel_size=pixel_size,
            shares=weights,
            snr=snr,
            pose_error=pose_error,
            views=views,
            blemishes=blemishes,
            refine_poses=refine_poses,
            no_poses=no_poses,
            seed=seed,
            threads=threads,
            overwrite=overwrite,
            progress=progress,
        )
    print(f"{particles:,} particles of {len(result.maps)} states: {result.star}")


def demo(
    output: Output = Path("kindsort-demo"),
    seed: Seed = 0,
    threads: Threads = None,
    overwrite: Overwrite = False,
    verbose: Verbose = False,
) -> None:
    """Simulate data, sort it, and compare with the truth. Needs no download."""
    from kindsort.jobs.demo import demo

    with progress_bars() as progress, shown_log(verbose):
        showings = demo(output, seed=seed, threads=threads, overwrite=overwrite, progress=progress)
    for showing in showings:
        print(f"{showing.job}: {showing.summary}")
        print(f"  Error against the simulated truth: {showing.error:.1%}")
        print(f"  Report: {showing.report}")
