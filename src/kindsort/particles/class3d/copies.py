"""Rows that show a molecule again. A copy's noise, met again in its twin, makes a class."""

import numpy as np

from kindsort.particles.class3d.chunks import Chunk, PreparedSet
from kindsort.particles.data.geometry import rotation_matrices
from kindsort.particles.data.particle_set import ParticleSet
from kindsort.particles.fourier.disc import half_disc
from kindsort.particles.preprocess.duplicates import find_duplicates
from kindsort.particles.preprocess.fingerprints import fingerprints

_SAME_POSE_DEGREES, _MOST_COPIES = 3, 240


def original_rows(prepared: PreparedSet) -> np.ndarray:
    """(n,) for each row of a whole input, the first that shows its molecule: listed twice, or
    picked twice. The rows of a symmetry expansion each show another part, and all stay."""
    particles, ids = prepared.particles, prepared.particles.image_ids
    assert particles.angles_degrees is not None
    rotations = rotation_matrices(particles.angles_degrees)
    originals = _listed_twice(ids, rotations)
    if is_subtracted(particles):  # one image gives several, each with another part left in it
        return originals
    prints = prepared.data.join(_fingerprints, box=particles.box, max_shell=prepared.max_shell).T
    firsts = find_duplicates(prepared.data.engine, particles, prints)
    by_image, counts = np.argsort(ids, kind="stable"), np.bincount(ids)
    starts = np.cumsum(counts) - counts
    for row in np.flatnonzero(ids[firsts] != ids):
        image = ids[firsts[row]]
        others = by_image[starts[image] : starts[image] + counts[image]]
        originals[row] = originals[others[np.tensordot(rotations[others], rotations[row]).argmax()]]
    return originals


def is_subtracted(particles: ParticleSet) -> bool:
    """Whether the table names the images that these came from, as RELION's subtraction does."""
    return particles.table is not None and "rlnImageOriginalName" in particles.table.particles


def _listed_twice(image_ids: np.ndarray, rotations: np.ndarray) -> np.ndarray:
    """(n,) for each row, the first that has the same image at nearly the same pose."""
    first, rows = np.arange(len(image_ids)), np.argsort(image_ids, kind="stable")
    ids, rotations = image_ids[rows], rotations[rows]
    for lag in range(1, min(np.bincount(ids).max(), _MOST_COPIES)):
        cosines = (np.einsum("nab,nab->n", rotations[lag:], rotations[:-lag]) - 1) / 2
        same = (ids[lag:] == ids[:-lag]) & (cosines > np.cos(np.radians(_SAME_POSE_DEGREES)))
        first[rows[lag:][same]] = rows[:-lag][same]
    while (first[first] != first).any():
        first = first[first]
    return first


def _fingerprints(chunk: Chunk, *, box: int, max_shell: int) -> np.ndarray:
    return fingerprints(chunk.values, half_disc(box, max_shell)).T
