"""Matching particles to references over every angle and a pattern of shifts.

A particle is shifted, then rotated, to align it to a reference. Scores are log likelihood ratios
against noise alone, marginalised over the pose.
"""

from dataclasses import replace
from functools import cache
from math import ceil

import numpy as np

from kindsort.engine.device_arrays import batch_size, constant, namespace, on_host, vecdot
from kindsort.particles.class2d.basis import Basis, as_real, power_of
from kindsort.particles.class2d.matches import (
    STRAY_LOG_ODDS,
    ClassMatches,
    References,
    host_product,
    rotate_vectors,
    shift_prior,
)
from kindsort.particles.class2d.prepare import Prepared

COARSE_LIMIT_KR, SCAN_LIMIT_KR = 28.0, 42.0
CANDIDATES = 4
_MOST_RINGS = 4
_CACHED_SCORES = 2**18
_FITS_ABOVE = 0.75  # a particle's strength over its class's
_STRONG_FROM = 0.65  # a class's energy over that of the upper quartile
_STRAY_SHIFT, _WIDE_SHIFT = 0.42, 0.55  # of the radius


def match_in_place(chunk: Prepared, angles: np.ndarray, references: References) -> ClassMatches:
    """Score every class at each particle's given angle, with no search."""
    basis, count = references.basis, len(references.means)
    coefficients = basis.rotated(basis.expand(chunk.spectra[:, : len(basis.disc)]), angles)
    scores = host_product(
        as_real(coefficients), as_real(references.means / references.noise_variance).T
    )
    classes, angles = np.broadcast_arrays(np.arange(count), angles[:, None])
    return ClassMatches(
        classes, scores - references.costs(chunk), angles, np.zeros((*scores.shape, 2))
    )


def scan(
    chunk: Prepared,
    centres: np.ndarray,
    seed: int | None,
    references: References,
    pattern: np.ndarray,
) -> ClassMatches:
    """Score every class at every angle and at `pattern` about each particle's centre.

    With a seed, poses are drawn from their posterior, which limits reference bias; without, they
    are the likeliest.
    """
    basis, xp = references.basis, namespace(chunk.spectra)
    correlator = RotationalCorrelator(basis, references.means / references.noise_variance)
    spectra = basis.shifted(chunk.spectra, centres)
    phases = basis.disc.shift_phases(xp.asarray(pattern / basis.field.step_pixels))[:, None]
    shifts = centres + pattern[:, None]
    priors = xp.asarray(shift_prior(shifts, references), np.float32)
    count, classes = len(centres), np.arange(len(references.means))[:, None]
    scores, angles = np.empty((2, len(classes), count), np.float32)
    shift_indices = np.empty(scores.shape, np.intp)
    size = max(_CACHED_SCORES // (len(correlator.angles) * len(classes) * len(pattern)), 4)
    draws = None if seed is None else xp.asarray(_draws(seed, scores.shape, size))
    size = batch_size(size, 128)
    for start in range(0, count, size):
        rows = slice(start, start + size)
        first, second = (None, None) if draws is None else draws[..., rows]
        moved = (phases * spectra[rows]).reshape(-1, len(basis.disc))
        table = correlator.correlations(basis.expand(moved))
        table = table.reshape(len(correlator.angles), len(classes), len(pattern), -1)
        peaks = table.max(0).transpose(1, 0, 2) + priors[:, None, rows]
        shift_indices[:, rows], over_shifts = _choose(peaks, first)
        circle = table[:, classes, shift_indices[:, rows], np.arange(table.shape[-1])]
        angle_index, over_angles = _choose(circle, second)
        angles[:, rows] = correlator.angles[angle_index]
        scores[:, rows] = on_host(over_shifts + over_angles - circle.max(0))
    scores = scores.T - references.costs(chunk)
    shifts = shifts[shift_indices.T, np.arange(count)[:, None]]
    return ClassMatches(np.broadcast_to(classes.T, scores.shape), scores, angles.T, shifts)


def scan_all_shifts(chunk: Prepared, seed: int | None, references: References) -> ClassMatches:
    """`scan` over every likely shift, and further for the particles that then fit no strong class.

    They may be badly centred, or faint enough to pass for junk, whose shift means nothing.
    """
    range_pixels = 2.3 * references.shift_sigma_pixels
    if range_pixels > _MOST_RINGS * references.step_pixels:
        return scan_widely(chunk, seed, references)
    pattern = references.pattern(range_pixels, _lattice_radians(seed))
    found = scan(chunk, np.zeros((len(chunk.spectra), 2)), seed, references, pattern)
    energies = (power_of(references.means) / references.noise_variance).sum(1)
    strong = energies >= _STRONG_FROM * np.quantile(energies, 0.75)
    best, costs = np.where(strong, found.scores, -np.inf).argmax(1), references.costs(chunk)
    strengths = (found.scores + costs) / (2 * (costs + references.log_priors) + 1e-9)
    rows = np.flatnonzero(strengths[np.arange(len(best)), best] < _FITS_ABOVE)
    if len(rows):
        some = Prepared(*(part[rows] for part in chunk))
        again = _scan_strays(some, seed, references, strong)
        better, classes = np.nonzero(again.scores > found.scores[rows])
        for old, new in zip(found[1:], again[1:], strict=True):
            old[rows[better], classes] = new[better, classes]
    return found


def scan_widely(chunk: Prepared, seed: int | None, references: References) -> ClassMatches:
    """A coarse `scan` of every shift that is allowed, however unlikely."""
    coarse, radius = references.low_passed(COARSE_LIMIT_KR), references.field.radius_pixels
    lattice = replace(coarse, shift_sigma_pixels=radius)
    pattern = lattice.pattern(_WIDE_SHIFT * radius, _lattice_radians(seed))
    return scan(chunk, np.zeros((len(chunk.spectra), 2)), seed, coarse, pattern)


def _scan_strays(
    chunk: Prepared, seed: int | None, references: References, guides: np.ndarray
) -> ClassMatches:
    """A coarse scan further out, then a fine one about the shift of the best of (k,) `guides`."""
    range_pixels, radians = _STRAY_SHIFT * references.field.radius_pixels, _lattice_radians(seed)
    coarse = replace(
        references.only(guides).low_passed(COARSE_LIMIT_KR),
        shift_sigma_pixels=max(references.shift_sigma_pixels, range_pixels / 3),
    )
    centres = np.zeros((len(chunk.spectra), 2))
    guesses = scan(chunk, centres, None, coarse, coarse.pattern(range_pixels, radians)).best(1)
    pattern = references.pattern(min(coarse.step_pixels, 2 * references.step_pixels), radians)
    return scan(chunk, guesses.centres(), seed, references, pattern)


def _lattice_radians(seed: int | None) -> float:
    """The lattice of shifts is turned at random, so that no shift is always missed."""
    return 0.0 if seed is None else seed % 360


def match_fully(chunk: Prepared, references: References) -> ClassMatches:
    """Each particle's few best classes and poses, by a global search and then refinement."""
    matches = scan_all_shifts(chunk, None, references.low_passed(SCAN_LIMIT_KR))
    return refine(chunk, matches.best(CANDIDATES), references)


class RotationalCorrelator:
    """Correlates images with k references at evenly spaced angles."""

    def __init__(self, basis: Basis, references: np.ndarray, per_order: float = 2.5) -> None:
        # The highest orders lie at the rim of the disc; they cost the most and carry the least.
        running = np.bincount(basis.orders, power_of(references).sum(0))[1:].cumsum()
        highest = 1 + int(np.searchsorted(running, 0.97 * running[-1]))
        groups = {order: group for order, group in basis.groups.items() if order <= highest}
        count = 8 * ceil(per_order * max(highest, 12) / 8)
        self.angles = np.arange(count) * (2 * np.pi / count)
        self._harmonics = as_real(np.exp(1j * np.outer(self.angles, list(groups))))
        both = as_real(np.concatenate([references, 1j * references]))
        self._columns = [slice(2 * group.start, 2 * group.stop) for group in groups.values()]
        self._references = [both[:, columns].copy() for columns in self._columns]

    def correlations(self, coefficients: np.ndarray) -> np.ndarray:
        """(angles, k, n) dot products of the references with (n, d) rotated coefficients."""
        images, xp = as_real(coefficients).T, namespace(coefficients)
        orders = xp.empty((len(self._columns), len(self._references[0]), images.shape[1]), "f4")
        for order, references, columns in zip(orders, self._references, self._columns, strict=True):
            np.matmul(constant(xp, references), images[columns], out=order)
        table = constant(xp, self._harmonics) @ orders.reshape(2 * len(orders), -1)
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


def refine(
    chunk: Prepared, matches: ClassMatches, references: References, steps: int = 2
) -> ClassMatches:
    """Refine each match's pose locally, by Gauss-Newton steps."""
    basis, means = references.basis, references.means
    derivatives = basis.derivatives(means)
    probes = as_real(np.concatenate([means[:, None], derivatives], 1) / references.noise_variance)
    products = (
        derivatives[:, :, None] * derivatives[:, None].conj()
    ).real / references.noise_variance
    hessians = host_product(chunk.weights(basis), products.reshape(-1, len(basis)).T)
    prior_precision = np.array(
        [1 / (2 * np.pi), references.shift_sigma_pixels**-2, references.shift_sigma_pixels**-2]
    )
    largest_step = (
        np.array([1.5, basis.field.radius_pixels, basis.field.radius_pixels]) * 2 / basis.limit_kr
    )

    best = matches.scores.max(1, keepdims=True)
    rows, columns = np.nonzero(matches.scores > best - 8 - 0.1 * np.abs(best))  # others cannot win
    classes, _, angles, shifts = (part[rows, columns] for part in matches)
    hessian = hessians.reshape(-1, len(means), 3, 3)[rows, classes] + np.diag(prior_precision)
    shift_precision = (
        prior_precision[1:] * (shift_prior(shifts, references) > STRAY_LOG_ODDS)[:, None]
    )
    inverse = np.linalg.inv(hessian)
    spectra = chunk.spectra[rows, : len(basis.disc)]
    probes = namespace(spectra).asarray(probes)[classes]
    for _ in range(steps):
        values = on_host(vecdot(probes, as_real(basis.aligned(spectra, angles, shifts))[:, None]))
        peak = values[:, 0] + shift_prior(shifts, references)
        # The derivatives are the reference's, in its frame; moving the image has the other sign.
        gradient = -values[:, 1:].astype(float)
        gradient[:, 1:] -= shift_precision * rotate_vectors(shifts, angles)
        step = np.einsum("nij,nj->ni", inverse, gradient)
        step /= np.maximum(np.abs(step / largest_step).max(1, keepdims=True), 1)
        peak += np.vecdot(step, gradient) / 2
        shifts, angles = shifts + rotate_vectors(step[:, 1:], -angles), angles + step[:, 0]
    width = np.log(np.linalg.det(hessian) / prior_precision.prod()) / 2
    refined = ClassMatches(*map(np.array, matches))
    refined.scores[:] = -np.inf
    refined.scores[rows, columns] = peak - width - references.costs(chunk)[rows, classes]
    refined.angles[rows, columns], refined.shifts[rows, columns] = angles, shifts
    return refined
