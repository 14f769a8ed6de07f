"""The molecule's size, from its class averages.

The mean of unaligned images shows neither the ends of a long molecule nor where its neighbours
begin. Aligned averages show both.
"""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from kindsort.particles.class2d.basis import basis_of
from kindsort.particles.class2d.search import COARSE_LIMIT_KR
from kindsort.particles.class2d.sums import add_up, means_of, noise_of, total_of
from kindsort.particles.class2d.train import Trainer
from kindsort.particles.data.geometry import distance_from_centre
from kindsort.particles.preprocess.survey import RADIUS_RANGE

_WIDER = 1.4  # than the disc in use, which may cut the molecule
_OUTLINE = 0.2  # of the way from the background to the densest parts
_LONGEST_VIEWS = 0.9  # a quantile over the particles
_MARGIN = 1.09  # thin ends fall below the outline, and the basis fades towards the disc's rim


def measured_radius_pixels(trainer: Trainer) -> float | None:
    """That of a disc which just holds the longest views; None if no class shows it."""
    preparation, good = trainer.preparation, trainer.verdict().good
    if not good.any():
        return None
    field, radius = preparation.field, preparation.field.radius_pixels
    reach = min(_WIDER * radius, field.samples * field.step_pixels / 2)
    wide = replace(field, radius_pixels=reach)
    basis = basis_of(wide, min(COARSE_LIMIT_KR, preparation.limit_kr) * reach / radius)
    shared = {"field": wide, "limit_kr": basis.limit_kr, "classes": len(good)}
    sample = trainer.sample
    batches = zip(sample.batches, sample.split(trainer.matches.best(1)), strict=True)
    sums = total_of(held.sum(add_up, matches, **shared) for held, matches in batches)
    means = means_of(sums, noise_of(sums, basis), basis, np.eye(len(good)))
    pictures = (preparation.pictures(basis, mean[None])[0] for mean in means[good])
    lengths = [length_pixels(picture, radius, reach) for picture in pictures]
    weights = sums.counts[good] + 1e-9
    length = np.quantile(lengths, _LONGEST_VIEWS, weights=weights, method="inverted_cdf")
    return float(np.clip(_MARGIN * length / 2, *np.multiply(RADIUS_RANGE, preparation.box)))


def length_pixels(picture: np.ndarray, radius: float, reach: float) -> float:
    """The largest caliper width of a bright particle, which lies mostly within `radius`.

    Parts that lie largely in that disc count, out to `reach`.
    """
    distance = distance_from_centre(len(picture), 2)
    smooth = ndimage.gaussian_filter(picture, radius / 20)
    low = np.quantile(smooth[distance < reach], 0.25)
    high = np.quantile(smooth[distance < radius], 0.98)
    parts, _ = ndimage.label((smooth >= low + _OUTLINE * (high - low)) & (distance < reach))
    sizes = np.bincount(parts[distance < radius], minlength=2)[1:]
    # A molecule may show as several lobes.
    places = np.argwhere(np.isin(parts, 1 + np.flatnonzero(sizes >= sizes.max() / 4)))
    angles = np.linspace(0, np.pi, 32, endpoint=False)
    widths = np.ptp(places @ [np.cos(angles), np.sin(angles)], axis=0) if len(places) else 0
    return float(np.max(widths) + 1)
