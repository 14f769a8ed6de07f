"""Each class's score, resolution and symmetry, from the agreement of its two half sets."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from kindsort.particles.class2d.basis import Basis
from kindsort.particles.class2d.common_lines import compared_with_most
from kindsort.particles.class2d.sums import ClassSums, both_halves
from kindsort.particles.data.geometry import distance_from_centre, soft_edge

GOOD_BITS = 4.0
_HIGHEST_SYMMETRY = 16
_BLUR_REACH = 1.3  # deviations, at which a blurred step of ten times the noise falls to the noise


class Verdict(NamedTuple):
    """On each of k classes. One that is neither is too faint to tell."""

    good: np.ndarray
    """It shows a view of the molecule."""
    unlike: np.ndarray
    """It shows something else."""


def shared_power(halves: ClassSums) -> tuple[np.ndarray, np.ndarray]:
    """(k, d) a member's mean power, and the part of it that both half sets' averages show."""
    first, second = np.split(halves.images / (halves.weights + 1e-9), 2)
    weights, power, counts = map(both_halves, halves[1:4])
    members = np.maximum(counts, 1)[:, None]
    return power / members + 1e-12, (first * second.conj()).real * weights / members


def scores_of(
    halves: ClassSums, basis: Basis, aligning: bool, shift_sigma_pixels: float
) -> np.ndarray:
    """(k,) the bits per member that a class's average saves, less those needed to name its pose.

    The saving is over noise with the members' own spectrum, so strong but shapeless junk gains
    little. Noise that was aligned to itself saves no more than its class and pose cost.
    """
    power, shared = shared_power(halves)
    power, shared = (part / basis.dof @ basis.ring_mean for part in (power, shared))
    explained = np.clip(shared / power, -0.5, 0.99)
    saved = -np.log1p(-explained) @ basis.dof / 2
    ratios = explained / (1 - explained) * basis.dof
    counts = both_halves(halves.counts)
    cost = np.log(counts.sum() / np.maximum(counts, 1))
    # Four standard errors: a handful of images can always be made to agree.
    cost += 2 * np.sqrt(basis.dof.sum() / (np.multiply(*np.split(halves.counts, 2)) + 1e-6))
    if aligning:
        cost += np.log1p(2 * np.pi * np.maximum(ratios @ basis.orders**2, 0)) / 2
    squared_frequencies = (basis.roots / basis.field.radius_pixels) ** 2 / 2
    cost += np.log1p(shift_sigma_pixels**2 * np.maximum(ratios @ squared_frequencies, 0))
    return np.maximum(saved - cost, 0) / np.log(2)


def verdict_on(halves: ClassSums, basis: Basis, scores: np.ndarray) -> Verdict:
    """A good class is clearly more than noise, and like the others that are."""
    clear = scores >= GOOD_BITS
    means = both_halves(halves.images) / (both_halves(halves.weights) + 1e-9)
    differ, unlike = compared_with_most(means, basis, both_halves(halves.counts) * clear)
    return Verdict(clear & ~differ, unlike)


def angular_spectra(halves: ClassSums, basis: Basis) -> np.ndarray:
    """(k, orders) each average's rotational power spectrum, free of noise bias."""
    return np.stack([np.bincount(basis.orders, row) for row in shared_power(halves)[1]])


def symmetry_of(spectrum: np.ndarray, error: float) -> int:
    """The highest n such that nearly all of an angular spectrum is at multiples of n.

    Fine detail counts for more, or any long particle would pass as twofold.
    """
    orders = np.arange(1, len(spectrum))
    weighted = spectrum[1:] * np.minimum(orders, 8)
    for fold in range(_HIGHEST_SYMMETRY, 1, -1):
        fits = orders % fold == 0
        clear = spectrum[1:][fits].sum() > 6 * error
        # Power that fits a lower symmetry is no accident, so less of it is allowed.
        strays = weighted * np.where(np.gcd(orders, fold) > 1, 2, 1)
        if clear and strays[~fits].sum() < 0.2 * weighted.sum():
            return fold
    return 1


def symmetries_of(halves: ClassSums, basis: Basis) -> np.ndarray:
    """(k,) each class's order of rotational symmetry."""
    power, shared = shared_power(halves)
    counts = np.maximum(both_halves(halves.counts), 1)
    errors = np.sqrt(((power - shared) ** 2).sum(1)) / counts
    return np.array(list(map(symmetry_of, angular_spectra(halves, basis), errors)))


def correlation_mask(box: int, radius_pixels: float) -> np.ndarray:
    """(box, box) for the ring correlation; very soft, so that it mixes few shells."""
    end = min(1.3 * radius_pixels, box / 2 - 3)
    return soft_edge(distance_from_centre(box, 2), end / 2, end / 2) ** 2


def resolutions_pixels(correlations: np.ndarray, box: int, radius_pixels: float) -> np.ndarray:
    """(k,) the period at which (k, shells) ring correlations fall to one half; NaN if never above.

    Both halves were aligned to one reference, so their noise correlates a little, and a lower
    threshold would count it. A running median keeps a zero of the CTF, or of the particle's own
    transform, from ending the curve, and unlike a mean does not carry it past its end. The mask
    does, by the blur of its transform, which is taken off.
    """
    width = 2 * round(box / radius_pixels / 2) + 3
    curves = ndimage.median_filter(correlations, (1, width), mode="nearest")[:, 1:] - 0.5
    rows, last = np.arange(len(curves)), curves.shape[1] - 1
    below = np.where((curves > 0).all(1), last, (curves > 0).argmin(1))
    before, after = curves[rows, below - 1], np.minimum(curves[rows, below], 0)
    shells = below + before / np.maximum(before - after, 1e-9)
    mask = correlation_mask(box, radius_pixels)
    blur = box / (2 * np.pi) * np.linalg.norm(np.diff(mask)) / np.linalg.norm(mask)
    shells -= _BLUR_REACH * blur
    return np.where(below > 0, box / np.maximum(shells, 1), np.nan)
