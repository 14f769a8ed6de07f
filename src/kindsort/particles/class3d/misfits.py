"""Which images are set aside, and why: by their rings' contrasts and what those leave."""

import logging
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Self

import numpy as np

from kindsort.particles.class3d import tuning
from kindsort.particles.class3d.comparison import RingComparison
from kindsort.particles.poses.junk import MOST_JUNK_FIT, two_peaks

log = logging.getLogger(__name__)

_RINGS_OF_SHAPE = 2  # of the detail: a lump of the right size can match these too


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

    def with_rows(
        self, rows: np.ndarray, of: Self, chosen: np.ndarray | slice = slice(None)
    ) -> Self:
        """With these rows as the `chosen` ones `of` others are."""
        changed = {name: getattr(self, name).copy() for name in ("fit", "probabilities", "reasons")}
        for name, values in changed.items():
            values[rows] = getattr(of, name)[chosen]
        return replace(self, **changed)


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
    typical, probabilities = two_peaks(contrasts, 1 / norm, micrographs)
    # The power that the map leaves in the coarse rings, where lumps and edges are strong.
    coarse = ~comparison.detail
    coarse[: 1 + coarse.sum()] = True
    sizes = comparison.sizes[coarse]
    excess = sizes @ (comparison.residuals[coarse] - 1) / comparison.excess
    by_chance = np.sqrt(2 * sizes.sum() / comparison.excess.mean())
    molecule = typical**2 * comparison.norm.sum(0)
    covered = excess > np.maximum(molecule, tuning.CONTAMINATED_ABOVE * by_chance**2 / 2)
    empty = (excess < 2 * by_chance) & (comparison.contrasts < MOST_JUNK_FIT * typical)
    one_part = may_be_part and not _look_picked(comparison, contrasts, typical, probabilities)
    if one_part:
        probabilities = probabilities * (excess > 4 * by_chance)
    else:
        left = probabilities < 0.5
        probabilities[left] = np.maximum(probabilities[left], _lumps(comparison, micrographs, left))
    junk = probabilities > 0.5
    reasons = np.select(
        [junk & empty, junk, covered], [Aside.EMPTY, Aside.MISFIT, Aside.CONTAMINATED], Aside.NO
    )
    detail = float(np.median((typical**2 * norm)[~junk])) if not junk.all() else 0.0
    probabilities = np.maximum(probabilities, covered)
    return Misfits(contrasts / typical, probabilities, reasons, detail, one_part)


def _lumps(comparison: RingComparison, micrographs: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """The chosen images' probabilities of lacking the finest detail, for their own strength.

    A lump that is twice as strong as the molecule matches its coarser detail as well as that does.
    """
    first = comparison.detail.argmax() + _RINGS_OF_SHAPE
    if first >= len(comparison.detail) or not chosen.any():
        return np.zeros(chosen.sum())
    (cross, own_cross), (norm, own_norm) = (
        (sums[first:, chosen].sum(0), sums[: first - 1, chosen].sum(0))
        for sums in (comparison.cross, comparison.norm + 1e-6)
    )
    own = own_cross / own_norm
    own = np.maximum(own, max(np.median(own) / 2, 1e-3))
    noise = (1 / norm + 1 / own_norm) / own**2
    return two_peaks(cross / norm / own, noise, micrographs[chosen])[1]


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
