"""Simulate, sort, and compare with the truth."""

from dataclasses import dataclass
from pathlib import Path

from kindsort.engine import Progress, no_progress
from kindsort.jobs.classify3d import classify3d
from kindsort.jobs.simulate import simulate
from kindsort.output import PathArg, check_folder, new_folder


@dataclass(frozen=True)
class Showing:
    """One job's outcome on simulated data."""

    job: str
    summary: str
    error: float
    """The share that is sorted wrongly."""
    report: Path


def demo(
    output: PathArg = "kindsort-demo",
    *,
    seed: int = 0,
    threads: int | None = None,
    overwrite: bool = False,
    progress: Progress = no_progress,
) -> list[Showing]:
    """Run kindsort on data that it simulates; nothing is downloaded."""
    check_folder(output, overwrite=overwrite)
    record = {"command": "demo", "settings": {"seed": seed}}
    with new_folder(output, record, overwrite=overwrite) as folder:
        truth = simulate(
            folder / "particles",
            phantom="three-state",
            shares=(0.5, 0.3, 0.2),
            particles=6000,
            snr=0.08,
            seed=seed,
            threads=threads,
            progress=progress,
        )
        states = classify3d(truth.star, folder / "states", threads=threads, progress=progress)
    report = Path(output) / "states" / "report.html"
    return [Showing("classify3d", states.verdict, truth.error(states.classes), report)]
