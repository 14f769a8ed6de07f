"""Images as they are cut from micrographs: each from a wider field, and then normalised."""

from collections.abc import Sequence

import numpy as np
from scipy import fft

from kindsort.particles.data.geometry import distance_from_centre
from kindsort.particles.data.particle_set import row_ranges
from kindsort.particles.data.resampling import resampling_matrix
from kindsort.particles.fourier.projector import Projector
from kindsort.particles.simulation.experiment import Experiment, even_angles
from kindsort.particles.simulation.junk import junk_density

_PIXELS_AT_ONCE = 2**18
_NEIGHBOUR_VIEWS = 100


class Fields:
    """Draws images of the maps with these blemishes; `gain` scales the signal against unit noise.

    All that is random in a field comes from its molecule's number, so second picks share it.
    """

    def __init__(
        self,
        maps: Sequence[np.ndarray],
        projector: Projector,
        pixel_size_angstrom: float,
        blemishes: tuple[str, ...],
        gain: float,
        seed: int,
    ) -> None:
        self._projector, self._blemishes, self._gain, self._seed = projector, blemishes, gain, seed
        self._box = box = len(maps[0])
        # The margin holds second picks, and what the CTF spreads into the box.
        self._size = size = fft.next_fast_len(4 * box // 3, real=True)
        self._corner = size // 2 - box // 2
        kx, ky = np.meshgrid(fft.rfftfreq(size), fft.fftfreq(size))
        self._frequencies = kx.ravel() / pixel_size_angstrom, ky.ravel() / pixel_size_angstrom
        self._cycles_per_pixel = np.hypot(kx, ky).astype(np.float32)
        if "neighbours" in blemishes:
            rng, count = np.random.default_rng([seed, 3]), _NEIGHBOUR_VIEWS
            poses = even_angles(rng, count), np.zeros((count, 2))
            self._views = projector.images(rng.integers(len(maps), size=count), *poses, None)
            power, distance = (self._views**2).sum(0), distance_from_centre(box, 2)
            # For an even ball, this is its radius.
            self._radius_pixels = np.sqrt(3 * np.average(distance**2, weights=power))

    def images(self, truth: Experiment) -> np.ndarray:
        """(n, box, box) float32, with a background of zero mean and unit variance."""
        batches = row_ranges(len(truth), _PIXELS_AT_ONCE // self._size**2)
        return np.concatenate([self._batch(truth[rows]) for rows in batches])

    def _batch(self, truth: Experiment) -> np.ndarray:
        box, shape = self._box, (self._size, self._size)
        generators = [np.random.default_rng([self._seed, 4, row]) for row in truth.originals]
        spectra = fft.rfft2(self._densities(truth, generators))
        ctf = truth.true_ctf.evaluate(*self._frequencies).reshape(spectra.shape)
        spectra *= ctf * (self._gain * truth.contrasts[:, None, None]).astype(np.float32)
        noise = np.array([rng.standard_normal(shape, np.float32) for rng in generators])
        spectra += fft.rfft2(noise) * np.sqrt(self._noise_power(ctf, truth.optics_groups))
        fields = fft.irfft2(spectra, shape)
        for row in np.flatnonzero(truth.hot):
            y, x = self._corner + generators[row].integers(box, size=2)
            fields[row, y, x] += generators[row].uniform(20, 60)
        corners = self._corner + truth.moves_pixels
        images = np.array([fields[i, y : y + box, x : x + box] for i, (x, y) in enumerate(corners)])
        background = images[:, distance_from_centre(box, 2) > 0.42 * box]
        return (images - background.mean(1)[:, None, None]) / background.std(1)[:, None, None]

    def _densities(self, truth: Experiment, generators: list[np.random.Generator]) -> np.ndarray:
        """(n, size, size) projections of all that lies in the ice."""
        origins = (truth.origins_pixels - truth.moves_pixels) / truth.magnifications[:, None]
        molecules = self._projector.images(truth.states, truth.angles_degrees, origins, None)
        fields = np.empty((len(truth), self._size, self._size), np.float32)
        for magnification in np.unique(truth.magnifications):
            rows = truth.magnifications == magnification
            matrix = resampling_matrix(self._box, magnification, self._size, 1.0)
            fields[rows] = matrix @ molecules[rows] @ matrix.T
        for field, kind, rng in zip(fields, truth.junk, generators, strict=True):
            if kind:
                field[:] = junk_density(kind, field, self._box, rng)
            if "neighbours" in self._blemishes:
                self._add_neighbours(field, rng)
        return fields

    def _add_neighbours(self, field: np.ndarray, rng: np.random.Generator) -> None:
        """Some of the six places around the molecule are taken, touching it or a little apart."""
        box, size = self._box, self._size
        sides = np.flatnonzero(rng.random(6) < 0.3) + rng.random()
        distances = self._radius_pixels * rng.uniform(2, 2.8, len(sides))
        for place in distances * np.exp(1j * np.pi / 3 * sides):
            view = np.rot90(self._views[rng.integers(len(self._views))], int(rng.integers(4)))
            y, x = self._corner + round(place.imag), self._corner + round(place.real)
            part = view[max(-y, 0) : max(size - y, 0), max(-x, 0) : max(size - x, 0)]
            field[max(y, 0) : max(y + box, 0), max(x, 0) : max(x + box, 0)] += part

    def _noise_power(self, ctf: np.ndarray, optics_groups: np.ndarray) -> np.ndarray:
        """Each sample's noise power, which is about 1 on average."""
        power = np.ones_like(ctf)
        if "ice" in self._blemishes:
            # The detector's noise, the ice's own grain, and slow changes in its thickness.
            power = (
                0.55 + 0.8 * ctf**2 + 25 / (1 + (self._cycles_per_pixel * self._box) ** 2) ** 1.5
            )
        # The second microscope's detector spreads each electron over its neighbouring pixels.
        power[optics_groups == 1] *= 2 * np.exp(-5 * self._cycles_per_pixel**2)
        return power
