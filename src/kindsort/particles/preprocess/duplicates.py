"""Molecules that were picked twice, found by the noise that their images share."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from kindsort.engine import Engine
from kindsort.engine.device_arrays import on_host
from kindsort.particles.data.geometry import distance_from_centre
from kindsort.particles.data.particle_set import ParticleSet, row_ranges
from kindsort.particles.fourier.disc import Disc, half_disc
from kindsort.particles.preprocess.fingerprints import (
    HIGHEST_SHELL,
    LOWEST_SHELL,
    fingerprints,
    similar_pairs,
)
from kindsort.particles.preprocess.survey import images_per_chunk

_SAME_SPOT_RADII = 0.6  # molecules that touch are further apart, even flat ones
_LEAST_CORRELATION = 0.7
_LEAST_RIM_POWER = 0.5


def find_duplicates(
    engine: Engine,
    particles: ParticleSet,
    prints: np.ndarray | None = None,
    *,
    radius_pixels: float | None = None,
) -> np.ndarray:
    """(n,) for each row, the first row that shows the same molecule on the same micrograph.

    With the rows' (n, 64) `fingerprints`, only likely pairs are read. The molecule's radius is a
    third of the box unless given. The segments of a filament overlap by design, and are left alone.
    """
    _, firsts, image_of_row = np.unique(particles.image_ids, return_index=True, return_inverse=True)
    images, size = particles[firsts], images_per_chunk(particles.box)
    if prints is None:
        chunks = [images[rows] for rows in row_ranges(len(images), size)]
        prints = np.concatenate(engine.map(_read_fingerprints, chunks))
    else:
        prints = prints[firsts]
    pairs = similar_pairs(engine, images, prints)
    if images.filaments is not None:
        pairs = pairs[np.not_equal(*images.filaments[pairs.T])]
    if len(pairs):
        chunks = [images[pairs[rows].ravel()] for rows in row_ranges(len(pairs), size // 4)]
        reach = _SAME_SPOT_RADII * (radius_pixels or particles.box / 3)
        pairs = pairs[np.concatenate(engine.map(_same_molecule, chunks, reach_pixels=reach))]
    links = sparse.coo_array((np.ones(len(pairs)), tuple(pairs.T)), (len(images),) * 2)
    molecules = connected_components(links, directed=False)[1][image_of_row]
    return np.unique(molecules, return_index=True)[1][molecules]


def _band(box: int) -> Disc:
    return half_disc(box, min(HIGHEST_SHELL, (box - 1) // 2))


def _read_fingerprints(particles: ParticleSet) -> np.ndarray:
    disc = _band(particles.box)
    return fingerprints(disc.transform(particles.read()), disc)


def _same_molecule(pairs: ParticleSet, *, reach_pixels: float) -> np.ndarray:
    """(n,) whether rows 2i and 2i + 1 have the same noise, and their centres on one spot."""
    disc = _band(pairs.box)
    spectra = _whitened(on_host(pairs.read()), disc)
    # The band fits a small box, where all that follows costs the same for any input.
    small = half_disc(2 * int(disc.radius) + 4, disc.radius)
    zoom = small.box / pairs.box
    first, second = spectra[::2], spectra[1::2]
    shifts = _peaks(small.inverse(first * second.conj()))
    # Picks may be far apart and their refined centres still agree, but not the other way round.
    centres = shifts / zoom + pairs.origins_pixels[::2] - pairs.origins_pixels[1::2]
    aligned = small.inverse(first), small.inverse(second * small.shift_phases(shifts))
    return (np.hypot(*centres.T) <= reach_pixels) & _share_noise(*aligned, shifts)


def _whitened(images: np.ndarray, disc: Disc) -> np.ndarray:
    """(n, m) transforms with even power, in which neither hot pixels nor stripes stand out."""
    images = images - images[:, :1, :1]  # so that a blank is exactly zero
    images -= images.mean((1, 2), keepdims=True)
    limit = 5 * np.abs(images).mean((1, 2), keepdims=True)
    spectra = disc.transform(np.clip(images, -limit, limit, out=images))
    amplitudes = np.abs(spectra)
    shells = np.eye(disc.shell.max() + 1, dtype=np.float32)[disc.shell]
    usual = (amplitudes @ (shells / shells.sum(0)))[:, disc.shell]
    # What a filter has emptied is not raised again.
    usual = np.maximum(usual, 0.02 * usual.mean(1, keepdims=True) + 1e-30)
    return spectra * ((disc.shell >= LOWEST_SHELL) / np.maximum(usual, amplitudes / 2.5))


def _peaks(correlations: np.ndarray) -> np.ndarray:
    """(n, box, box) periodic maps -> (n, 2) x and y of their maxima, between pixels."""
    count, box = correlations.shape[:2]
    y, x = np.divmod(correlations.reshape(count, -1).argmax(1), box)
    rows, steps = np.arange(count), np.arange(-1, 2)[:, None]
    lines = correlations[rows, y, (x + steps) % box], correlations[rows, (y + steps) % box, x]
    before, top, after = np.stack(lines, 2)
    vertex = (after - before) / (2 * (2 * top - before - after) + 1e-30)
    return (np.stack([x, y], 1) + box // 2) % box - box // 2 + vertex


def _share_noise(first: np.ndarray, second: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    """(n,) whether whitened images, the second moved by (n, 2) shifts, match around the molecule.

    Like views match only in the middle, and without noise they have little else. A detector's
    pattern matches everywhere, but is the smaller part of each image.
    """
    box = first.shape[-1]
    sources = np.arange(box) - shifts[..., None]
    x, y = ((sources >= 0) & (sources <= box - 1)).transpose(1, 0, 2)
    rim = y[:, :, None] & x[:, None] & (np.abs(distance_from_centre(box, 2) / box - 0.4) < 0.08)
    weights = rim.astype(np.float32)
    shared, *powers = (
        np.einsum("nyx,nyx,nyx->n", one, other, weights) / np.maximum(rim.sum((1, 2)), 1)
        for one, other in ((first, second), (first, first), (second, second))
    )
    correlated = shared > _LEAST_CORRELATION * np.sqrt(powers[0] * powers[1])
    return correlated & (powers[0] > _LEAST_RIM_POWER * (first**2).mean((1, 2)))
