"""States that only fine detail shows, sought band by band out to the data's limit.

Each band is looked at in a sample of the particles. Only a place that stands out there, or the
user's mask, is cut out of all the images and sorted, in a box of its own.
"""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from kindsort.engine.device_arrays import namespace, on_host
from kindsort.engine.held import HeldChunks
from kindsort.particles.class3d import components, passes, tuning
from kindsort.particles.class3d.chunks import Band, Chunk, PreparedSet, chunk_of, prepared
from kindsort.particles.class3d.combining import follows_a_motion, is_new
from kindsort.particles.class3d.focus import Focus, focused
from kindsort.particles.class3d.hotspots import find_hotspots
from kindsort.particles.class3d.memory import detail_bytes
from kindsort.particles.class3d.noise import unfiltered_shells
from kindsort.particles.class3d.polishing import polished
from kindsort.particles.class3d.refining import at_fitted_poses
from kindsort.particles.class3d.regions import Mask, Region, find_regions
from kindsort.particles.class3d.state import ModelState
from kindsort.particles.class3d.terms import TERM_ROWS
from kindsort.particles.class3d.updates import (
    fit_consensus,
    residuals,
    score,
    scoring_volumes,
    update_volumes,
)
from kindsort.particles.data.particle_set import ParticleSet, row_ranges
from kindsort.particles.fourier.grid import Grid

log = logging.getLogger(__name__)

_SAMPLES_AT_ONCE, _IN_SMALL_CHUNK = 2**21, 1000


@dataclass(frozen=True)
class Detail:
    regions: list[Region]
    """New ones, each with separate states."""
    evidence: list[np.ndarray]
    """(s, n) probabilities from fine detail alone: theirs, and any for known states in a mask."""
    searched_shell: int
    """How far the search went, in Fourier pixels."""
    sorted_shell: int
    """The finest that the evidence rests on."""


@dataclass(frozen=True)
class _Band:
    shells: range
    residuals: Callable[[], HeldChunks]
    """Of the sample."""
    cut_out: Callable[[Focus], HeldChunks]
    """All the particles, as `focused` chunks."""


def search_detail(
    kept: PreparedSet,
    state: ModelState,
    known: Sequence[Region],
    *,
    limit: int,
    mask: np.ndarray | None,
    seed: int,
) -> Detail:
    """What `state` and its `known` regions leave, out to shell `limit` at most."""
    outline, regions, evidence = state.outline, list(known), []
    searched, used, chosen = state.max_shell, 0, kept.sampled(tuning.PARTICLES_FOR_HOTSPOTS)
    if mask is not None:
        centre, diameter = _sphere_around(outline.grid, mask)
        limit = min(limit, round(tuning.POLISHING_CYCLES / diameter))
    for band in _bands(kept, state, chosen, limit, masked=mask is not None):
        ends, searched = (band.shells[0], band.shells[-1]), band.shells[-1]
        if mask is None:
            left = band.residuals()
            foci = find_hotspots(left, band.shells, outline, [region.mask for region in regions])
        else:
            foci = [Focus(outline.grid.box, centre, diameter, ends)]
        for focus in foci:
            sort = partial(_sorted, focus=focus, dark=outline.dark, mask=mask, seed=seed)
            if mask is None:  # what stood out in the sample must show there, and be new
                sample = kept.particles[np.flatnonzero(chosen)], kept.rows[chosen]
                cut = PreparedSet(left.derive(focused, focus=focus), *sample, focus.max_shell)
                theirs = [region.for_rows(np.flatnonzero(chosen)) for region in regions]
                found = [region for region in sort(cut) if is_new(region, theirs)]
            if mask is not None or (found and not chosen.all()):
                found = sort(replace(kept, data=band.cut_out(focus), max_shell=focus.max_shell))
            for region in found:
                if not follows_a_motion(region, regions):
                    regions += [region] * is_new(region, regions)
                    evidence.append(region.probabilities)
                    used = ends[1]
    return Detail(regions[len(known) :], evidence, searched, used)


def _bands(
    kept: PreparedSet, state: ModelState, chosen: np.ndarray, limit: int, *, masked: bool
) -> Iterator[_Band]:
    """The rest of the state's own band, and then octaves for as long as the mean has signal.

    The sample is the (n,) `chosen`.
    """
    engine = kept.data.engine
    first, last = state.outline.shell(tuning.SEARCH_CYCLES), state.max_shell
    if last >= tuning.NARROWEST_BAND * first and not masked:  # a mask was searched to the last
        yield _Band(
            range(first, last + 1),
            lambda: residuals(kept.subset(chosen).data, state[chosen], state.max_shell),
            lambda focus: residuals(kept.data, state, state.max_shell).derive(focused, focus=focus),
        )
    if limit < tuning.NARROWEST_BAND * last:
        return
    particles, model = at_fitted_poses(kept.particles, state.nuisances), state
    limit = unfiltered_shells(particles, limit)
    while limit >= tuning.NARROWEST_BAND * (last := model.max_shell):
        top = limit if limit < 2 * last * tuning.NARROWEST_BAND else 2 * last
        signal = model.signal_by_shell(model.mean[None])[round(0.8 * last) :].mean() * (top - last)
        log.info("Shells %d to %d may hold a signal of %.0f in each image", last + 1, top, signal)
        model = ModelState.blank(state.outline, int(chosen.sum()), top)
        shared_bytes, call_bytes = detail_bytes(model.grid)
        if signal < tuning.LEAST_SIGNAL_IN_BAND or shared_bytes + call_bytes > engine.free_bytes:
            return
        with engine.using(bytes_per_call=call_bytes, shared_bytes=shared_bytes):
            sample = prepared(engine, particles[np.flatnonzero(chosen)], top).data
            band = replace(model.band, weights=(np.arange(top + 1) > last) * 1.0)
            nuisances = state.nuisances.remaining(model.count)
            model = update_volumes(sample, replace(model, band=band, nuisances=nuisances))[0]
            scored = score(sample, model)
            nuisances = scored.state.nuisances.updated(scored.slopes, model.coordinates)
            model = replace(model, nuisances=nuisances)
            yield _Band(
                range(last + 1, top + 1),
                partial(residuals, sample, model, top),
                partial(_cut_out_afresh, kept, particles, model),
            )


def _cut_out_afresh(
    kept: PreparedSet, particles: ParticleSet, model: ModelState, focus: Focus
) -> HeldChunks:
    engine = kept.data.engine
    parts = [particles[rows] for rows in row_ranges(len(particles), _IN_SMALL_CHUNK)]
    shared = {"band": model.band, "grid": model.grid, "volumes": scoring_volumes(engine, model)}
    variances = model.nuisances.variances
    return HeldChunks.of(engine, _read_and_cut, parts, variances=variances, focus=focus, **shared)


def _read_and_cut(
    particles: ParticleSet,
    *,
    band: Band,
    grid: Grid,
    volumes: np.ndarray,
    variances: np.ndarray,
    focus: Focus,
) -> Chunk:
    """A few images at a time are aligned to the mean, which is subtracted, and cut."""
    shared: dict[str, Any] = {"band": band, "grid": grid, "volumes": volumes}
    parts = []
    for rows in row_ranges(len(particles), _SAMPLES_AT_ONCE // (2 * band.max_shell**2)):
        chunk = chunk_of(particles[rows], max_shell=band.max_shell)
        given = np.zeros((TERM_ROWS, len(chunk.values)))
        slopes = passes.sufficient_statistics(
            chunk, given, given[:0], responses=None, variances=variances, stride=1, **shared
        )[1]
        left = passes.residuals(chunk, on_host(slopes[:, -1]), given[:1] + 1, **shared)
        parts.append(focused(left, focus=focus))
    return Chunk(*(namespace(one[0]).concatenate(one) for one in zip(*parts, strict=True)))


def _sorted(
    cut: PreparedSet, *, focus: Focus, dark: bool, mask: np.ndarray | None, seed: int
) -> list[Region]:
    """The regions with separate states. Any error of pose would pass for a motion here."""
    state = fit_consensus(cut.data, focus.blank_state(len(cut), dark))
    if mask is not None:
        inside = Mask(mask, 1 / focus.width, tuple(-x / focus.width for x in focus.centre))
        state = replace(state, support=state.grid.mask_from_map(inside.on(focus.pixels)))
    found = components.find_components(cut, state, lambda s: s.support, focus.max_shell, seed)
    found = components.replicated(cut, found)
    log.info("At %s, %d components repeat", np.round(focus.centre, 2), found.real)
    if found.selection.kind != "discrete":
        return []
    scored, selection = polished(cut.data, found.scored, found.selection, 0)
    return [
        replace(region, mask=Mask(region.mask.values, width, focus.centre), motion=None)
        for region in find_regions(scored, found.real, selection, cut.width_angstrom * focus.width)
        for width in [region.mask.width * focus.width]
        if region.kind == "discrete"
    ]


def _sphere_around(grid: Grid, mask: np.ndarray) -> tuple[tuple[float, ...], float]:
    coarse = grid.mask_from_map(mask)
    places = grid.positions_of(coarse > 0.2 * coarse.max())
    centre = (places.min(1) + places.max(1)) / 2
    reach = np.linalg.norm(places.T - centre, axis=1).max() + grid.padding / grid.size
    return tuple(centre.tolist()), float(2 * reach)
