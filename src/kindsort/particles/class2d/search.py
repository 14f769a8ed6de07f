"""Matching particles to templates over every angle and a pattern of shifts.

A particle is moved by its shift, then turned by its angle, to lie on a template. Scores are log
likelihood ratios against noise alone, with the pose summed out.
"""

from dataclasses import replace
from functools import cache
from math import ceil

import numpy as np

from kindsort.engine.device_arrays import batch_size, constant, namespace, on_host, vecdot
from kindsort.particles.class2d.basis import Basis, as_real, power_of
from kindsort.particles.class2d.matches import (
    SHIFT_STEP,
    STRAY_LOG_ODDS,
    Matches,
    Templates,
    host_product,
    shift_prior,
    turn_vectors,
)
from kindsort.particles.class2d.prepare import LARGEST_SHIFT, Prepared

ROUGH_BAND, SCAN_BAND = 28.0, 42.0
CANDIDATES = 4
_MOST_RINGS = 4
_CACHED_SCORES = 2**18
_FITS_ABOVE = 0.75  # a particle's strength over its class's
_STRONG_FROM = 0.65  # a class's energy over that of the upper quartile
_STRAY_SHIFT = 0.42  # of the radius


def match_in_place(chunk: Prepared, angles: np.ndarray, templates: Templates) -> Matches:
    """Score every class at each particle's given angle, with no search."""
    basis, count = templates.basis, len(templates.means)
    coefficients = basis.rotated(basis.expand(chunk.spectra[:, : len(basis.disc)]), angles)
    scores = host_product(as_real(coefficients), as_real(templates.means / templates.noise).T)
    classes, angles = np.broadcast_arrays(np.arange(count), angles[:, None])
    return Matches(classes, scores - templates.costs(chunk), angles, np.zeros((*scores.shape, 2)))


def scan(
    chunk: Prepared,
    centres: np.ndarray,
    seed: int | None,
    templates: Templates,
    pattern: np.ndarray,
) -> Matches:
    """Score every class at every angle and at `pattern` about each particle's centre.

    With a seed, poses are drawn from their posterior, which keeps a template from finding itself in
    noise; without, they are the likeliest.
    """
    basis, xp = templates.basis, namespace(chunk.spectra)
    turns = Turns(basis, templates.means / templates.noise)
    spectra = basis.shifted(chunk.spectra, centres)
    phases = basis.disc.shift_phases(xp.asarray(pattern / basis.field.step))[:, None]
    shifts = centres + pattern[:, None]
    priors = xp.asarray(shift_prior(shifts, templates), np.float32)
    count, classes = len(centres), np.arange(len(templates.means))[:, None]
    scores, angles = np.empty((2, len(classes), count), np.float32)
    places = np.empty(scores.shape, np.intp)
    size = max(_CACHED_SCORES // (len(turns.angles) * len(classes) * len(pattern)), 4)
    draws = None if seed is None else xp.asarray(_draws(seed, scores.shape, size))
    size = batch_size(size, 128)
    for start in range(0, count, size):
        rows = slice(start, start + size)
        first, second = (None, None) if draws is None else draws[..., rows]
        moved = (phases * spectra[rows]).reshape(-1, len(basis.disc))
        table = turns.correlations(basis.expand(moved))
        table = table.reshape(len(turns.angles), len(classes), len(pattern), -1)
        peaks = table.max(0).transpose(1, 0, 2) + priors[:, None, rows]
        places[:, rows], over_shifts = _choose(peaks, first)
        circle = table[:, classes, places[:, rows], np.arange(table.shape[-1])]
        turn, over_angles = _choose(circle, second)
        angles[:, rows] = turns.angles[turn]
        scores[:, rows] = on_host(over_shifts + over_angles - circle.max(0))
    scores = scores.T - templates.costs(chunk)
    shifts = shifts[places.T, np.arange(count)[:, None]]
    return Matches(np.broadcast_to(classes.T, scores.shape), scores, angles.T, shifts)


def scan_all_shifts(chunk: Prepared, seed: int | None, templates: Templates) -> Matches:
    """`scan` over every likely shift, and further for the particles that then fit no strong class.

    They may be badly centred, or faint enough to pass for junk, whose shift means nothing.
    """
    radius, reach = templates.field.radius, 2.3 * templates.spread
    twist = 0.0 if seed is None else seed % 360
    if reach <= _MOST_RINGS * templates.step:
        centres = np.zeros((len(chunk.spectra), 2))
        found = scan(chunk, centres, seed, templates, templates.pattern(reach, twist))
    else:
        reach = min(1.2 * reach, LARGEST_SHIFT * radius)
        band = 4 * ceil(SHIFT_STEP * radius * _MOST_RINGS / reach / 4)
        found = _scan_in_two_steps(chunk, seed, templates, band, reach, twist)
    energies = (power_of(templates.means) / templates.noise).sum(1)
    strong = energies >= _STRONG_FROM * np.quantile(energies, 0.75)
    best, costs = np.where(strong, found.scores, -np.inf).argmax(1), templates.costs(chunk)
    strengths = (found.scores + costs) / (2 * (costs + templates.log_shares) + 1e-9)
    rows = np.flatnonzero(strengths[np.arange(len(best)), best] < _FITS_ABOVE)
    if len(rows):
        some, reach = Prepared(*(part[rows] for part in chunk)), max(reach, _STRAY_SHIFT * radius)
        again = _scan_in_two_steps(some, seed, templates, ROUGH_BAND, reach, twist, strong)
        better, classes = np.nonzero(again.scores > found.scores[rows])
        for old, new in zip(found[1:], again[1:], strict=True):
            old[rows[better], classes] = new[better, classes]
    return found


def _scan_in_two_steps(
    chunk: Prepared,
    seed: int | None,
    templates: Templates,
    band: float,
    reach: float,
    twist: float,
    guides: np.ndarray | None = None,
) -> Matches:
    """Out to `reach` with templates blurred to `band`, then about the shift that they expect, or
    that of the best of the (k,) `guides`."""
    rough = replace(templates.blurred(band), spread=max(templates.spread, reach / 3))
    guesses = scan(
        chunk, np.zeros((len(chunk.spectra), 2)), None, rough, rough.pattern(reach, twist)
    )
    if guides is not None:
        guesses = guesses._replace(scores=np.where(guides, guesses.scores, -np.inf)).best(1)
    pattern = templates.pattern(min(rough.step, 2 * templates.step), twist)
    return scan(chunk, guesses.centres(), seed, templates, pattern)


def match_fully(chunk: Prepared, templates: Templates) -> Matches:
    """Each particle's few best classes, at their best poses, knowing nothing beforehand."""
    matches = scan_all_shifts(chunk, None, templates.blurred(SCAN_BAND))
    return refine(chunk, matches.best(CANDIDATES), templates)


class Turns:
    """Correlates images with k templates at evenly spaced angles."""

    def __init__(self, basis: Basis, templates: np.ndarray, per_order: float = 2.5) -> None:
        # The highest orders lie at the rim of the disc; they cost the most and carry the least.
        running = np.bincount(basis.orders, power_of(templates).sum(0))[1:].cumsum()
        highest = 1 + int(np.searchsorted(running, 0.97 * running[-1]))
        groups = {order: group for order, group in basis.groups.items() if order <= highest}
        count = 8 * ceil(per_order * max(highest, 12) / 8)
        self.angles = np.arange(count) * (2 * np.pi / count)
        self._waves = as_real(np.exp(1j * np.outer(self.angles, list(groups))))
        both = as_real(np.concatenate([templates, 1j * templates]))
        self._columns = [slice(2 * group.start, 2 * group.stop) for group in groups.values()]
        self._templates = [both[:, columns].copy() for columns in self._columns]

    def correlations(self, coefficients: np.ndarray) -> np.ndarray:
        """(angles, k, n) dot products of the templates with (n, d) coefficients turned."""
        images, xp = as_real(coefficients).T, namespace(coefficients)
        orders = xp.empty((len(self._columns), len(self._templates[0]), images.shape[1]), "f4")
        for order, templates, columns in zip(orders, self._templates, self._columns, strict=True):
            np.matmul(constant(xp, templates), images[columns], out=order)
        table = constant(xp, self._waves) @ orders.reshape(2 * len(orders), -1)
        return table.reshape(len(self.angles), -1, images.shape[1])


def _draws(seed: int, shape: tuple[int, ...], size: int) -> np.ndarray:
    """(2, k, n) uniform numbers, drawn for `size` particles at a time."""
    rng, (k, n) = np.random.default_rng(seed), shape
    return np.concatenate(
        [rng.random((2, k, min(size, left)), np.float32) for left in range(n, 0, -size)], 2
    )


def _choose(scores: np.ndarray, draws: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """An index along the first axis, and the log of the sum of exp(scores) along it."""
    peak = scores.max(0)
    odds = np.exp(np.maximum(scores - peak, -30))
    if draws is None:
        return on_host(odds.argmax(0)), peak + np.log(odds.sum(0))
    running = constant(namespace(odds), _summing(len(odds))) @ odds.reshape(len(odds), -1)
    drawn = (running < running[-1] * draws.reshape(-1)).sum(0)
    return on_host(drawn).reshape(peak.shape), peak + np.log(running[-1]).reshape(peak.shape)


@cache
def _summing(count: int) -> np.ndarray:
    """Multiplying by this is several times faster than `cumsum` along the first axis."""
    return np.tri(count, dtype=np.float32)


def refine(chunk: Prepared, matches: Matches, templates: Templates, steps: int = 2) -> Matches:
    """Climb from each match to the best pose near it, by Gauss-Newton steps."""
    basis, means = templates.basis, templates.means
    slopes = basis.slopes(means)
    probes = as_real(np.concatenate([means[:, None], slopes], 1) / templates.noise)
    products = (slopes[:, :, None] * slopes[:, None].conj()).real / templates.noise
    curvatures = host_product(chunk.weights(basis), products.reshape(-1, len(basis)).T)
    stiffness = np.array([1 / (2 * np.pi), templates.spread**-2, templates.spread**-2])
    longest = np.array([1.5, basis.field.radius, basis.field.radius]) * 2 / basis.band

    best = matches.scores.max(1, keepdims=True)
    rows, columns = np.nonzero(matches.scores > best - 8 - 0.1 * np.abs(best))  # the rest are lost
    classes, _, angles, shifts = (part[rows, columns] for part in matches)
    curvature = curvatures.reshape(-1, len(means), 3, 3)[rows, classes] + np.diag(stiffness)
    pulls = stiffness[1:] * (shift_prior(shifts, templates) > STRAY_LOG_ODDS)[:, None]
    inverse = np.linalg.inv(curvature)
    spectra = chunk.spectra[rows, : len(basis.disc)]
    probes = namespace(spectra).asarray(probes)[classes]
    for _ in range(steps):
        values = on_host(vecdot(probes, as_real(basis.aligned(spectra, angles, shifts))[:, None]))
        peak = values[:, 0] + shift_prior(shifts, templates)
        # Slopes are the template's, so in its frame, and moving the image has the other sign.
        slope = -values[:, 1:].astype(float)
        slope[:, 1:] -= pulls * turn_vectors(shifts, angles)
        step = np.einsum("nij,nj->ni", inverse, slope)
        step /= np.maximum(np.abs(step / longest).max(1, keepdims=True), 1)
        peak += np.vecdot(step, slope) / 2
        shifts, angles = shifts + turn_vectors(step[:, 1:], -angles), angles + step[:, 0]
    width = np.log(np.linalg.det(curvature) / stiffness.prod()) / 2
    refined = Matches(*map(np.array, matches))
    refined.scores[:] = -np.inf
    refined.scores[rows, columns] = peak - width - templates.costs(chunk)[rows, classes]
    refined.angles[rows, columns], refined.shifts[rows, columns] = angles, shifts
    return refined
