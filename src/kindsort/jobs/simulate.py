"""Maps or a built-in phantom in; a particle set with known answers out."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from kindsort.arguments import checked_arguments
from kindsort.engine import Engine, Progress, no_progress
from kindsort.errors import InputError, require_choice, require_range
from kindsort.output import PathArg, check_folder, new_folder, write_csv
from kindsort.particles.data.particle_set import as_numbers, row_ranges
from kindsort.particles.fourier.projector import Projector
from kindsort.particles.io.mrc import read_map, write_mrc, write_stack
from kindsort.particles.io.read import stack_table
from kindsort.particles.io.star import write_star
from kindsort.particles.io.values import ANGLES, ORIGINS
from kindsort.particles.simulation.experiment import PER_MICROGRAPH, Experiment
from kindsort.particles.simulation.phantoms import PHANTOMS, phantom_maps

_PHANTOM_WIDTH_ANGSTROM = 320
_PIXELS_AT_ONCE = 2**21
_LARGEST = 512


@dataclass(frozen=True)
class Simulation:
    star: Path
    states: np.ndarray
    """(n,) each particle's true state, from 1."""
    maps: list[np.ndarray]
    views: np.ndarray | None = None
    """(n,) each particle's view, from 1, if there are only a few."""

    def error(self, classes: np.ndarray) -> float:
        """The share of particles outside their state's class, with classes matched one to one."""
        from scipy.optimize import linear_sum_assignment

        table = np.zeros((classes.max() + 1, self.states.max()))
        np.add.at(table, (classes, self.states - 1), 1)
        table = table[1:]  # a particle that was set aside is in no state's class
        return float(1 - table[linear_sum_assignment(table, maximize=True)].sum() / len(classes))


@checked_arguments
def simulate(
    output: PathArg,
    maps: Sequence[PathArg | np.ndarray] = (),
    *,
    phantom: str = "two-state",
    particles: int = 5000,
    box: int | None = None,
    pixel_size: float | None = None,
    shares: Sequence[float] | None = None,
    snr: float = 0.05,
    pose_error: float = 3.0,
    views: int | None = None,
    seed: int = 0,
    threads: int | None = None,
    overwrite: bool = False,
    progress: Progress = no_progress,
) -> Simulation:
    """Write particles.star and particles.mrcs, with truth.csv and the states' maps.

    Each of `maps`, files or cubic arrays, is one state; without any, a phantom is drawn in a `box`
    of 64. `snr` is the signal's variance in the particle over the noise's. The STAR file's
    orientations are off by `pose_error` degrees, root mean square. With a number of `views`, it
    has no poses, as freshly picked particles have none.
    """
    require_range("--particles", particles, 1, 10**7)
    require_range("--box", box, 16, _LARGEST)
    require_range("--pixel-size", pixel_size, 0.1, 100)
    require_range("--snr", snr, 1e-6, 1e6)
    require_range("--pose-error", pose_error, 0, 90)
    require_range("--views", views, 1, 1000)
    if len(maps) and isinstance(maps[0], np.ndarray) and maps[0].ndim == 2:  # one map's sections
        maps = [np.array(maps)]
    require_range("the number of maps", len(maps), 0, 32)
    volumes, pixel = _states(maps, phantom, box, pixel_size)
    weights = np.ones(len(volumes)) if shares is None else np.array(shares, float)
    if len(weights) != len(volumes) or not (np.isfinite(weights) & (weights > 0)).all():
        raise InputError("--shares", "they do not fit", f"Give {len(volumes)} positive numbers")
    files = [source for source in maps if isinstance(source, str | os.PathLike)]
    check_folder(output, overwrite=overwrite, inputs=files)
    experiment = Experiment.drawn(particles, weights, len(volumes[0]), pose_error, seed)
    seen = None
    if views:
        experiment, seen = experiment.in_views(views, seed)
        seen += 1
    settings = {"particles": particles, "shares": weights / weights.sum(), "snr": snr}
    settings |= {"pixel_size": pixel, "pose_error": pose_error, "views": views, "seed": seed}
    record = {"command": "simulate", "inputs": files if maps else [phantom], "settings": settings}
    with new_folder(output, record, overwrite=overwrite) as folder:
        for number, volume in enumerate(volumes, 1):
            write_mrc(folder / f"state_{number:03d}.mrc", volume, pixel)
        _write_tables(folder, experiment, seen, len(volumes[0]), pixel)
        with Engine(threads, progress) as engine, engine.stage("Simulating"):
            projector = Projector(volumes, pixel)
            chunks = row_ranges(particles, _PIXELS_AT_ONCE // len(volumes[0]) ** 2)
            gain = experiment.gain(projector, snr)
            images = engine.stream(
                experiment.noisy, chunks, projector=projector, gain=gain, seed=seed
            )
            write_stack(folder / "particles.mrcs", images, pixel)
    return Simulation(Path(output) / "particles.star", experiment.states + 1, volumes, seen)


def _states(
    maps: Sequence[PathArg | np.ndarray], phantom: str, box: int | None, pixel_size: float | None
) -> tuple[list[np.ndarray], float]:
    if not len(maps):
        require_choice("--phantom", phantom, PHANTOMS)
        box = box or 64
        return phantom_maps(phantom, box), pixel_size or _PHANTOM_WIDTH_ANGSTROM / box
    volumes = []
    for source in maps:
        if isinstance(source, str | os.PathLike):
            name, (volume, header_size) = str(source), read_map(Path(source), _LARGEST)
        else:
            name, header_size = "maps", None
            volume = np.atleast_1d(as_numbers("maps", source)).astype(np.float32)
        box, pixel_size = box or len(volume), pixel_size or header_size
        if volume.shape != (box,) * 3 or not np.isfinite(volume).all() or not volume.any():
            cause = f"it is not a map of {box} voxels a side with density in it"
            raise InputError(name, cause, "Give maps of one size, and no other --box")
        if not pixel_size:
            raise InputError(name, "it gives no pixel size", "Add --pixel-size")
        volumes.append(volume)
    assert pixel_size
    return volumes, pixel_size


def _write_tables(
    folder: Path, experiment: Experiment, views: np.ndarray | None, box: int, pixel: float
) -> None:
    n, ctf = len(experiment.states), experiment.ctf
    given = np.hstack([experiment.given_angles_degrees, experiment.given_origins_pixels * pixel])
    columns = dict(zip((*ANGLES, *ORIGINS), given.T, strict=True)) if views is None else {}
    columns |= {
        "rlnDefocusU": ctf.defocus_u_angstrom,
        "rlnDefocusV": ctf.defocus_v_angstrom,
        "rlnDefocusAngle": ctf.defocus_angle_degrees,
        "rlnMicrographName": np.array([f"{i // PER_MICROGRAPH + 1:05d}.mrc" for i in range(n)]),
    }
    table = stack_table("simulation", "particles.mrcs", n, box, pixel).with_columns(columns)
    write_star(folder / "particles.star", table)
    truth = {"image": table.texts("rlnImageName"), "state": (experiment.states + 1).tolist()}
    poses = np.hstack([experiment.angles_degrees, experiment.origins_pixels * pixel])
    truth |= zip((*ANGLES, *ORIGINS), poses.T.round(4).tolist(), strict=True)
    write_csv(folder / "truth.csv", truth | ({} if views is None else {"view": views.tolist()}))
