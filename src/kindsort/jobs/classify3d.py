"""Particles in; their states, maps and report out."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from kindsort.engine import Progress, no_progress
from kindsort.jobs.particle_run import engine_for, particle_record
from kindsort.jobs.particle_tables import check_output, pose_columns, write_particles
from kindsort.options import (
    DEFAULT_COMPUTE,
    DEFAULT_READING,
    ComputeOptions,
    ReadOptions,
    flat_options,
)
from kindsort.output import PathArg, new_folder, write_csv
from kindsort.particles.class3d.memory import writing_bytes
from kindsort.particles.class3d.molecules import sort_molecules
from kindsort.particles.class3d.result import States
from kindsort.particles.class3d.settings import Settings3D, check
from kindsort.particles.io.mask import read_mask, read_reference
from kindsort.particles.io.mrc import write_mrc
from kindsort.particles.io.read import ParticlesArg, read_particles
from kindsort.report.states import write_report


@flat_options()
def classify3d(
    particles: ParticlesArg,
    output: PathArg | None = None,
    *,
    classes: int | None = None,
    mask: PathArg | np.ndarray | None = None,
    method: str = "default",
    symmetry: str = "C1",
    poses: str = "auto",
    reference: PathArg | np.ndarray | Sequence[PathArg | np.ndarray] = (),
    flip_hand: bool = False,
    reading: ReadOptions = DEFAULT_READING,
    no_ctf: bool = False,
    diameter: float | None = None,
    resolution: float | None = None,
    volumes: int = 1000,
    eigenvolumes: int = 5,
    seed: int = 0,
    compute: ComputeOptions = DEFAULT_COMPUTE,
    overwrite: bool = False,
    progress: Progress = no_progress,
) -> States:
    """Sort particles into their structural states.

    `poses` is "keep", "refine" or "search"; "auto" refines any that the input has. A search starts
    from nothing, and from any `reference` maps. `flip_hand` mirrors the poses and so the maps.

    The number of `classes`, the `diameter` and the finest `resolution` to sort by are worked out
    unless given; lengths are in Angstrom. `mask`, a map of the particles' box, limits the sorting
    to a region. `method="bootstrap"` is the published method, with this many resampled `volumes`
    and `eigenvolumes`. The results are written only if `output` names a folder.
    """
    found = read_particles(particles, **vars(reading))
    settings = Settings3D(
        classes,
        method,
        symmetry,
        diameter,
        resolution,
        volumes,
        eigenvolumes,
        seed,
        no_ctf,
        poses,
        flip_hand,
    )
    given = (
        [reference] if isinstance(reference, str | os.PathLike | np.ndarray) else list(reference)
    )
    check(found, settings, masked=mask is not None, references=len(given))
    references = [read_reference(one, found) for one in given]
    region = None if mask is None else read_mask(mask, found)
    map_files = [Path(one) for one in (mask, *given) if isinstance(one, str | Path)]
    if output is not None:
        check_output(output, found, overwrite=overwrite, others=map_files)
    with engine_for(found, compute, progress, output) as engine:
        states = replace(sort_molecules(engine, found, settings, region, references), mask=region)
        if output is None:
            return states
        states = replace(states, report=Path(output) / "report.html")
        record = particle_record(
            "classify3d",
            found,
            reading,
            compute,
            engine,
            settings=vars(settings),
            found=_findings(states),
            others=map_files,
        )
        with new_folder(output, record, overwrite=overwrite) as folder, engine.stage("Writing"):
            writers: list[Callable] = [write_report, _write_maps, _write_tables]
            writers += [partial(_write_class, index=index) for index in range(len(states.maps))]
            with engine.using(bytes_per_call=writing_bytes(found.box)):
                engine.map_threads(lambda write: write(folder, states), writers)
    return states


def _findings(states: States) -> dict[str, Any]:
    sorting = states.sorting
    return {
        "verdict": states.verdict,
        "kind": states.kind,
        "classes": len(states.maps),
        "classes_by_molecule": [len(one.maps) for one in states.molecules or [states]],
        "states": sorting.selection.classes if states.kind in ("one", "discrete") else None,
        "cause": sorting.selection.doubt if states.kind == "undecided" else None,
        "smallest_part": round(states.smallest_part, 4) if states.kind == "one" else None,
        "warnings": states.warnings,
        "aside": states.aside_counts,
        "copies": states.copies.sum(),
        "sizes": states.sizes,
        "expected_error": round(states.expected_error, 5),
        "class_resolutions_angstrom": np.round(states.resolutions_angstrom, 2),
        "real_components": sorting.real_components,
        "eigenvalues": sorting.eigenvalues,
        "noise_eigenvalues": sorting.noise_eigenvalues,
        "symmetry": sorting.grid.symmetry,
        "dark": states.dark,
        "diameter_angstrom": round(states.diameter_angstrom, 1),
        "resolution_angstrom": round(states.width_angstrom / sorting.max_shell, 2),
        "angle_error_degrees": sorting.angle_error_degrees,
        "pose_search": states.pose_search and states.pose_search.findings,
    }


def _write_tables(folder: Path, states: States) -> None:
    assert states.report
    output = states.report.parent
    in_star = {"rlnRandomSubset": states.halves} if states.copies.any() else {}
    if states.new_poses:
        in_star |= pose_columns(states.particles) | {"rlnRandomSubset": states.halves}
    in_csv = {k: v.tolist() for k, v in (states.score_columns | {"aside": states.aside}).items()}
    write_particles(
        folder, output, states.particles, states.classes, states.confidence, in_star, in_csv
    )
    curves = {f"class_{n:03d}": m.fsc[1:].round(4).tolist() for n, m in enumerate(states.maps, 1)}
    shells = np.arange(1, states.particles.box // 2 + 1)
    resolutions = (states.width_angstrom / shells).round(3).tolist()
    write_csv(folder / "fsc.csv", {"resolution_angstrom": resolutions} | curves)


def _write_maps(folder: Path, states: States) -> None:
    """The maps that are not a class's."""
    _write_map(folder, states, "mean", states.mean_map)
    _write_map(folder, states, "variance", states.variance_map())
    for index in range(states.coordinates.shape[1]):
        _write_map(folder, states, f"eigenvolume_{index + 1:03d}", states.eigenvolume(index))
    for index in range(states.sorting.real_components):
        for step, volume in enumerate(states.series(index), 1):
            _write_map(folder, states, f"series_z{index + 1}_{step}", volume)


def _write_class(folder: Path, states: States, index: int) -> None:
    found, name = states.maps[index], f"class_{index + 1:03d}"
    _write_map(folder, states, name, found.whole)
    for half, volume in enumerate(found.halves, 1):
        _write_map(folder, states, f"half{half}_{name}", volume)


def _write_map(folder: Path, states: States, name: str, volume: np.ndarray) -> None:
    write_mrc(folder / f"{name}.mrc", volume, states.width_angstrom / len(volume))
