"""Maps or a built-in phantom in; a particle set with known answers out."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from kindsort.arguments import checked_arguments
from kindsort.engine import Engine, Progress, no_progress
from kindsort.errors import InputError, require_choice, require_range
from kindsort.output import PathArg, check_folder, new_folder, write_csv
from kindsort.particles.data.particle_set import as_numbers, row_ranges
from kindsort.particles.io.mrc import read_map, write_mrc, write_stack
from kindsort.particles.io.star import write_star
from kindsort.particles.simulation.blemishes import blemish_names, blemished
from kindsort.particles.simulation.experiment import Experiment
from kindsort.particles.simulation.phantoms import PHANTOMS, WIDTH_ANGSTROM, phantom_maps
from kindsort.particles.simulation.simulator import Simulator
from kindsort.particles.simulation.tables import STACK, given_table, truth_columns

_PIXELS_AT_ONCE = 2**21
_LARGEST = 512


@dataclass(frozen=True)
class Simulation:
    star: Path
    states: np.ndarray
    """(n,) each particle's true state, from 1, or 0 for junk."""
    maps: list[np.ndarray]
    views: np.ndarray | None = None
    """(n,) each particle's view, from 1, if there are only a few; 0 for junk."""
    strays: np.ndarray | None = None
    """(n,) whether each is a molecule with a wrong pose."""
    originals: np.ndarray | None = None
    """(n,) the first row, from 0, that shows the same molecule."""

    def error(self, classes: np.ndarray) -> float:
        """The share of particles outside their state's class, with classes matched one to one.

        Class 0 is right for junk, and for nothing else.
        """
        from scipy.optimize import linear_sum_assignment

        table = np.zeros((classes.max() + 1, self.states.max() + 1))
        np.add.at(table, (classes, self.states), 1)
        matched = table[1:, 1:][linear_sum_assignment(table[1:, 1:], maximize=True)]
        return float(1 - (table[0, 0] + matched.sum()) / len(classes))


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
    blemishes: str | Sequence[str] = (),
    refine_poses: bool = False,
    no_poses: bool = False,
    seed: int = 0,
    threads: int | None = None,
    overwrite: bool = False,
    progress: Progress = no_progress,
) -> Simulation:
    """Write particles.star and particles.mrcs, with truth.csv and the states' maps.

    Each of `maps`, files or cubic arrays, is one state; without any, a phantom is drawn in a `box`
    of 64. `snr` is the signal's variance in the particle over the noise's. The STAR file's
    orientations are off by `pose_error` degrees, root mean square. With `no_poses` it has none,
    like fresh picks, and so too with a number of `views`.

    `blemishes` is "all", or some of neighbours, ice, optics, merged, views, junk, strays, twice and
    hot. `refine_poses` fits the poses to the noisy images, starting from those with `pose_error`.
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
    names = blemish_names(blemishes)
    if (views or no_poses) and refine_poses:
        cause = "a set with --views or --no-poses has no poses"
        raise InputError("--refine-poses", cause, "Drop one of the two")
    volumes, pixel = _states(maps, phantom, box, pixel_size)
    box = len(volumes[0])
    weights = np.ones(len(volumes)) if shares is None else np.array(shares, float)
    if len(weights) != len(volumes) or not (np.isfinite(weights) & (weights > 0)).all():
        raise InputError("--shares", "they do not fit", f"Give {len(volumes)} positive numbers")
    files = [source for source in maps if isinstance(source, str | os.PathLike)]
    check_folder(output, overwrite=overwrite, inputs=files)
    truth = blemished(Experiment.drawn(particles, weights, box, pose_error, seed), names, box, seed)
    seen = None
    if views:
        truth, seen = truth.in_views(views, seed)
        seen = np.where(truth.junk, 0, seen + 1)
    settings = {"particles": particles, "shares": weights / weights.sum(), "snr": snr}
    settings |= {"pixel_size": pixel, "pose_error": pose_error, "views": views, "seed": seed}
    settings |= {"blemishes": list(names), "refine_poses": refine_poses, "no_poses": no_poses}
    record = {"command": "simulate", "inputs": files if maps else [phantom], "settings": settings}
    with new_folder(output, record, overwrite=overwrite) as folder:
        for number, volume in enumerate(volumes, 1):
            write_mrc(folder / f"state_{number:03d}.mrc", volume, pixel)
        with Engine(threads, progress) as engine, engine.stage("Simulating"):
            simulator = Simulator(
                volumes,
                pixel,
                truth,
                snr=snr,
                blemishes=names,
                refine_poses=refine_poses,
                seed=seed,
            )
            chunks = engine.stream(
                simulator.chunk, row_ranges(particles, _PIXELS_AT_ONCE // box**2)
            )
            angles, origins = _write_images(folder / STACK, chunks, pixel)
        truth = replace(truth, given_angles_degrees=angles, given_origins_pixels=origins)
        table = given_table(truth, box, pixel, posed=not (views or no_poses))
        write_star(folder / "particles.star", table)
        answers = truth_columns(truth, table.texts("rlnImageName"), pixel, blemished=bool(names))
        write_csv(folder / "truth.csv", answers | ({} if seen is None else {"view": seen.tolist()}))
    star = Path(output) / "particles.star"
    return Simulation(star, truth.classes, volumes, seen, truth.strays, truth.originals)


def _states(
    maps: Sequence[PathArg | np.ndarray], phantom: str, box: int | None, pixel_size: float | None
) -> tuple[list[np.ndarray], float]:
    if not len(maps):
        require_choice("--phantom", phantom, PHANTOMS)
        box = box or 64
        return phantom_maps(phantom, box), pixel_size or WIDTH_ANGSTROM / box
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


def _write_images(
    path: Path, chunks: Iterator[tuple[np.ndarray, ...]], pixel: float
) -> list[np.ndarray]:
    """Write the chunks' images as they come, and return their (n, 3) angles and (n, 2) origins."""
    poses = []

    def batches() -> Iterator[np.ndarray]:
        for images, *pose in chunks:
            poses.append(pose)
            yield images

    write_stack(path, batches(), pixel)
    return [np.concatenate(parts) for parts in zip(*poses, strict=True)]
