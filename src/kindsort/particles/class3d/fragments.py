"""Images that show only a piece of the molecule, whose poses a search finds as well as any."""

import logging
from dataclasses import replace
from functools import cache

import numpy as np

from kindsort.engine.device_arrays import constant, namespace
from kindsort.particles.class3d import tuning
from kindsort.particles.class3d.chunks import Band, Chunk, PreparedSet
from kindsort.particles.class3d.direct import direct_maps, uncorrected
from kindsort.particles.class3d.misfits import Aside
from kindsort.particles.class3d.result import Screening
from kindsort.particles.class3d.sorting import Sorting
from kindsort.particles.class3d.state import ModelState
from kindsort.particles.fourier.disc import half_disc
from kindsort.particles.fourier.grid import Grid
from kindsort.particles.fourier.slices import interleaved, projectable
from kindsort.particles.poses.images import predicted

log = logging.getLogger(__name__)

_SAMPLE_FOR_MAP = 5000
_DIRECTIONS, _CUTS_DIAMETERS = 16, (-0.1, 0.0, 0.08, 0.16, 0.24)
_BROKEN_ABOVE = 6.0  # one whole molecule in some hundreds gains this much


def without_fragments(
    kept: PreparedSet, state: ModelState, sorting: Sorting, screening: Screening
) -> tuple[PreparedSet, Sorting, Screening]:
    """With the images set aside that lack a side of their own class's map. Against the mean map,
    so would every state that lacks a part."""
    broken = np.zeros(len(kept), bool)
    for label in np.unique(sorting.labels):
        own = kept.subset(members := sorting.labels == label)
        broken[members] = cutting_gains(own, own, state) > _BROKEN_ABOVE
    log.info("%d of the sorted images are fragments", broken.sum())
    rows = np.isin(screening.originals, kept.rows[broken])
    aside = np.where(rows, Aside.MISFIT, screening.aside)
    probabilities = np.maximum(screening.probabilities, rows / 2)
    screening = replace(screening, aside=aside, probabilities=probabilities)
    return kept.subset(~broken), sorting.for_rows(np.flatnonzero(~broken)), screening


def cutting_gains(images: PreparedSet, molecules: PreparedSet, state: ModelState) -> np.ndarray:
    """(n,) the log-likelihood that each image gains if the best side is cut off its view of the
    `molecules`' map; negative for a whole molecule. The state gives only the outline."""
    outline = state.outline
    max_shell = min(outline.shell(tuning.WORKING_CYCLES), images.max_shell)
    grid, sample = state.grid.with_band(max_shell), molecules.sampled(_SAMPLE_FOR_MAP)
    members = np.ones((1, sample.sum()))
    maps = direct_maps(molecules.subset(sample).data, grid, Band.flat(grid.box, max_shell), members)
    volumes = interleaved([projectable(grid, maps.filtered(0, outline.sphere(grid)))])
    shared = {"band": maps.band, "grid": grid, "volumes": volumes, "diameter": outline.diameter}
    return images.data.join(_gain_by_cutting, **shared) / outline.noise_excess


@cache
def _sides(box: int, diameter: float) -> np.ndarray:
    """(box * box, c) half planes, in an image whose centre is at index 0."""
    x, angles = np.fft.fftfreq(box), np.arange(_DIRECTIONS) * 2 * np.pi / _DIRECTIONS
    along = x[:, None, None] * np.sin(angles) + x[:, None] * np.cos(angles)
    beyond = along[..., None] > np.multiply(_CUTS_DIAMETERS, diameter)
    return beyond.reshape(box**2, -1).astype(np.float32)


def _gain_by_cutting(
    chunk: Chunk, *, band: Band, grid: Grid, volumes: np.ndarray, diameter: float
) -> np.ndarray:
    count, xp = len(chunk.values), namespace(volumes)
    slices = band.slices(chunk, uncorrected(count))
    small = half_disc(min(2 * band.max_shell + 2, band.box), band.max_shell)
    image = small.inverse(slices.values)
    model = small.inverse(predicted(slices, grid, volumes, np.ones((count, 1))))
    # The whole plane holds each sample of the half disc twice.
    gains = (model * (model / 2 - image) / 2).reshape(count, -1)
    return (gains @ constant(xp, _sides(small.box, diameter))).max(1)
