"""The commands that train and evaluate chromosome classifiers."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from kindsort.cli.common import Overwrite, Seed, Threads, progress_bars

_LABELS = "A labels.csv with image and label columns, and perhaps cell and case."


def train_chromosomes(
    labels: Annotated[list[Path], Argument(help=_LABELS)],
    output: Annotated[Path, Option("--output", "-o", help="File for the model (.npz).")],
    banding: Annotated[
        list[str] | None, Option(help="Each table's staining, if they differ: G, Q or any name.")
    ] = None,
    update: Annotated[
        str | None, Option(help="A model to go on training, or 'shipped'.", metavar="MODEL")
    ] = None,
    seed: Seed = 0,
    threads: Threads = None,
    overwrite: Overwrite = False,
) -> None:
    """Train a chromosome model on your own labelled pictures, or update one."""
    from kindsort.jobs.train_chromosomes import train_chromosomes

    with progress_bars() as progress:
        model = train_chromosomes(
            labels,
            output,
            bandings=banding or (),
            update=update,
            seed=seed,
            threads=threads,
            overwrite=overwrite,
            progress=progress,
        )
    print(f"Wrote {output} (banding: {', '.join(model.bandings)}). Use it with karyotype --model.")
