"""Telling the molecule's images from junk, by how much of the map's detail each shows.

Junk and wrong poses match the map's outline, or no alignment would have put them where they are.
They lack its detail. So the detail's contrast has one peak for the molecule and a low one for all
else, whatever that is.
"""

import logging

import numpy as np
from scipy.special import expit

from kindsort.learn.shrinkage import shrunk_means

log = logging.getLogger(__name__)

MOST_JUNK_FIT = 0.45
"""Alignment lets junk match some of the detail, but molecules seldom have half the usual."""
_WIDEST_PEAKS = 0.25, 0.15  # the molecule's and the junk's: a wider one would hold both
_LEAST_JUNK_SHARE = 0.001  # even in a clean set, an image that plainly lacks the molecule goes
_SECOND_PEAK_ABOVE = 8  # log-likelihood


def two_peaks(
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
        share = float(np.clip(junk.mean(), _LEAST_JUNK_SHARE, 0.95))
        weights = (1 - junk) / (noise + (widths[0] * typical) ** 2) + 1e-12
        typical = _micrograph_means(values, weights, micrographs)
        fits, blur = values / typical, noise / typical**2
        low = float(np.clip(np.average(fits, weights=junk + 1e-12), 0, MOST_JUNK_FIT))
        for peak, (members, middle) in enumerate(((1 - junk, 1), (junk, low))):
            precision = (members + 1e-12) / (blur + widths[peak] ** 2) ** 2
            variance = np.average((fits - middle) ** 2 - blur, weights=precision)
            widths[peak] = np.sqrt(np.clip(variance, 0.05**2, _WIDEST_PEAKS[peak] ** 2))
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
        share, typical, widths[0] = _LEAST_JUNK_SHARE, mean, np.sqrt(excess)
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
