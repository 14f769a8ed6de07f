"""Oriented images as central slices of volumes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kindsort.particles.slices import kernels
from kindsort.particles.slices.grid import Grid
from kindsort.particles.slices.simd import LANES
from kindsort.particles.symmetry import point_group


def interleaved(spectra: np.ndarray | Sequence[np.ndarray]) -> np.ndarray:
    """Spectra of one grid in the kernels' layout."""
    volumes = _aligned_zeros(spectra[0].shape, 2 * len(spectra))
    for channel, spectrum in enumerate(spectra):
        volumes.view(np.complex64)[..., channel] = spectrum
    return volumes


def projectable(grid: Grid, volume: np.ndarray) -> np.ndarray:
    """A volume's spectrum, corrected beforehand for the interpolation."""
    return grid.forward(volume / grid.fading())


def empty_sums(grid: Grid, channels: int, weights: int) -> np.ndarray:
    """Zeros for `Slices.add_to`."""
    return _aligned_zeros(grid.spectrum_shape, 2 * channels + weights)


def separated(sums: np.ndarray, channels: int, weights: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """`Slices.backproject`'s sums as (channels, ...) spectra and (weights, ...) weights."""
    spectra = np.moveaxis(sums.view(np.complex64)[..., :channels], -1, 0).copy()
    powers = np.moveaxis(sums[..., 2 * channels : 2 * channels + weights], -1, 0).copy()
    mirror = -np.arange(len(sums))
    for part in (spectra, powers):  # the plane x = 0 holds both members of each Friedel pair
        part[..., 0] += part[..., 0][:, mirror][:, :, mirror].conj()
    return spectra, powers


@dataclass(frozen=True)
class Slices:
    """n images as m samples each, with their CTFs and orientations."""

    values: np.ndarray
    """(n, m) complex64."""
    ctf: np.ndarray
    """(n, m) float32."""
    rotations: np.ndarray
    """(n, 3, 3)."""
    kx: np.ndarray
    """(m,) Fourier pixels of the box."""
    ky: np.ndarray

    def inner_products(self, grid: Grid, volumes: np.ndarray) -> np.ndarray:
        """(n, 4 + c, 4 + c) products among each image, two shift derivatives of the first
        channel's projection, a zero, and the c channels' projections, padded to a multiple of 4."""
        return self._products(grid, volumes, 4 + volumes.shape[3] // 2)

    def correlate(self, grid: Grid, volumes: np.ndarray) -> np.ndarray:
        """(n, c) products of each image with the channels' projections."""
        return self._products(grid, volumes, 4)[:, 0, 4:]

    def subtract(self, grid: Grid, volumes: np.ndarray, amounts: np.ndarray) -> None:
        """Take (n, c) amounts of the channels' projections off the images, in place."""
        padded = np.zeros((len(amounts), volumes.shape[3] // 2), np.float32)
        padded[:, : amounts.shape[1]] = amounts
        kernels.subtract(volumes, *self._arguments(grid), padded)

    def backproject(
        self, grid: Grid, amounts: np.ndarray, weights: np.ndarray | None = None
    ) -> np.ndarray:
        """Sums of (n, c) amounts of image * CTF, then of (n, w) weights of CTF^2."""
        sums = empty_sums(grid, amounts.shape[1], 0 if weights is None else weights.shape[1])
        self.add_to(sums, grid, amounts, weights)
        return sums

    def add_to(
        self, sums: np.ndarray, grid: Grid, amounts: np.ndarray, weights: np.ndarray | None = None
    ) -> None:
        """`backproject` into existing sums."""
        used = 2 * amounts.shape[1]
        mix = np.zeros((len(amounts), 3, sums.shape[3]), np.float32)
        mix[:, 0, 0:used:2] = mix[:, 1, 1:used:2] = amounts
        if weights is not None:
            mix[:, 2, used : used + weights.shape[1]] = weights
        planes, *others = self._arguments(grid)
        for turn in point_group(grid.symmetry).astype(np.float32):
            kernels.spread(sums, planes @ turn, *others, mix)

    def _products(self, grid: Grid, volumes: np.ndarray, rows: int) -> np.ndarray:
        products = np.empty((len(self.values), rows, 4 + volumes.shape[3] // 2), np.float32)
        kernels.inner_products(volumes, *self._arguments(grid), products)
        return products

    def _arguments(self, grid: Grid) -> tuple[np.ndarray, ...]:
        # The kernels check no index, so the samples must be known to lie inside the volume.
        assert np.hypot(self.kx, self.ky).max() * grid.padding <= grid.size / 2 + 1e-3
        assert np.abs(self.rotations).max() < 1 + 1e-4
        planes = (self.rotations[:, :2] * grid.padding).astype(np.float32, order="C")
        kx, ky = self.kx.astype(np.float32), self.ky.astype(np.float32)
        return planes, self._order, kx, ky, self.values, self.ctf

    @cached_property
    def _order(self) -> np.ndarray:
        """The images along a spiral over the hemisphere of views."""
        x, y, z = (self.rotations[:, 2] * np.where(self.rotations[:, 2, 2:] < 0, -1, 1)).T
        ring = np.floor(np.arccos(np.minimum(z, 1)) * np.sqrt(len(z) / (2 * np.pi)))
        return np.lexsort((np.arctan2(y, x), ring))


def _aligned_zeros(shape: tuple[int, ...], used_lanes: int) -> np.ndarray:
    """Zeros that start on a cache line, so that no voxel's vector straddles two."""
    lanes = -(-used_lanes // LANES) * LANES
    count = int(np.prod(shape)) * lanes
    memory = np.zeros(count + 16, np.float32)
    start = -memory.ctypes.data % 64 // 4
    return memory[start : start + count].reshape(*shape, lanes)
