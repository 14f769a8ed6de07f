"""Imaging that differs from particle to particle, and so cannot be calibrated by micrograph.

A sharper, larger or more heavily haloed image of one structure is still that structure. Each such
change is a fixed function of the mean map, which tells it from a state.
"""

import logging
from dataclasses import replace

import numpy as np
from scipy.linalg import eigh

from kindsort.particles.class3d import tuning
from kindsort.particles.class3d.chunks import PreparedSet
from kindsort.particles.class3d.state import ModelState, combined
from kindsort.particles.class3d.updates import gaussian_prior, score_as_strangers
from kindsort.particles.fourier.derivatives import magnification_derivative

log = logging.getLogger(__name__)

_PARTICLES_FOR_OVERLAP = 300
_HALO_CYCLES = 1.5, 4.0


def imaging_overlap(prepared: PreparedSet, state: ModelState) -> float:
    """The largest share of any combination of the components that imaging could explain."""
    q, few = len(state.components), prepared.sampled(_PARTICLES_FOR_OVERLAP)
    both = replace(state[few], components=np.concatenate([state.components, _changes(state)]))
    gram = score_as_strangers(prepared.subset(few).data, both).precision.mean(2)
    explained = gram[:q, q:] @ np.linalg.lstsq(gram[q:, q:], gram[q:, :q], rcond=1e-12)[0]
    overlap = float(eigh(explained, gram[:q, :q] + 1e-9 * np.eye(q), eigvals_only=True)[-1])
    log.info("Imaging could explain %.2f of a component", overlap)
    return overlap


def with_imaging_as_background(prepared: PreparedSet, state: ModelState) -> ModelState:
    """A state without components, with nuisances for as much imaging as the particles show."""
    changes = _changes(state)
    statistics = score_as_strangers(prepared.data, replace(state, components=changes))
    prior = gaussian_prior(statistics)
    limits = np.minimum(_most_deviations() / np.sqrt(np.diag(prior.covariance)), 1)
    prior = replace(prior, covariance=prior.covariance * np.outer(limits, limits))
    log.info("Deviations of size, blur and haloes: %s", np.sqrt(np.diag(prior.covariance)).round(2))
    root = np.linalg.cholesky(prior.covariance)
    centred = prior.posterior(statistics).coordinates - prior.means.T
    return state.with_background(combined(root.T, changes), np.linalg.solve(root, centred))


def _changes(state: ModelState) -> np.ndarray:
    """The mean's change for a percent of size, for a unit of log gain at the working limit, and for
    units of gain at low frequencies."""
    grid = state.grid
    cycles, spectrum = grid.frequency() * state.outline.diameter, grid.forward(state.mean)
    gains = [
        (cycles / tuning.WORKING_CYCLES) ** 2,
        *(1 / (1 + (cycles / c) ** 2) for c in _HALO_CYCLES),
    ]
    size = grid.inverse(magnification_derivative(grid, state.mean)) * grid.gridding_correction()
    return np.stack([size / 100, *(grid.inverse(spectrum * gain) for gain in gains)])


def _most_deviations() -> np.ndarray:
    """More than these, in the units of `_changes`, is left to show as structure."""
    return np.array([tuning.MOST_SIZE_PERCENT, 1, *[1] * len(_HALO_CYCLES)])
