"""How much of each average is noise that was aligned to it.

Faint particles take the pose and class at which their noise, too, resembles the reference. So an
average can show detail that no image holds, and both half sets show it alike. To measure that, a
little known noise is added to the images before they are matched again. It follows the reference
just as their own noise does, in proportion to its variance (Stein's lemma).
"""

import numpy as np

from kindsort.engine.device_arrays import namespace, on_host
from kindsort.particles.class2d import search
from kindsort.particles.class2d.basis import Basis, power_of
from kindsort.particles.class2d.matches import ClassMatches, References
from kindsort.particles.class2d.prepare import Prepared

PROBED_PARTICLES = 600
_PROBE_VARIANCE = 0.2  # of the images'; more would change the matches that are to be measured
_POOLED_PARTICLES = 100  # each class's estimate leans on all the others' as on so many members


def probed(
    chunk: Prepared, last: ClassMatches, seed: int, references: References
) -> tuple[np.ndarray, np.ndarray, int]:
    """(k, d) sums of the references' products with the members' noise and with the members."""
    basis, xp = references.basis, namespace(chunk.spectra)

    def products(spectra: np.ndarray, matches: ClassMatches) -> np.ndarray:
        classes, _, angles, shifts = (part[:, 0] for part in matches.best(1))
        members = np.arange(len(references.means))[:, None] == classes
        sums = members @ on_host(basis.aligned(spectra, angles, shifts))
        return (sums * references.means.conj()).real

    phases = np.exp(2j * np.pi * np.random.default_rng(seed).random(chunk.spectra.shape))
    probe = chunk.spectra * xp.asarray(phases * _PROBE_VARIANCE**0.5, np.complex64)
    matches = search.match_fully(chunk._replace(spectra=chunk.spectra + probe), references)
    # At the matches that it had no part in, the probe's products are pure chance, and much the
    # same chance as at the new ones.
    followed = products(probe, matches) - products(probe, last)
    # The probe is spread over the box, but the images' noise is faded towards its edges.
    own = references.noise_variance * on_host(chunk.weights(basis).mean(0))
    added = on_host(power_of(basis.expand(probe[:, : len(basis.disc)])).mean(0)) / basis.dof
    noise = followed * (own @ basis.ring_mean) / (added @ basis.ring_mean + 1e-12)
    return noise, products(chunk.spectra, matches), len(phases)


def noise_shares(noise: np.ndarray, whole: np.ndarray, count: int, basis: Basis) -> np.ndarray:
    """(k, shells) the share of each average's amplitude that is noise, from the sums of `probed`.

    Shells are the input's. Those beyond the basis had no part in the matching.
    """
    noise, whole = (
        (sums + sums.sum(0) * _POOLED_PARTICLES / count) @ basis.ring_mean
        for sums in (noise, whole)
    )
    shares = np.clip(noise / np.maximum(whole, 1e-12), 0, 1)
    field, order = basis.field, np.argsort(basis.roots)
    kr = np.arange(field.input_box // 2 + 1) * 2 * np.pi * field.radius_pixels / field.input_box
    return np.stack([np.interp(kr, basis.roots[order], row[order], right=0) for row in shares])


def unbiased(correlations: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """(k, shells) half-set ring correlations, as they would be without that noise."""
    signal = np.maximum(correlations, 0) * (1 - shares[:, : correlations.shape[1]]) ** 2
    return signal / (signal + 1 - correlations + 1e-9)
