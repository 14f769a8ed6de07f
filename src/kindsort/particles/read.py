"""From whatever the user gives to a particle set."""

import os
from pathlib import Path

import numpy as np

from kindsort.errors import InputError
from kindsort.particles.formats.mrc import stack_header
from kindsort.particles.formats.relion import particles_of
from kindsort.particles.formats.star import Star, as_texts, read_star
from kindsort.particles.images import require_finite
from kindsort.particles.particle_set import ParticleSet

ParticlesArg = ParticleSet | np.ndarray | str | os.PathLike[str]

SMALLEST_BOX, LARGEST_BOX = 16, 1024


def read_particles(source: ParticlesArg, *, pixel_size: float | None = None) -> ParticleSet:
    """Open a STAR file, an MRC stack or an (n, box, box) array. Stacks' pixels are not read yet.

    `pixel_size`, in Angstrom, overrides the input's.
    """
    if pixel_size is not None and not 0.01 <= pixel_size <= 1000:
        raise InputError("--pixel-size", f"{pixel_size:g} is no pixel size", "Give it in Angstrom")
    if isinstance(source, ParticleSet):
        if pixel_size not in (None, source.pixel_size_angstrom):
            raise InputError("pixel_size", "the set is read already", "Give it to read_particles")
        return source
    if isinstance(source, np.ndarray):
        particles = _from_array(source, pixel_size)
    elif not (path := Path(source)).is_file():
        raise InputError(path, "there is no such file", "Check the path")
    elif path.suffix.lower() in (".mrc", ".mrcs"):
        count, box, header_size = stack_header(path)
        table = stack_table(str(path), path.absolute(), count, box, pixel_size or header_size)
        particles = particles_of(table, pixel_size)
    else:
        particles = particles_of(read_star(path), pixel_size)
    if not SMALLEST_BOX <= particles.box <= LARGEST_BOX:
        remedy = f"Extract particles in a box of {SMALLEST_BOX} to {LARGEST_BOX} pixels"
        raise InputError(particles.source, f"its box is {particles.box} pixels", remedy)
    return particles


def stack_table(
    source: str, stack: str | Path, count: int, box: int, pixel_size_angstrom: float | None
) -> Star:
    """A table that lists a stack's images, with the optics that RELION insists on."""
    optics = {
        "rlnOpticsGroup": 1,
        "rlnOpticsGroupName": "opticsGroup1",
        "rlnVoltage": 300.0,
        "rlnSphericalAberration": 2.7,
        "rlnAmplitudeContrast": 0.1,
        "rlnImageSize": box,
        "rlnImageDimensionality": 2,
    } | ({"rlnImagePixelSize": pixel_size_angstrom} if pixel_size_angstrom else {})
    rows = {
        "rlnImageName": as_texts([f"{n:06d}@{stack}" for n in range(1, count + 1)]),
        "rlnOpticsGroup": ["1"] * count,
    }
    return Star(
        source, {"optics": {k: as_texts([v]) for k, v in optics.items()}, "particles": rows}
    )


def _from_array(images: np.ndarray, pixel_size_angstrom: float | None) -> ParticleSet:
    if images.ndim != 3 or images.shape[1] != images.shape[2] or not images.size:
        raise InputError("array", f"its shape is {images.shape}", "Give (particles, box, box)")
    require_finite(images, np.arange(len(images)), "array")
    table = stack_table("array", "particles.mrcs", *images.shape[:2], pixel_size_angstrom)
    return particles_of(table, pixel_size_angstrom, images)
