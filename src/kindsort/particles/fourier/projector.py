"""Projections of maps, with CTFs and shifts."""

from collections.abc import Sequence

import numpy as np
from scipy import fft

from kindsort.particles.data.ctf import Ctf
from kindsort.particles.data.geometry import rotation_matrices
from kindsort.particles.fourier.disc import half_disc
from kindsort.particles.fourier.grid import Grid
from kindsort.particles.fourier.slices import Slices, interleaved, projectable


class Projector:
    """Projects (box, box, box) maps as RELION does."""

    def __init__(self, maps: Sequence[np.ndarray], pixel_size_angstrom: float) -> None:
        box = len(maps[0])
        size = 2 * fft.next_fast_len(box if box <= 128 else 2 * box // 3)
        self._grid, self._count = Grid(box, size, size / box), len(maps)
        self._volumes = interleaved([projectable(self._grid, self._grid.padded(m)) for m in maps])
        self._width_angstrom = box * pixel_size_angstrom

    def images(
        self,
        which: np.ndarray,
        angles_degrees: np.ndarray,
        origins_pixels: np.ndarray,
        ctf: Ctf | None,
    ) -> np.ndarray:
        """(n, box, box) images of the maps with these (n,) indices, at these poses."""
        box = self._grid.box
        disc = half_disc(box, box / 2)
        values = np.zeros((len(which), len(disc)), np.complex64)
        ctf_values = (
            np.ones(values.shape, np.float32)
            if ctf is None
            else ctf.evaluate(disc.kx / self._width_angstrom, disc.ky / self._width_angstrom)
        )
        slices = Slices(values, ctf_values, rotation_matrices(angles_degrees), disc.kx, disc.ky)
        slices.subtract(self._grid, self._volumes, -np.eye(self._count)[which])
        return disc.inverse(values * disc.shift_phases(box // 2 - origins_pixels))
