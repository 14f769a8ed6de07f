"""Residuals cut out around one place of the molecule, as particles in a small box of their own."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import fft

from kindsort.engine.device_arrays import namespace
from kindsort.particles.class3d.chunks import Chunk
from kindsort.particles.class3d.outline import Outline
from kindsort.particles.class3d.state import ModelState
from kindsort.particles.data.particle_set import row_ranges
from kindsort.particles.fourier.disc import half_disc
from kindsort.particles.fourier.grid import Grid
from kindsort.particles.fourier.slices import Slices

_MARGIN = 1.25  # the small box's width over the place's diameter
_PIXELS_AT_ONCE = 2**19


@dataclass(frozen=True)
class Focus:
    """A sphere in a box of `box` pixels, seen in a band of that box's Fourier shells."""

    box: int
    centre: tuple[float, ...]
    """x, y and z in box widths, as the diameter is."""
    diameter: float
    shells: tuple[int, int]
    """The first and the last."""

    @property
    def size(self) -> int:
        """The pixels across the whole box that the band needs."""
        return image_size(self.box, self.shells[1])

    @property
    def pixels(self) -> int:
        """Those across the small box."""
        return min(2 * max(round(_MARGIN * self.diameter * self.size / 2), 8), self.size)

    @property
    def width(self) -> float:
        """Of the small box, in widths of the whole."""
        return self.pixels / self.size

    @property
    def max_shell(self) -> int:
        return min(int(self.shells[1] * self.width), (self.pixels - 1) // 2)

    def blank_state(self, count: int, dark: bool) -> ModelState:
        """The poses and contrasts were fitted to the whole molecule, and stay."""
        grid, diameter = Grid.for_band(self.pixels, 8, 1.5), min(self.diameter / self.width, 0.85)
        body = (grid.distance() < diameter / 2).astype(np.float32)
        state = ModelState.blank(Outline(grid, body, diameter, dark), count, self.max_shell)
        inside = np.arange(self.max_shell + 1) >= max(self.shells[0] * self.width, 1)
        return replace(
            state,
            band=replace(state.band, weights=inside * 1.0),
            nuisances=replace(state.nuisances, fixed=True),
            support=state.outline.sphere(state.grid),
        )


def focused(slices: Slices, *, focus: Focus) -> Chunk:
    """From whitened residuals. They are multiplied by their CTFs first, which brings back the
    signal that defocus has spread beyond the small box; what is left of the CTF is smooth."""
    xp, size, pixels = namespace(slices.values), focus.size, focus.pixels
    whole, small = half_disc(size, focus.shells[1]), half_disc(pixels, focus.max_shell)
    near = np.fft.fftfreq(pixels, 1 / pixels).astype(int)
    taper = xp.asarray(np.outer(*[1 - np.abs(near) / (pixels / 2)] * 2).astype(np.float32))
    shifts = xp.asarray(-size * slices.rotations[:, :2] @ focus.centre)
    values = xp.empty((len(shifts), len(small)), np.complex64)
    ctf = xp.empty(values.shape, np.float32)

    def cut(spectra: np.ndarray) -> np.ndarray:
        return band_images(spectra, focus.box, focus.shells).take(near, 1).take(near, 2)

    for rows in row_ranges(len(values), _PIXELS_AT_ONCE // size**2):
        own = slices.ctf[rows]
        power = small.transform(cut((own * own).astype(np.complex64)) * taper).real * focus.width
        ctf[rows] = np.sqrt(np.maximum(power, 0))
        matched = small.transform(cut(slices.values[rows] * own * whole.shift_phases(shifts[rows])))
        values[rows] = matched / (ctf[rows] + 1e-3 * ctf[rows].max() + 1e-30)
    return Chunk(values, ctf, slices.rotations)


def band_images(spectra: np.ndarray, box: int, shells: tuple[int, int]) -> np.ndarray:
    """(n, size, size) images of just these shells, on pixels that are just fine enough for them."""
    disc = half_disc(image_size(box, shells[1]), shells[1])
    return disc.inverse(spectra * namespace(spectra).asarray(disc.shell >= shells[0]))


def image_size(box: int, max_shell: int) -> int:
    return min(2 * fft.next_fast_len(max_shell + 1), box)
