"""Images that show only a piece of the molecule, whose poses a search finds as well as any."""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np

from kindsort.engine.device_arrays import constant, namespace
from kindsort.particles.class3d import tuning
from kindsort.particles.class3d.chunks import Band, Chunk, PreparedSet
from kindsort.particles.class3d.direct import DirectMaps, direct_maps, uncorrected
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
_CUTS_LEAD_BY = 1 / 3  # the noise of its own map costs a real state of 70 images a fifth
_HARMLESS_BELOW, _MOST_SORTS = 0.005, 3


def without_fragments(
    kept: PreparedSet,
    state: ModelState,
    screening: Screening,
    sort: Callable[[PreparedSet, ModelState], Sorting],
) -> tuple[PreparedSet, Sorting, Screening]:
    """`sort`, and set the fragments aside. If they may have shaped the classes, do so again."""
    given = kept.rows
    for sorts_left in reversed(range(_MOST_SORTS)):
        sorting = sort(kept, state)
        whole = ~_are_fragments(kept, state, sorting.labels)
        log.info("%d of the sorted images are fragments", (~whole).sum())
        kept, state = kept.subset(whole), state[whole]
        if not (sorts_left and sorting.real_components) or (~whole).mean() < _HARMLESS_BELOW:
            break
    rows = np.isin(screening.originals, np.setdiff1d(given, kept.rows))
    aside = np.where(rows, Aside.MISFIT, screening.aside)
    probabilities = np.maximum(screening.probabilities, rows / 2)
    screening = replace(screening, aside=aside, probabilities=probabilities)
    return kept, sorting.for_rows(np.flatnonzero(whole)), screening


def _are_fragments(kept: PreparedSet, state: ModelState, labels: np.ndarray) -> np.ndarray:
    """(n,) whether each image lacks a side of its own class's map. Against the mean map, so would
    every state that lacks a part."""
    broken, largest = np.zeros(len(kept), bool), np.bincount(labels).argmax()
    main = _maps_of(kept.subset(labels == largest), state)
    for label in np.unique(labels):
        own = kept.subset(members := labels == label)
        broken[members] = cutting_gains(own, own, state) > _BROKEN_ABOVE
        if label != largest:
            broken[members] |= _are_cut_from(own, main, state)
    return broken


def _are_cut_from(images: PreparedSet, main: DirectMaps, state: ModelState) -> bool:
    """Whether a class is explained better by the `main` map, cut anew for each image, than each of
    its halves is by the other. Fragments that lack about the same side make such a class."""
    uncut, gains = _fits(images, [main], state)
    first = images.image_halves()[0] > 0
    if np.median(gains) < _BROKEN_ABOVE or first.all() or not first.any():
        return False
    own = np.empty(len(images))
    for half in (first, ~first):
        # A few images give their difference from the main map far better than a map of their own.
        other = _maps_of(images.subset(~half), state)
        change = replace(other, spectra=other.spectra - main.spectra)
        own[half] = _fits(images.subset(half), [main, change], state)[0]
    lead = np.median(uncut + gains - own) / np.median(gains)
    log.info("A class of %d falls short of its images' cuts by %.2f of their gain", len(own), lead)
    return bool(lead > _CUTS_LEAD_BY)


def cutting_gains(images: PreparedSet, molecules: PreparedSet, state: ModelState) -> np.ndarray:
    """(n,) the log-likelihood that each image gains if the best side is cut off its view of the
    `molecules`' map; negative for a whole molecule. The state gives only the outline."""
    return _fits(images, [_maps_of(molecules, state)], state)[1]


def _maps_of(molecules: PreparedSet, state: ModelState) -> DirectMaps:
    max_shell = min(state.outline.shell(tuning.WORKING_CYCLES), molecules.max_shell)
    grid, sample = state.grid.with_band(max_shell), molecules.sampled(_SAMPLE_FOR_MAP)
    band, members = Band.flat(grid.box, max_shell), np.ones((1, sample.sum()))
    return direct_maps(molecules.subset(sample).data, grid, band, members)


def _fits(images: PreparedSet, parts: list[DirectMaps], state: ModelState) -> np.ndarray:
    """(2, n) log-likelihoods: of these maps' sum over noise, and of its best cut over the whole."""
    grid, band, outline = parts[0].grid, parts[0].band, state.outline
    volume = np.sum([maps.filtered(0, outline.sphere(grid)) for maps in parts], 0)
    volumes = interleaved([projectable(grid, volume)])
    shared = {"band": band, "grid": grid, "volumes": volumes, "diameter": outline.diameter}
    return images.data.join(_whole_and_cut, **shared) / outline.noise_excess


@cache
def _sides(box: int, diameter: float) -> np.ndarray:
    """(box * box, c) half planes, in an image whose centre is at index 0."""
    x, angles = np.fft.fftfreq(box), np.arange(_DIRECTIONS) * 2 * np.pi / _DIRECTIONS
    along = x[:, None, None] * np.sin(angles) + x[:, None] * np.cos(angles)
    beyond = along[..., None] > np.multiply(_CUTS_DIAMETERS, diameter)
    return beyond.reshape(box**2, -1).astype(np.float32)


def _whole_and_cut(
    chunk: Chunk, *, band: Band, grid: Grid, volumes: np.ndarray, diameter: float
) -> np.ndarray:
    count, xp = len(chunk.values), namespace(volumes)
    slices = band.slices(chunk, uncorrected(count))
    small = half_disc(min(2 * band.max_shell + 2, band.box), band.max_shell)
    image = small.inverse(slices.values)
    model = small.inverse(predicted(slices, grid, volumes, np.ones((count, 1))))
    # The whole plane holds each sample of the half disc twice.
    gains = (model * (model / 2 - image) / 2).reshape(count, -1)
    best = (gains @ constant(xp, _sides(small.box, diameter))).max(1)
    return xp.stack([-gains.sum(1), best])
