"""Telling the molecule's images from junk, by how much of the map's detail each shows.

Junk and wrong poses match the map's outline, or no refinement would have put them where they are.
They lack its detail. So the detail's contrast has one peak for the molecule and a low one for all
else, whatever that is.
"""

import logging
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from scipy.special import expit

from kindsort.learn.shrinkage import shrunk_means
from kindsort.particles.class3d import tuning
from kindsort.particles.class3d.comparison import RingComparison

log = logging.getLogger(__name__)

_SECOND_PEAK_ABOVE = 8  # log-likelihood


class Aside(IntEnum):
    """Why a particle is in no class."""

    NO = 0
    BLANK = 1
    """All its pixels have one value."""
    UNALIGNED = 2
    """Its angles and origins are all zero."""
    EMPTY = 3
    """It holds nothing but noise."""
    MISFIT = 4
    """It holds something else, or the molecule at another pose."""
    CONTAMINATED = 5
    """Something stronger than the molecule lies over it."""


@dataclass(frozen=True)
class Misfits:
    fit: np.ndarray
    """(n,) the contrast of the map's detail, where the typical particle of its micrograph has 1."""
    probabilities: np.ndarray
    """(n,) of not being the molecule at its pose."""
    reasons: np.ndarray
    """(n,) of `Aside`."""
    detail: float
    """The squared length of the detail in a typical particle, in units of the noise."""
    one_part: bool = False
    """The images may be of one part of a molecule, whose absence would be a state."""


def find_misfits(
    comparison: RingComparison, micrographs: np.ndarray, *, may_be_part: bool = False
) -> Misfits:
    """`micrographs` (n,) label the images that share one contrast.

    If the images `may_be_part` of a molecule, the rest of which was subtracted, then empty ones are
    a state, unless they look like bad picks.
    """
    cross, norm = (sums[comparison.detail].sum(0) for sums in (comparison.cross, comparison.norm))
    norm = np.maximum(norm, 1e-6)
    contrasts = cross / norm
    typical, probabilities = _two_peaks(contrasts, 1 / norm, micrographs)
    # The power that the map leaves in the coarse rings, where lumps and edges are strong.
    coarse = ~comparison.detail
    coarse[: 1 + coarse.sum()] = True
    sizes = comparison.sizes[coarse]
    excess = sizes @ (comparison.residuals[coarse] - 1) / comparison.excess
    by_chance = np.sqrt(2 * sizes.sum() / comparison.excess.mean())
    molecule = typical**2 * comparison.norm.sum(0)
    covered = excess > np.maximum(molecule, tuning.CONTAMINATED_ABOVE * by_chance**2 / 2)
    empty = (excess < 2 * by_chance) & (comparison.contrasts < tuning.MOST_JUNK_FIT * typical)
    one_part = may_be_part and not _look_picked(comparison, contrasts, typical, probabilities)
    if one_part:
        probabilities = probabilities * (excess > 4 * by_chance)
    junk = probabilities > 0.5
    reasons = np.select(
        [junk & empty, junk, covered], [Aside.EMPTY, Aside.MISFIT, Aside.CONTAMINATED], Aside.NO
    )
    detail = float(np.median((typical**2 * norm)[~junk])) if not junk.all() else 0.0
    probabilities = np.maximum(probabilities, covered)
    return Misfits(contrasts / typical, probabilities, reasons, detail, one_part)


def _look_picked(
    comparison: RingComparison, contrasts: np.ndarray, typical: np.ndarray, faint: np.ndarray
) -> bool:
    """Whether the images with these (n,) probabilities of being `faint` look like bad picks.

    Junk was aligned, so it matches the outline better than the detail. An absent part does not.
    """
    if faint.mean() < tuning.FEW_MISFITS:
        return False
    cross, norm = (sums[~comparison.detail].sum(0) for sums in (comparison.cross, comparison.norm))
    leads = (cross / (norm + 1e-6) - contrasts) / typical
    theirs, usual = (np.average(leads, weights=share + 1e-9) for share in (faint, 1 - faint))
    lead = theirs - usual * np.average(contrasts / typical, weights=faint + 1e-9)
    log.info("The faint images match the outline by %.2f more than the detail", lead)
    return bool(lead >= tuning.JUNK_LEADS_BY)


def _two_peaks(
    values: np.ndarray, noise: np.ndarray, micrographs: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The upper peak's (n,) place in each micrograph, and the (n,) probabilities of the lower one.

    `noise` is each value's variance. The lower peak's place, and both widths, are in units of the
    upper one's place.
    """
    values = np.maximum(values, -2 * np.sqrt(noise))  # an inverted image is junk like any other
    top = max(float(np.quantile(values, 0.8)), 1e-3)
    typical, low, share = np.full(len(values), top), 0.2, 0.2
    widths = np.array([0.15, 0.12])

    def log_densities() -> np.ndarray:
        variances = noise + (widths[:, None] * typical) ** 2
        # Nothing is likelier to be junk for having even more contrast, nor the reverse.
        gaps = np.stack([np.minimum(values - typical, 0), np.maximum(values - low * typical, 0)])
        return _log_normal(gaps, variances)

    for _ in range(25):
        upper, lower = log_densities()
        junk = expit(lower - upper + np.log(share / (1 - share)))
        share = float(np.clip(junk.mean(), tuning.LEAST_JUNK_SHARE, 0.95))
        weights = (1 - junk) / (noise + (widths[0] * typical) ** 2) + 1e-12
        typical = _micrograph_means(values, weights, micrographs)
        fits, blur = values / typical, noise / typical**2
        low = float(np.clip(np.average(fits, weights=junk + 1e-12), 0, tuning.MOST_JUNK_FIT))
        for peak, (members, middle) in enumerate(((1 - junk, 1), (junk, low))):
            precision = (members + 1e-12) / (blur + widths[peak] ** 2) ** 2
            variance = np.average((fits - middle) ** 2 - blur, weights=precision)
            widths[peak] = np.sqrt(np.clip(variance, 0.05**2, tuning.WIDEST_PEAKS[peak] ** 2))
    # Where the noise is wide, a second peak fits one peak's tail by chance.
    variances = noise + (widths[:, None] * typical) ** 2
    both = np.logaddexp(
        *(
            _log_normal(values - np.array([[1], [low]]) * typical, variances)
            + np.log([[1 - share], [share]])
        )
    )
    mean = np.average(fits, weights=1 / variances[0]) * typical
    excess = max(
        np.average(((values - mean) ** 2 - noise) / typical**2, weights=variances[0] ** -2), 0
    )
    if (both - _log_normal(values - mean, noise + excess * typical**2)).sum() < _SECOND_PEAK_ABOVE:
        share, typical, widths[0] = tuning.LEAST_JUNK_SHARE, mean, np.sqrt(excess)
        upper, lower = log_densities()
        junk = expit(lower - upper + np.log(share))
    log.info(
        "Contrasts: %.1f%% of the images at %.2f +- %.2f, the rest at 1 +- %.2f; noise %.2f",
        *(100 * share, low, widths[1], widths[0], np.sqrt(np.median(blur))),
    )
    return typical, junk


def _log_normal(gaps: np.ndarray, variances: np.ndarray) -> np.ndarray:
    return -(gaps**2 / variances + np.log(variances)) / 2


def _micrograph_means(
    values: np.ndarray, precisions: np.ndarray, micrographs: np.ndarray
) -> np.ndarray:
    overall = max(float(np.average(values, weights=precisions)), 1e-3)
    offsets = shrunk_means((values - overall)[None], precisions[None], micrographs)[0]
    return np.maximum(overall + offsets, overall / 2)
