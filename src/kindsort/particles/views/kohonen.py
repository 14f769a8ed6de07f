"""The published map, on raw pixels: Marabini and Carazo, Biophys. J. 66 (1994) 1804-1814."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kindsort.engine import Engine
from kindsort.learn.som_grid import Grid
from kindsort.learn.som_rules import PAPER_ROUNDS, paper_map
from kindsort.particles.fourier import half_disc
from kindsort.particles.geometry import distance_from_centre
from kindsort.particles.particle_set import ParticleSet, row_ranges
from kindsort.particles.views.average import Placed, aligned_images
from kindsort.particles.views.basis import Field, basis_of, power_of
from kindsort.particles.views.prepare import Preparation, Prepared
from kindsort.particles.views.quality import symmetry_of
from kindsort.particles.views.search import Turns
from kindsort.particles.views.survey import images_per_chunk

PAPER_BOX, PAPER_RADIUS = 64, 22
_ANGLE_BAND = 28.0


@dataclass(frozen=True)
class Pixels:
    """The pixels within a radius, of images reduced to at most the paper's 64 x 64."""

    preparation: Preparation
    radius_pixels: float
    """At the input's pixel size."""

    @property
    def box(self) -> int:
        return min(PAPER_BOX, self.preparation.box)

    @property
    def field(self) -> Field:
        input_box = self.preparation.box
        return Field(self.box, input_box / self.box, self.radius_pixels, input_box)

    @property
    def inside(self) -> np.ndarray:
        return distance_from_centre(self.box, 2) <= self.radius_pixels / self.field.step

    def vectors(self, particles: ParticleSet, angles: np.ndarray) -> np.ndarray:
        """(n, pixels) of the particles turned by (n,) radians."""
        disc = half_disc(self.preparation.box, (self.box - 1) // 2)
        spectra, squared_ctf = self.preparation.read(particles, disc)
        spectra /= np.sqrt(squared_ctf + 1e-12) * np.float32(self.field.step)  # phases flipped
        small = half_disc(self.box, disc.radius)
        return aligned_images(spectra, angles, np.zeros((len(angles), 2)), small)[:, self.inside]

    def images(self, vectors: np.ndarray) -> np.ndarray:
        """(n, box, box) pictures of (n, pixels) vectors."""
        images = np.zeros((len(vectors), self.box, self.box), np.float32)
        images[:, self.inside] = vectors
        return images


class PaperMap(NamedTuple):
    codes: np.ndarray
    """(k, pixels)"""
    variance: float
    """Of a pixel about its code."""
    angles: np.ndarray | None = None
    """(k,) the turn that brings each node's members into register, if angles are to be read."""
    symmetry: int = 1
    """Angles are known up to a turn divided by this."""

    def shares(self, vectors: np.ndarray) -> np.ndarray:
        """(n, k) how likely each node is for each vector."""
        excess = np.vecdot(self.codes, self.codes) - 2 * vectors @ self.codes.T
        odds = np.exp((excess.min(1, keepdims=True) - excess) / (2 * self.variance))
        return odds / odds.sum(1, keepdims=True)

    def read_angles(self, vectors: np.ndarray) -> np.ndarray:
        """(n,) each vector's angle, between those of the nodes nearest to it."""
        assert self.angles is not None
        shares = self._replace(variance=SOFT[0] * self.variance).shares(vectors)
        return np.angle(shares @ np.exp(1j * self.symmetry * self.angles)) / self.symmetry


SOFT = [4.0]


@dataclass(frozen=True)
class KohonenSorter:
    """The map that classifies, and before it the one that gives angles, if any."""

    pixels: Pixels
    first: PaperMap | None
    last: PaperMap

    def place(self, chunk: Prepared, particles: ParticleSet) -> Placed:
        angles, vectors = _in_register(particles, self.pixels, self.first)
        shares = self.last.shares(vectors)
        return Placed(shares.argmax(1), shares.max(1), angles, np.zeros((len(angles), 2)))

    def pictures(self) -> dict[str, np.ndarray]:
        maps = {"first": self.first, "last": self.last}
        return {name: self.pixels.images(one.codes) for name, one in maps.items() if one}


def train_kohonen(
    engine: Engine,
    particles: ParticleSet,
    pixels: Pixels,
    grid: Grid,
    aligning: bool,
    rng: np.random.Generator,
) -> KohonenSorter:
    """Train once on the particles as given; or, if aligning, read their angles and train again."""
    shown = np.sort(rng.permutation(len(particles))[: sum(steps for steps, _, _ in PAPER_ROUNDS)])
    ranges = row_ranges(len(shown), images_per_chunk(particles.box))
    chunks = [particles[shown[rows]] for rows in ranges]

    def train(first: PaperMap | None, grid: Grid) -> PaperMap:
        parts = engine.map(_in_register, chunks, pixels=pixels, first=first)
        table = np.concatenate([vectors for _, vectors in parts])
        codes = paper_map(table, grid, rng)
        nearest = PaperMap(codes, 1.0).shares(table).argmax(1)
        return PaperMap(codes, float(np.mean((table - codes[nearest]) ** 2)) + 1e-12)

    with engine.stage("Training", 2):
        first = _with_angles(train(None, grid), pixels) if aligning else None
        return KohonenSorter(pixels, first, train(first, grid))


def _in_register(
    particles: ParticleSet, pixels: Pixels, first: PaperMap | None
) -> tuple[np.ndarray, np.ndarray]:
    """Each particle's angle, as given or with that read off a map added, and its turned vector."""
    angles = np.radians(particles.psi_degrees)
    if first is not None:
        angles = angles + first.read_angles(pixels.vectors(particles, angles))
    return angles, pixels.vectors(particles, angles)


def _with_angles(trained: PaperMap, pixels: Pixels) -> PaperMap:
    """Find how far the codes are turned from one another. No outside reference is used."""
    basis = basis_of(pixels.field, min(_ANGLE_BAND, pixels.preparation.band))
    images = np.fft.ifftshift(pixels.images(trained.codes), (1, 2))
    codes = basis.expand(basis.disc.transform(images)) * (basis.orders > 0)
    reference = codes[power_of(codes).sum(1).argmax()]
    for _ in range(4):
        turns = Turns(basis, reference[None], per_order=120)
        angles = turns.angles[turns.correlations(codes)[:, 0].argmax(0)]
        reference = basis.turned(codes, angles).mean(0)
    symmetry = symmetry_of(np.bincount(basis.orders, power_of(reference)), 0)
    return trained._replace(angles=angles, symmetry=symmetry)
