"""The global search: every image at every shift against every slice, as matrix products.

Three things make it cheap. A half turn in the plane conjugates a slice, so the products of the
real parts and of the imaginary parts give two orientations at once. The slices of a particle that
fills part of its box span few dimensions, so both sides are first reduced to those. And the CTF
goes on the image's side.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from kindsort.engine.device_arrays import batch_size, constant, namespace, on_host
from kindsort.particles.data.particle_set import row_ranges
from kindsort.particles.fourier.disc import Disc, half_disc
from kindsort.particles.fourier.grid import Grid
from kindsort.particles.fourier.slices import Slices, interleaved, projectable
from kindsort.particles.poses.images import Images, Whitening
from kindsort.particles.poses.likelihood import Priors
from kindsort.particles.poses.sampling import HALF_TURN, distances_radians

_LOST_VARIANCE = 0.02
_SCORES_AT_ONCE = 2**19
_SHORTLIST = 32


@dataclass(frozen=True)
class Templates:
    """One map's slices at N orientations, in the d principal components of each part."""

    box: int
    max_shell: float
    rotations: np.ndarray
    """(N, 3, 3)."""
    bases: tuple[np.ndarray, ...]
    """(m, d) from an image times its CTF to components, for the real and the imaginary part."""
    components: tuple[np.ndarray, ...]
    """(d, N) likewise. The real part has a further row of ones, which adds the shift's prior."""
    ring_means: np.ndarray
    """(m, shells) from a squared CTF to its mean in each shell, relative to the set's."""
    powers: np.ndarray
    """(shells, N) under the set's CTF."""

    @classmethod
    def of(
        cls,
        grid: Grid,
        volume: np.ndarray,
        rotations: np.ndarray,
        whitening: Whitening,
        max_shell: float,
    ) -> Self:
        disc = half_disc(grid.box, max_shell)
        transfer = np.maximum(whitening.transfer[: len(disc)], 1e-9).astype(np.float32)
        values = slices_of(grid, volume, rotations, disc, transfer)
        rings = np.eye(disc.shell.max() + 1, dtype=np.float32)[disc.shell]
        bases, components, powers = [], [], 0
        for part in (values.real.copy(), values.imag.copy()):
            variances, vectors = np.linalg.eigh(part.T @ part)
            # The largest is the mean slice, which tells no orientation from another.
            lost = np.cumsum(variances) < _LOST_VARIANCE * variances[:-1].sum()
            vectors = np.ascontiguousarray(vectors[:, ~lost])
            bases.append(vectors / transfer[:, None])
            components.append(vectors.T @ part.T)
            powers += rings.T @ (vectors @ components[-1]) ** 2
        components[0] = np.vstack([components[0], np.ones(len(values), np.float32)])
        means = rings / np.maximum(rings.T @ transfer**2, 1e-12)
        arrays = tuple(bases), tuple(components), means, np.asarray(powers)
        return cls(grid.box, max_shell, rotations, *arrays)


def slices_of(
    grid: Grid, volume: np.ndarray, rotations: np.ndarray, disc: Disc, transfer: np.ndarray
) -> np.ndarray:
    """(N, m) a volume's slices under one (m,) transfer function."""
    values = np.zeros((len(rotations), len(disc)), np.complex64)
    ctf = np.tile(transfer.astype(np.float32), (len(values), 1))
    volumes = interleaved([projectable(grid, volume)])
    Slices(values, ctf, rotations, disc.kx, disc.ky).subtract(
        grid, volumes, -np.ones((len(values), 1))
    )
    return values


class ScoreTable(NamedTuple):
    """n images against N orientations, each at its best shift and the better half turn."""

    scores: np.ndarray
    """(n, N) on the host."""
    even: np.ndarray
    """(n, S, N) the products of the real parts, with the shifts' prior."""
    odd: np.ndarray
    """(n, S, N) those of the imaginary parts."""
    rotations: np.ndarray
    shifts_pixels: np.ndarray

    def poses(self, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(n, c, 3, 3) rotations and (n, c, 2) shifts of the (n, c) chosen columns."""
        rows = np.arange(len(chosen))[:, None]
        even, odd = (on_host(part[rows, :, chosen]) for part in (self.even, self.odd))
        shift = (even + np.abs(odd)).argmax(2)
        turned = np.take_along_axis(odd, shift[..., None], 2) < 0
        signs = np.where(turned[..., None], HALF_TURN, 1)
        return self.rotations[chosen] * signs, self.shifts_pixels[shift]


def tables(
    images: Images, templates: Templates, shifts_pixels: np.ndarray, priors: Priors
) -> Iterator[ScoreTable]:
    """The tables of a few images at a time. Each overwrites the last."""
    disc, xp = half_disc(templates.box, templates.max_shell), namespace(images.values)
    values, ctf, _ = images.rows(slice(None), disc)
    phases = disc.shift_phases(xp.asarray(shifts_pixels))
    of_shifts = xp.asarray(priors.of_shifts(shifts_pixels).astype(np.float32))
    bases = [constant(xp, basis) for basis in templates.bases]
    components = [constant(xp, part) for part in templates.components]
    transfers, weighted = ctf**2 @ constant(xp, templates.ring_means), values * ctf
    count, shifts = len(templates.rotations), len(shifts_pixels)
    size = max(batch_size(_SCORES_AT_ONCE, 64) // (count * shifts), 4)
    scratch = xp.empty((3, size * shifts, count), np.float32)
    for rows in row_ranges(len(values), size):
        moved = (weighted[rows, None] * phases).reshape(-1, len(disc))
        even, odd, both = scratch[:, : len(moved)]
        real = xp.empty((len(moved), len(components[0])), np.float32)
        real[:, :-1] = moved.real.copy() @ bases[0]
        real.reshape(-1, shifts, real.shape[1])[:, :, -1] = of_shifts
        np.matmul(real, components[0], out=even)
        np.matmul(moved.imag.copy() @ bases[1], components[1], out=odd)
        np.add(np.abs(odd, out=both), even, out=both)
        even, odd, both = (part.reshape(-1, shifts, count) for part in (even, odd, both))
        scores = priors.scores(both.max(1), transfers[rows] @ constant(xp, templates.powers))
        yield ScoreTable(on_host(scores), even, odd, templates.rotations, shifts_pixels)


def candidates(
    images: Images,
    templates: Templates,
    shifts_pixels: np.ndarray,
    priors: Priors,
    *,
    count: int,
    apart_radians: float,
    symmetry: str,
) -> tuple[np.ndarray, np.ndarray]:
    """(n, count, 3, 3) rotations and (n, count, 2) shifts of the highest separate peaks."""
    length, found = min(_SHORTLIST, len(templates.rotations)), []
    for table in tables(images, templates, shifts_pixels, priors):
        chosen = np.argpartition(table.scores, -length, 1)[:, -length:]
        found.append((np.take_along_axis(table.scores, chosen, 1), *table.poses(chosen)))
    scores, rotations, shifts = map(np.concatenate, zip(*found, strict=True))
    rows, peaks, demotion = np.arange(len(scores)), [], np.ptp(scores) + 1
    for _ in range(count):
        peaks.append(peak := scores.argmax(1))
        distances = distances_radians(rotations[rows, peak, None], rotations, symmetry)
        scores = scores - demotion * (distances < apart_radians)
        scores[rows, peak] = -np.inf
    best = rows[:, None], np.stack(peaks, 1)
    return rotations[best], shifts[best]
