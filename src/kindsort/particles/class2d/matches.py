"""The templates of classes, and how particles match them."""

from dataclasses import dataclass, replace
from math import ceil
from typing import NamedTuple, Self

import numpy as np
from scipy.special import softmax

from kindsort.engine.device_arrays import namespace, on_host
from kindsort.particles.class2d.basis import Basis, Field, basis_of, power_of
from kindsort.particles.class2d.prepare import LARGEST_SHIFT, Prepared

SHIFT_STEP = 2.3
"""Radians of phase at the band's edge."""
STRAY_LOG_ODDS = -7.0
"""Of a pick that is far off, as a few are whatever the spread of the rest."""


@dataclass(frozen=True)
class Templates:
    """What the k classes look like without noise or CTF."""

    field: Field
    band: float
    means: np.ndarray
    """(k, d) coefficients."""
    noise: np.ndarray
    """(d,) variance of each real number that the means leave unexplained."""
    spread: float
    """Standard deviation of the shifts along one axis, in pixels."""
    log_shares: np.ndarray
    """(k,) the classes' prior."""

    @property
    def basis(self) -> Basis:
        return basis_of(self.field, self.band)

    def blurred(self, band: float) -> Self:
        """The same with only the frequencies up to this band."""
        if band >= self.band:
            return self
        kept = basis_of(self.field, band).within(self.basis)
        return replace(self, band=band, means=self.means[:, kept], noise=self.noise[kept])

    def costs(self, chunk: Prepared) -> np.ndarray:
        """(n, k) the part of each score that no pose changes."""
        halves = power_of(self.means) / (2 * self.noise)
        return host_product(chunk.weights(self.basis), halves.T) - self.log_shares

    @property
    def step(self) -> float:
        """Pixels between the shifts that are tried."""
        return min(SHIFT_STEP * self.field.radius / self.band, 2 * self.spread)

    def pattern(self, reach: float, twist: float = 0.0) -> np.ndarray:
        """(s, 2) a hexagonal lattice of shifts out to `reach` pixels; at least seven points."""
        step = self.step
        rings = max(reach / step, 1) + 0.01
        axis = np.arange(-2 * ceil(rings), 2 * ceil(rings) + 1)
        points = (axis[:, None] + axis * np.exp(1j * np.pi / 3)).ravel()
        points = points[np.abs(points) <= rings] * step * np.exp(1j * twist)
        return np.stack([points.real, points.imag], 1)


class Matches(NamedTuple):
    """n particles, each against the same number t of classes."""

    classes: np.ndarray
    scores: np.ndarray
    angles: np.ndarray
    """(n, t) radians."""
    shifts: np.ndarray
    """(n, t, 2) pixels."""

    def best(self, count: int) -> "Matches":
        """Each particle's highest scoring few, best first."""
        rows = np.arange(len(self.scores))[:, None]
        columns = np.argsort(-self.scores, axis=1, kind="stable")[:, :count]
        return Matches(*(part[rows, columns] for part in self))

    def probabilities(self) -> np.ndarray:
        return softmax(self.scores, 1)

    def centres(self) -> np.ndarray:
        """(n, 2) the expected shift."""
        return np.einsum("nt,ntx->nx", self.probabilities(), self.shifts)

    def rows(self, rows: slice | np.ndarray) -> "Matches":
        return Matches(*(part[rows] for part in self))


def joined(parts: list[Matches]) -> Matches:
    return Matches(*map(np.concatenate, zip(*parts, strict=True)))


def unmatched(angles: np.ndarray, classes: np.ndarray | int = 0) -> Matches:
    """Particles placed in these classes, at (n,) angles, with no shift."""
    zeros = np.zeros((len(angles), 1), int)
    return Matches(
        zeros + np.c_[classes], zeros * 0.0, angles[:, None], np.zeros((len(angles), 1, 2))
    )


def host_product(rows: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Rows on any device times a matrix on the host, brought to the host."""
    return on_host(rows @ namespace(rows).asarray(matrix))


def shift_prior(shifts: np.ndarray, templates: Templates) -> np.ndarray:
    squared = (shifts**2).sum(-1)
    beyond = np.maximum(np.sqrt(squared) / templates.field.radius - LARGEST_SHIFT, 0)
    return np.maximum(-squared / (2 * templates.spread**2), STRAY_LOG_ODDS) - 1e4 * beyond


def turn_vectors(vectors: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """(..., 2) vectors turned by (...) radians, from x towards y."""
    turned = (vectors[..., 0] + 1j * vectors[..., 1]) * np.exp(1j * angles)
    return np.stack([turned.real, turned.imag], -1)
