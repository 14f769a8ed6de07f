"""Simulate, sort, and compare with the truth, for each of the three jobs."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from kindsort.arguments import checked_arguments
from kindsort.chromosomes.classes import LABELS
from kindsort.chromosomes.simulate import normal_classes, simulate_cell
from kindsort.engine import Progress, no_progress
from kindsort.jobs.classify2d import classify2d
from kindsort.jobs.classify3d import classify3d
from kindsort.jobs.karyotype import karyotype
from kindsort.jobs.simulate import simulate
from kindsort.options import ComputeOptions
from kindsort.output import PathArg, check_folder

_FOLDERS = ("picks", "states", "picked", "classes", "karyotypes")


@dataclass(frozen=True)
class Showing:
    """One job's outcome on simulated data."""

    job: str
    summary: str
    error: float
    """The share that is sorted wrongly."""
    report: Path


@checked_arguments
def demo(
    output: PathArg = "kindsort-demo",
    *,
    seed: int = 0,
    threads: int | None = None,
    overwrite: bool = False,
    progress: Progress = no_progress,
) -> list[Showing]:
    """Run each job on data that it simulates, in a folder of its own. Nothing is downloaded."""
    for name in _FOLDERS:
        check_folder(Path(output, name), overwrite=overwrite)
    shows: dict[str, Callable[..., Showing]] = {"3D": _states, "2D": _views, "Cells": _cells}
    return [
        show(Path(output), seed, threads, overwrite=overwrite, progress=_labelled(progress, label))
        for label, show in shows.items()
    ]


def _labelled(progress: Progress, label: str) -> Progress:
    return lambda stage, done, total: progress(f"{label}: {stage}", done, total)


def _states(folder: Path, seed: int, threads: int | None, **common: Any) -> Showing:
    truth = simulate(
        folder / "picks",
        phantom="three-state",
        shares=(5, 3, 2),
        particles=3000,
        snr=0.1,
        no_poses=True,
        seed=seed,
        threads=threads,
        **common,
    )
    compute = ComputeOptions(threads, cache="none")
    states = classify3d(truth.star, folder / "states", compute=compute, **common)
    report = folder / "states" / "report.html"
    return Showing("classify3d", states.verdict, truth.error(states.classes), report)


def _views(folder: Path, seed: int, threads: int | None, **common: Any) -> Showing:
    truth = simulate(
        folder / "picked",
        phantom="one-state",
        views=6,
        particles=1200,
        snr=0.15,
        seed=seed,
        threads=threads,
        **common,
    )
    compute = ComputeOptions(threads, cache="none")
    views = classify2d(truth.star, folder / "classes", classes=9, compute=compute, **common)
    assert truth.views is not None
    members = [truth.views[views.classes == number] for number in np.unique(views.classes)]
    error = 1 - sum(np.bincount(own).max() for own in members) / len(truth.views)
    summary = f"{len(truth.views):,} particles in 6 views were aligned into {len(members)} classes."
    return Showing("classify2d", summary, float(error), folder / "classes" / "report.html")


def _cells(folder: Path, seed: int, threads: int | None, **common: Any) -> Showing:
    rng, chromosome_21 = np.random.default_rng(seed), 20
    truths = {"normal": normal_classes(False), "trisomy": [*normal_classes(True), chromosome_21]}
    pictures = {name: simulate_cell(classes, rng) for name, classes in truths.items()}
    cells = karyotype(pictures, folder / "karyotypes", threads=threads, **common).cells
    wrong = [
        call.label != LABELS[index]
        for cell in cells
        for call, index in zip(cell.calls, truths[cell.name], strict=True)
    ]
    summary = f"Two cells are {cells[0].karyotype} and {cells[1].karyotype}."
    return Showing(
        "karyotype", summary, float(np.mean(wrong)), folder / "karyotypes" / "report.html"
    )
