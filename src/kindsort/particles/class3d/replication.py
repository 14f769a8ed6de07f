"""Whether components repeat: each half of the particles refits them, and the other half tests them.

Noise, copies, a few odd images or one bad micrograph can all give a large eigenvalue. None of them
makes particles that had no part in a volume vary along it.
"""

import logging
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh

from kindsort.learn.mixture import SufficientStatistics
from kindsort.particles.class3d import tuning
from kindsort.particles.class3d.calibration import micrographs_of
from kindsort.particles.class3d.chunks import PreparedSet
from kindsort.particles.class3d.nuisance import eliminate
from kindsort.particles.class3d.selection import judged
from kindsort.particles.class3d.state import ModelState
from kindsort.particles.class3d.terms import CONTRAST
from kindsort.particles.class3d.updates import (
    refine,
    score_as_strangers,
    update_coordinates,
    update_volumes,
)
from kindsort.particles.fourier.grid import Grid

log = logging.getLogger(__name__)

_FEWEST_BLOCKS = 8


class _HeldOut(NamedTuple):
    """The principal components of the held-out particles, strongest first."""

    strengths: np.ndarray
    errors: np.ndarray
    directions: np.ndarray
    """(p, q) how each goes with the coordinates that are being tested."""
    statistics: list[SufficientStatistics]
    """Along each."""


def repeated_directions(
    prepared: PreparedSet, state: ModelState, strengths: np.ndarray
) -> np.ndarray:
    """(r, q) orthonormal combinations of the state's q coordinates that repeat.

    Components with high (q,) `strengths` are first tested on a sample, at a coarse limit.
    """
    if (weak := strengths < tuning.MOST_FROM_NOISE).any():
        state = _with_noise_measured(prepared, state, weak)
    enough = max(tuning.REPLICATION_STRENGTH / strengths.min(), tuning.FEWEST_FOR_REPLICATION)
    if 2 * enough < len(prepared):
        coarse = state.with_max_shell(state.search_shell)
        directions = _tested(prepared, coarse, prepared.sampled(enough))
        if len(directions) == len(state.coordinates):
            return directions
    return _tested(prepared, state, np.ones(len(prepared), bool))


def _tested(prepared: PreparedSet, state: ModelState, used: np.ndarray) -> np.ndarray:
    halves = _independent_halves(prepared)
    parts = [(prepared.subset(rows), state[rows]) for rows in (used & halves, used & ~halves)]
    tests = _held_out(*parts[0], *parts[1]), _held_out(*parts[1], *parts[0])
    q = min(len(test.strengths) for test in tests)
    strengths = np.mean([test.strengths[:q] for test in tests], 0)
    errors = np.hypot(*(test.errors[:q] for test in tests)) / 2
    log.info(
        "Strengths in the other half of %d particles: %s +- %s",
        *(used.sum(), strengths.round(2), errors.round(2)),
    )
    signal = state.nuisances.information[CONTRAST]
    least = max(tuning.LEAST_REPEATED_STRENGTH, tuning.LEAST_SHARE_OF_SIGNAL * signal)
    significant = strengths > tuning.REPEATS_ABOVE * errors
    repeats = significant & (strengths > least)
    for slight in np.flatnonzero(~repeats & (significant | (state.rare_axis is not None))):
        # The model's errors are slight in all particles, and a rare state is plain in a few.
        repeats[slight] = all(judged(test.statistics[slight]).kind == "discrete" for test in tests)
    directions = np.vstack([test.directions[:q][repeats] for test in tests])
    return np.linalg.svd(directions)[2][: repeats.sum()]


def _independent_halves(prepared: PreparedSet) -> np.ndarray:
    """(n,) booleans that keep a micrograph, and so any overlapping boxes, on one side."""
    particles = prepared.particles
    options = [micrographs_of(particles)]
    if particles.ctf is not None:
        defocus = particles.ctf.defocus_angstrom
        options.append(np.searchsorted(np.quantile(defocus, np.linspace(0, 1, 41)), defocus))
    many = (one for one in options if np.bincount(one).max() < len(one) / _FEWEST_BLOCKS)
    labels = np.unique(next(many, particles.image_ids), return_inverse=True)[1]
    return np.random.default_rng(2).permutation(labels.max() + 1)[labels] % 2 == 0


def _held_out(
    fitted: PreparedSet, state: ModelState, tested: PreparedSet, their_state: ModelState
) -> _HeldOut:
    """How the tested particles vary along volumes that the fitted particles made. The second
    update removes what the first kept of the tested ones' noise."""
    refitted = update_coordinates(refine(fitted.data, state))
    refitted = update_volumes(fitted.data, refitted)[0]
    found = score_as_strangers(tested.data, replace(refitted, nuisances=their_state.nuisances))
    total = found.precision.sum(2)
    total += 1e-9 * (np.trace(total) + 1) * np.eye(len(total))
    strengths, axes = eigh(found.score @ found.score.T - total, total)
    scores = axes.T @ found.score
    # Under noise alone, each of these has a mean of zero. Their own scatter gives the error, so
    # that a handful of particles can never be enough.
    along = [found.along(axis[:, None] * np.sqrt(len(found))) for axis in axes.T]
    excess = scores**2 - np.array([one.precision[0, 0] for one in along]) / len(found)
    ids = tested.particles.image_ids
    errors = np.array([np.linalg.norm(np.bincount(ids, row)) for row in excess])
    directions = scores @ their_state.coordinates.T
    return _HeldOut(strengths[::-1], errors[::-1], directions[::-1], along[::-1])


def _with_noise_measured(prepared: PreparedSet, state: ModelState, weak: np.ndarray) -> ModelState:
    """With at least as much noise as the images show along controls for the `weak` components."""
    q, few = len(state.components), prepared.sampled(tuning.FEWEST_FOR_REPLICATION)
    controls = _in_quadrature(state.grid, state.components[weak])
    tested = replace(state[few], components=np.concatenate([state.components, controls]))
    found = score_as_strangers(prepared.subset(few).data, tested)
    # A control may see some of what varies along another component.
    equations = np.concatenate([found.precision, found.score[:, None]], 1)
    left, _ = eliminate(equations, np.zeros((q, len(found))), np.full(q, 1e6))
    ratios = (left[:, -1] ** 2).sum(1) / (np.einsum("aan->a", left[:, :-1]) + 1e-30)
    log.info("Noise along the control volumes: %s", ratios.round(2))
    noise = max(float(ratios.max()), 1.0)
    outline = replace(state.outline, noise_excess=noise * state.outline.noise_excess)
    return replace(state, outline=outline, onsager=noise * state.onsager)


def _in_quadrature(grid: Grid, volumes: np.ndarray) -> np.ndarray:
    """Hilbert transforms: each has its volume's spectrum and place, yet is orthogonal to it in
    every view. Noise that is stronger there than modelled shows along both; a structure, not."""
    kx, ky, kz = grid.frequencies()
    return grid.inverse(grid.forward(volumes) * (1j * np.sign(kx + 0.6 * ky + 0.3 * kz)))
