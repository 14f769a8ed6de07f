"""Fourier-Bessel functions on the particle's disc, in which a turn is a change of phase.

A band is a highest spatial frequency in radians per radius of the disc, so a band costs the same
whatever the box and the pixel size. Zhao and Singer, JOSA A 30 (2013) 871-877.
"""

from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from math import ceil

import numpy as np
from scipy import special

from kindsort.engine.device_arrays import constant, namespace
from kindsort.particles.fourier.disc import Disc, half_disc

BAND_MARGIN = 3.0
"""How far a function's spectrum reaches beyond its own frequency."""


@dataclass(frozen=True)
class Field:
    """A periodic square of samples with a particle's disc at index 0. Lengths are input pixels."""

    samples: int
    step: float
    radius: float
    input_box: int

    def disc(self, band: float) -> Disc:
        """The Fourier samples that carry this band."""
        return half_disc(
            self.samples, min(ceil((band + BAND_MARGIN) / self.unit), self.samples / 2)
        )

    @property
    def unit(self) -> float:
        """One Fourier pixel as a band."""
        return 2 * np.pi * self.radius / (self.samples * self.step)


@lru_cache(maxsize=16)
def basis_of(field: Field, band: float) -> "Basis":
    """The one basis of this band; passes get the two small arguments, not the matrices."""
    return Basis(field, band)


class Basis:
    """d orthonormal functions J(root * r / radius) exp(i order angle); an image is their real part.

    They are sorted by order, even orders first, and then by root.
    """

    def __init__(self, field: Field, band: float) -> None:
        self.field, self.band, self.disc = field, band, field.disc(band)
        roots = {order: _roots(order) for order in range(int(band))}
        roots = {order: row[row <= band] for order, row in roots.items() if row[0] <= band}
        present = sorted(roots, key=lambda order: order % 2)
        counts = [len(roots[order]) for order in present]
        self.orders = np.repeat(present, counts)
        self.roots = np.concatenate([roots[order] for order in present])
        self.freedom = np.where(self.orders == 0, 1, 2).astype(np.float32)
        """(d,) the real numbers in each coefficient."""
        ends = np.cumsum(counts).tolist()
        self.groups = dict(zip(present, map(slice, [0, *ends], ends), strict=False))
        """Each order's coefficients."""
        self._split = 2 * int((self.orders % 2 == 0).sum())

        # Even orders have real transforms and odd orders imaginary ones, which halves the work.
        kx, ky = self.disc.kx, self.disc.ky
        radii, ring = np.unique(np.hypot(kx, ky, dtype=float), return_inverse=True)
        waves = np.exp(-1j * np.outer(np.arctan2(ky, kx, dtype=float), range(len(present))))
        radial = self._radial(radii * field.unit).astype(np.float32)[ring]
        spectra = radial * waves.astype(np.complex64).take(self.orders, axis=1)
        twins = np.where(ring == 0, 1, 2).astype(np.float32)[:, None]
        spectra *= np.sqrt(self.freedom / (twins * np.abs(spectra) ** 2).sum(0))
        self._spectra = spectra.view(np.float32)
        self._even, self._odd = map(np.copy, np.hsplit(self._spectra * twins, [self._split]))

    def __len__(self) -> int:
        return len(self.orders)

    def expand(self, spectra: np.ndarray) -> np.ndarray:
        """(n, len(disc)) transforms -> (n, d) complex64 coefficients."""
        xp = namespace(spectra)
        parts = xp.empty((len(spectra), 2 * len(self)), np.float32)
        np.matmul(spectra.real.copy(), constant(xp, self._even), out=parts[:, : self._split])
        np.matmul(spectra.imag.copy(), constant(xp, self._odd), out=parts[:, self._split :])
        return parts.view(np.complex64)

    def spectra(self, coefficients: np.ndarray) -> np.ndarray:
        """(n, d) coefficients -> (n, len(disc)) transforms."""
        parts, split = as_real(coefficients), self._split
        even = parts[:, :split] @ self._spectra[:, :split].T
        return even + 1j * (parts[:, split:] @ self._spectra[:, split:].T)

    def shifted(self, spectra: np.ndarray, shifts: np.ndarray) -> np.ndarray:
        """(n, len(disc)) transforms of this or a wider band, moved by (n, 2) input pixels."""
        phases = self.disc.shift_phases(namespace(spectra).asarray(shifts / self.field.step))
        phases *= spectra[:, : len(self.disc)]
        return phases

    def rotated(self, coefficients: np.ndarray, angles: np.ndarray) -> np.ndarray:
        """(n, d) coefficients turned by (n,) radians, from x towards y."""
        phases = np.outer(angles, -np.arange(len(self.groups))).astype(np.float32)
        phases = namespace(coefficients).asarray(phases)
        return coefficients * (np.cos(phases) + 1j * np.sin(phases)).take(self.orders, axis=1)

    def aligned(self, spectra: np.ndarray, angles: np.ndarray, shifts: np.ndarray) -> np.ndarray:
        """(n, d) coefficients of images that are moved, then turned."""
        return self.rotated(self.expand(self.shifted(spectra, shifts)), angles)

    def slopes(self, coefficients: np.ndarray) -> np.ndarray:
        """(n, 3, d) change of (n, d) coefficients per radian turned and per pixel in x and y."""
        spectra = self.spectra(coefficients) * (-1j * self.field.unit / self.field.radius)
        moved = [self.expand(spectra * k.astype(np.float32)) for k in (self.disc.kx, self.disc.ky)]
        return np.stack([coefficients * (-1j * self.orders).astype(np.complex64), *moved], 1)

    def within(self, wider: "Basis") -> np.ndarray:
        """(d,) where these functions are in a basis of a wider band."""
        return np.flatnonzero(wider.roots <= self.band)

    @cached_property
    def shell_shares(self) -> np.ndarray:
        """(shells, d) how each function's power is spread over the input's Fourier shells."""
        unit = 2 * np.pi * self.field.radius / self.field.input_box
        shells = np.arange(int((self.band + BAND_MARGIN) / unit) + 1)[: self.field.input_box // 2]
        power = self._radial(shells * unit) ** 2 * np.maximum(shells, 1 / 8)[:, None]
        return (power / power.sum(0)).astype(np.float32)

    @cached_property
    def ring_mean(self) -> np.ndarray:
        """(d, d) `values @ ring_mean` averages over the functions of about the same frequency."""
        weights = np.exp(-(((self.roots[:, None] - self.roots) / 2.5) ** 2)) * self.freedom[:, None]
        return (weights / weights.sum(0)).astype(np.float32)

    @cached_property
    def order_mean(self) -> np.ndarray:
        """(d, d) like `ring_mean`, but over neighbours of the same order."""
        weights = np.exp(-(((self.roots[:, None] - self.roots) / 4) ** 2))
        weights *= self.orders[:, None] == self.orders
        return (weights / weights.sum(0)).astype(np.float32)

    def _radial(self, bands: np.ndarray) -> np.ndarray:
        """(len(bands), d) the functions' Hankel transforms, each up to a factor."""
        bands = bands[:, None] + 1e-6  # never exactly on a root
        bessel = special.jv(np.arange(len(self.groups)), bands)
        return bessel[:, self.orders] / (self.roots**2 - bands**2)


def as_real(coefficients: np.ndarray) -> np.ndarray:
    """(..., d) complex -> (..., 2 d) float32, whose dot products are those of the images."""
    return namespace(coefficients).ascontiguousarray(coefficients, np.complex64).view(np.float32)


def power_of(coefficients: np.ndarray) -> np.ndarray:
    return coefficients.real**2 + coefficients.imag**2


@cache
def _roots(order: int) -> np.ndarray:
    return special.jn_zeros(order, 26)  # all those below 80
