"""Picked particles in; a map of class averages and each particle's class and pose out."""

from pathlib import Path
from typing import Any

import numpy as np

from kindsort.engine import Progress, no_progress
from kindsort.errors import InputError, require_choice
from kindsort.jobs.particle_run import engine_for, particle_record
from kindsort.jobs.particle_tables import (
    check_output,
    origin_columns,
    require_unmirrored,
    write_particles,
)
from kindsort.learn.som_grid import SomGrid
from kindsort.options import (
    DEFAULT_COMPUTE,
    DEFAULT_READING,
    ComputeOptions,
    ReadOptions,
    flat_options,
)
from kindsort.output import PathArg, new_folder, write_csv
from kindsort.particles.class2d.classify import Views, classify, usual_class_count
from kindsort.particles.data.particle_set import ParticleSet
from kindsort.particles.io.mrc import write_mrc
from kindsort.particles.io.read import ParticlesArg, read_particles
from kindsort.report.classify2d import write_report

FEWEST_PARTICLES, MOST_CLASSES = 20, 400


@flat_options()
def classify2d(
    particles: ParticlesArg,
    output: PathArg | None = None,
    *,
    classes: int | None = None,
    map_shape: tuple[int, int] | None = None,
    align: str = "full",
    method: str = "default",
    reading: ReadOptions = DEFAULT_READING,
    diameter: float | None = None,
    seed: int = 0,
    compute: ComputeOptions = DEFAULT_COMPUTE,
    overwrite: bool = False,
    progress: Progress = no_progress,
) -> Views:
    """Sort particles into their views with a self-organizing map, with no reference.

    `particles` is a STAR file, a stack or an (n, box, box) array. Give `classes` or `map_shape`,
    (rows, columns), or neither. With `align="none"` the input's angles and origins are applied and
    none are searched. `method="kohonen"` is the published map. Lengths are in Angstrom.
    """
    require_choice("--align", align, ("full", "none"))
    require_choice("--method", method, ("default", "kohonen"))
    found = read_particles(particles, **vars(reading))
    if align == "none":
        require_unmirrored(found)
    grid = _grid(found, classes, map_shape, method)
    radius = radius_in_pixels(found, diameter)
    if output is not None:
        check_output(output, found, overwrite=overwrite)
    with engine_for(found, compute, progress, output) as engine:
        views = classify(
            engine,
            found,
            grid,
            published=method == "kohonen",
            aligning=align == "full",
            radius_pixels=radius,
            seed=seed,
        )
    if output is not None:
        settings = {
            "classes": classes,
            "map": map_shape,
            "align": align,
            "method": method,
            "diameter": diameter,
            "seed": seed,
        }
        findings = {
            "dark": views.dark,
            "diameter_pixels": round(views.diameter_pixels, 1),
            "classes": grid.nodes,
            "map": [grid.rows, grid.columns],
            "good_classes": np.flatnonzero(views.good) + 1,
            "unlike_classes": np.flatnonzero(views.unlike) + 1,
            "set_aside": np.count_nonzero(views.classes == 0),
        }
        record = particle_record(
            "classify2d", found, reading, compute, engine, settings=settings, found=findings
        )
        with new_folder(output, record, overwrite=overwrite) as folder:
            _write(folder, output, found, views, aligned=align == "full")
            write_report(
                folder / "report.html", views, Path(found.source).name, settings, Path(output)
            )
    return views


def radius_in_pixels(particles: ParticleSet, diameter_angstrom: float | None) -> float | None:
    if diameter_angstrom is None:
        return None
    if not (pixel := particles.pixel_size_angstrom):
        raise InputError("--diameter", "the input gives no pixel size", "Add --pixel-size")
    low, high = max(8, particles.box / 8) * pixel, particles.box * pixel
    if not low <= diameter_angstrom <= high * 1.001:
        cause = f"{diameter_angstrom:g} does not suit a box of {high:g} Angstrom"
        raise InputError("--diameter", cause, f"Give {low:g} to {high:g} Angstrom")
    return diameter_angstrom / pixel / 2


def _grid(
    particles: ParticleSet, classes: int | None, shape: tuple[int, int] | None, method: str
) -> SomGrid:
    count = len(particles)
    if count < FEWEST_PARTICLES:
        cause = f"it has {count} particles, too few to classify"
        raise InputError(particles.source, cause, f"Give at least {FEWEST_PARTICLES}")
    if classes is not None and shape is not None:
        raise InputError("--classes", "--map sets the number of classes too", "Give one of them")
    if shape is not None:
        classes = shape[0] * shape[1] if min(shape) > 0 else 0
    elif classes is None:
        classes = min(25, count // 2) if method == "kohonen" else usual_class_count(count)
    most = min(MOST_CLASSES, count // 2)
    if not 1 <= classes <= most:
        cause = f"{classes} classes cannot be made from {count} particles"
        raise InputError("--map" if shape else "--classes", cause, f"Ask for 1 to {most}")
    return SomGrid(classes, shape[1]) if shape else SomGrid.holding(classes)


def class_table(views: Views) -> dict[str, Any]:
    """The columns of classes.csv."""
    row, column = np.divmod(np.arange(views.grid.nodes), views.grid.columns)
    unit = "angstrom" if views.pixel_size_angstrom else "pixels"
    resolutions = views.resolutions_pixels * (views.pixel_size_angstrom or 1)
    return {
        "class": range(1, views.grid.nodes + 1),
        "row": row + 1,
        "column": column + 1,
        "count": views.counts,
        "score": [f"{score:.1f}" for score in views.scores],
        "good": [str(good).lower() for good in views.good],
        f"resolution_{unit}": ["" if np.isnan(value) else f"{value:.1f}" for value in resolutions],
        "symmetry": views.symmetries,
        "u_matrix": [f"{height:.2f}" for height in views.u_matrix],
        "unlike": [str(unlike).lower() for unlike in views.unlike],
    }


def _write(
    folder: Path, output: PathArg, particles: ParticleSet, views: Views, aligned: bool
) -> None:
    assert particles.table
    poses = {"rlnAnglePsi": views.psi_degrees} | origin_columns(particles, views.origins_pixels)
    pixel = views.pixel_size_angstrom
    if not aligned:
        poses = {label: poses[label] for label in poses if label not in particles.table.particles}
    row, column = np.divmod(views.classes - 1, views.grid.columns)
    columns = {
        "row": (row + 1).tolist(),
        "column": np.where(views.classes, column + 1, 0).tolist(),
        "psi_degrees": views.psi_degrees.astype(float).round(2).tolist(),
        "origin_x_pixels": views.origins_pixels[:, 0].round(2).tolist(),
        "origin_y_pixels": views.origins_pixels[:, 1].round(2).tolist(),
        "score": np.append(0, views.scores.astype(float).round(1))[views.classes].tolist(),
        "aside": np.where(views.classes, "", "misfit").tolist(),
    }
    write_particles(folder, output, particles, views.classes, views.probabilities, poses, columns)
    write_csv(folder / "classes.csv", class_table(views))
    write_mrc(folder / "classes.mrcs", views.averages, pixel)
    write_mrc(folder / "eigenimages.mrcs", views.eigenimages, pixel)
    for name, codes in views.codes.items():
        path = folder / ("codes.mrcs" if name == "last" else f"{name}_codes.mrcs")
        write_mrc(path, codes, pixel and pixel * particles.box / codes.shape[-1])
