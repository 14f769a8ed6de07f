"""From whatever the user gives to a particle set."""

import os
import re
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from kindsort.arguments import checked_arguments
from kindsort.errors import InputError
from kindsort.output import PathArg
from kindsort.particles.data.images import StackImages, require_finite
from kindsort.particles.data.particle_set import DATASET, ParticleSet, as_numbers
from kindsort.particles.data.stack import require_box
from kindsort.particles.data.star import Star
from kindsort.particles.io.provenance import refined_as_phase_flipped
from kindsort.particles.io.relion import (
    USUAL_OPTICS,
    particles_of,
    read_star,
    relion_table,
)
from kindsort.particles.io.stack_files import (
    STACK_SUFFIXES,
    TIFF,
    image_names,
    open_stack,
    stacks_in,
)
from kindsort.particles.io.star_parser import MOST_PARTICLES
from kindsort.particles.io.values import PHASE_FLIPPED


class Dataset(Protocol):
    """That of cryosparc-tools, which need not be installed."""

    def to_records(self, fixed: bool) -> Any: ...


ParticlesArg = ParticleSet | Dataset | np.ndarray | Sequence[np.ndarray] | PathArg


@checked_arguments
def read_particles(
    source: ParticlesArg,
    *,
    pixel_size: float | None = None,
    passthrough: PathArg | Sequence[PathArg] | None = None,
    phase_flipped: bool = False,
    project_folder: PathArg | None = None,
    missing: list[InputError] | None = None,
) -> ParticleSet:
    """Open a STAR, .cs or Xmipp table, a stack, a folder of images or (n, box, box) numbers.

    Pixels are not read yet. `pixel_size`, in Angstrom, overrides the input's. `passthrough` names
    .cs files to join, if they are not beside the input. `phase_flipped` says so of images whose
    table does not. Given a `missing` list, lost stacks are noted there instead of raised.
    A cryosparc-tools `Dataset` will also do; its stacks' paths start at `project_folder`.
    """
    if pixel_size is not None and not 0.01 <= pixel_size <= 1000:
        raise InputError("--pixel-size", f"{pixel_size:g} is no pixel size", "Give it in Angstrom")
    if isinstance(source, getattr(sys.modules.get("cryosparc.dataset"), "Dataset", ())):
        if passthrough:
            raise InputError(DATASET, "it takes no passthrough", "Join the two with innerjoin")
        particles = _from_dataset(source, project_folder, pixel_size, missing)
        assert particles.table
        return _phase_flipped(particles, particles.table) if phase_flipped else particles
    if project_folder is not None:
        raise InputError("project_folder", "it is for a cryoSPARC Dataset", "Leave it out")
    if isinstance(source, ParticleSet):
        if pixel_size not in (None, source.pixel_size_angstrom) or passthrough or phase_flipped:
            remedy = "Give the options for reading it to read_particles"
            raise InputError(source.source, "the set is read already", remedy)
        if isinstance(source.images, np.ndarray):
            _require_images(source.images)
        return source.checked()
    if not isinstance(source, str | os.PathLike):
        if passthrough or phase_flipped:
            raise InputError("array", "it has no table or CTF", "Give only its pixel_size")
        return _from_array(as_numbers("array", source), pixel_size)
    path = Path(source)
    named = [passthrough] if isinstance(passthrough, str | os.PathLike) else passthrough or ()
    joined = tuple(map(Path, named))
    for file in (path, *joined):
        if not (file.is_file() or file.is_dir()):
            raise InputError(file, "there is no such file", "Check the path")
    suffix = path.suffix.lower()
    if joined and suffix != ".cs":
        raise InputError("--passthrough", f"{path} is not a .cs file", "Drop the option")
    original: Star | np.ndarray | None = None
    if path.is_dir() or suffix in STACK_SUFFIXES:
        table = _listing(path, pixel_size)
    elif suffix == ".cs":
        from kindsort.particles.io.cryosparc import read_joined
        from kindsort.particles.io.cryosparc_table import cryosparc_table

        original, joined = read_joined(path, joined)
        table = cryosparc_table(path, original)
    elif suffix in (".xmd", ".sel"):
        from kindsort.particles.io.xmipp import read_xmipp, xmipp_table

        table = xmipp_table(original := read_xmipp(path))
    else:
        original = table = read_star(path)
    particles = particles_of(table, pixel_size, missing=missing)
    if original is table:
        particles = _as_relion_reads_tiff(particles)
    if phase_flipped or refined_as_phase_flipped(path):
        particles = _phase_flipped(particles, table)
    return replace(particles, original=original, passthrough=joined)


def _from_dataset(
    dataset: Any, project: PathArg | None, pixel_size: float | None, missing: list | None
) -> ParticleSet:
    from kindsort.particles.io.cryosparc import checked_records
    from kindsort.particles.io.cryosparc_table import cryosparc_table

    if not len(dataset):
        raise InputError(DATASET, "it has no particles", "Load an output that has some")
    records = checked_records(np.asarray(dataset.to_records(fixed=True)), Path(DATASET))
    table = cryosparc_table(Path(DATASET), records)
    if project is not None:
        table = replace(table, project_folder=Path(project).absolute())
    return replace(particles_of(table, pixel_size, missing=missing), original=records)


def stack_table(
    source: str, stack: str | Path, count: int, box: int, pixel_size_angstrom: float | None
) -> Star:
    """A table that lists a stack's images, with the optics that RELION insists on."""
    return _table(source, [str(stack)], [count], box, pixel_size_angstrom)


def _table(source: str, names: list[str], counts: list[int], box: int, pixel: float | None) -> Star:
    if sum(counts) > MOST_PARTICLES:
        raise InputError(source, f"it has over {MOST_PARTICLES:,} images", "Split it")
    stack = np.repeat(np.arange(len(names)), counts)
    images = image_names(names, stack, np.concatenate(list(map(np.arange, counts))))
    optics = USUAL_OPTICS | {"rlnImageSize": box} | ({"rlnImagePixelSize": pixel} if pixel else {})
    columns = {label: np.full(len(stack), value) for label, value in optics.items()}
    return relion_table(source, {"rlnImageName": images} | columns)


def _listing(path: Path, pixel_size: float | None) -> Star:
    if path.name.lower().endswith((".star.gz", ".cs.gz", ".xmd.gz")):
        raise InputError(path, "it is a gzipped table", "Unpack it with gunzip")
    stacks = stacks_in(path) if path.is_dir() else [open_stack(path)]
    # Headers call stacks volumes and volumes stacks, so only the shape and the name can tell.
    if stacks[0].count == stacks[0].width and re.search(r"(?i)\.(mrc|map)(\.gz)?$", path.name):
        raise InputError(
            path, "it is a 3D map", "Give particles, or name it .mrcs if it is a stack"
        )
    sizes = {stack.pixel_size_angstrom for stack in stacks}
    if not pixel_size and len(sizes) > 1:
        raise InputError(path, "its files state different pixel sizes", "Add --pixel-size")
    names = [str(stack.path.absolute()) for stack in stacks]
    counts = [stack.count for stack in stacks]
    return _table(str(path), names, counts, stacks[0].width, pixel_size or sizes.pop())


def _phase_flipped(particles: ParticleSet, table: Star) -> ParticleSet:
    if particles.ctf is None:
        return particles
    blocks = [name for name in (table.particle_block, "optics") if table.blocks.get(name)]
    for name in [one for one in blocks if PHASE_FLIPPED in table.blocks[one]] or blocks[-1:]:
        columns = table.blocks[name]
        flags = np.full(len(next(iter(columns.values()))), b"1")
        table = table.with_block(name, columns | {PHASE_FLIPPED: flags})
    ctf = replace(particles.ctf, phase_flipped=np.ones(len(particles), bool))
    return replace(particles, ctf=ctf, table=table)


def _as_relion_reads_tiff(particles: ParticleSet) -> ParticleSet:
    """A STAR file's poses and astigmatism are those of TIFF images turned upside down."""
    images = particles.images
    assert isinstance(images, StackImages)
    stacks = [replace(one, upside_down=one.path.suffix.lower() in TIFF) for one in images.stacks]
    return replace(particles, images=replace(images, stacks=tuple(stacks)))


def _require_images(images: np.ndarray) -> None:
    if images.ndim != 3 or not images.size:
        cause = f"it holds {images.dtype.name} values of shape {images.shape}"
        raise InputError("array", cause, "Give real numbers of shape (particles, box, box)")
    require_box("array", *images.shape[1:])
    require_finite(images, np.arange(len(images)), "array")


def _from_array(images: np.ndarray, pixel_size_angstrom: float | None) -> ParticleSet:
    _require_images(images)
    table = stack_table(
        "array", "particles.mrcs", len(images), images.shape[1], pixel_size_angstrom
    )
    return particles_of(table, pixel_size_angstrom, images)
