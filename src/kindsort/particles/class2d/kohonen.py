"""The published map, on raw pixels: Marabini and Carazo, Biophys. J. 66 (1994) 1804-1814."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from kindsort.engine import Engine
from kindsort.engine.device_arrays import on_host
from kindsort.learn.som_grid import Grid
from kindsort.learn.som_rules import PAPER_ROUNDS, paper_map
from kindsort.particles.class2d.average import Placed, aligned_images
from kindsort.particles.class2d.basis import Basis, Field, basis_of, power_of
from kindsort.particles.class2d.prepare import Preparation, Prepared
from kindsort.particles.data.geometry import distance_from_centre
from kindsort.particles.data.particle_set import ParticleSet, row_ranges
from kindsort.particles.fourier.disc import half_disc
from kindsort.particles.preprocess.survey import images_per_chunk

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

    @property
    def basis(self) -> Basis:
        return basis_of(self.field, min(_ANGLE_BAND, self.preparation.band))

    def coefficients(self, vectors: np.ndarray) -> np.ndarray:
        """(n, d) of (n, pixels) vectors in `basis`."""
        images = np.fft.ifftshift(self.images(vectors), (1, 2))
        return self.basis.expand(self.basis.disc.transform(images))

    def vectors(self, particles: ParticleSet, angles: np.ndarray) -> np.ndarray:
        """(n, pixels) of the particles turned by (n,) radians."""
        disc = half_disc(self.preparation.box, (self.box - 1) // 2)
        spectra, squared_ctf = self.preparation.read(particles, disc)
        spectra /= np.sqrt(squared_ctf + 1e-12) * np.float32(self.field.step)  # phases flipped
        small = half_disc(self.box, disc.radius)
        images = aligned_images(spectra, angles, np.zeros((len(angles), 2)), small)
        return on_host(images)[:, self.inside]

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

    def shares(self, vectors: np.ndarray) -> np.ndarray:
        """(n, k) how likely each node is for each vector."""
        excess = np.vecdot(self.codes, self.codes) - 2 * vectors @ self.codes.T
        return softmax(excess / (-2 * self.variance), 1)

    def distances(self) -> np.ndarray:
        """(k, k) between the codes, in units of a pixel's noise."""
        apart = [np.linalg.norm(self.codes - code, axis=1) for code in self.codes]
        return np.stack(apart) / np.sqrt(self.variance)


class Dial(NamedTuple):
    """A map of particles at all angles, from which their angles are read.

    The map's rim follows the codes' strongest harmonic, so a node tells an angle only up to a turn
    divided by that `order`: a nearly square particle shares a node with itself turned by 90
    degrees. Of those few choices, the one most like `upright` is taken.
    """

    map: PaperMap
    order: int
    codes: np.ndarray
    """(k, d) the codes' part of that order."""
    angles: np.ndarray
    """(k,) the turn that lays each code on the clearest one."""
    upright: np.ndarray
    """(d,) the mean of the particles once they are turned."""

    @classmethod
    def of(cls, trained: PaperMap, table: np.ndarray, pixels: Pixels) -> "Dial":
        basis = pixels.basis
        codes = pixels.coefficients(trained.codes) * (basis.orders > 0)
        order = max(int(np.bincount(basis.orders, power_of(codes).sum(0)).argmax()), 1)
        clearest = codes[power_of(codes).sum(1).argmax()]
        codes = codes * (basis.orders == order)
        dial = cls(trained, order, codes, np.angle(codes @ clearest.conj()) / order, clearest)
        table = table[:: len(table) // 1000 + 1]
        for _ in range(3):
            turned = basis.rotated(pixels.coefficients(table), dial.read(table, pixels))
            dial = dial._replace(upright=turned.mean(0))
        return dial

    def read(self, vectors: np.ndarray, pixels: Pixels) -> np.ndarray:
        """(n,) each vector's node's angle, plus the little that it is turned from the code."""
        nodes, coefficients = self.map.shares(vectors).argmax(1), pixels.coefficients(vectors)
        angles = (
            self.angles[nodes] + np.angle(np.vecdot(self.codes[nodes], coefficients)) / self.order
        )
        choices = angles + 2 * np.pi / self.order * np.arange(self.order)[:, None]
        fits = [pixels.basis.rotated(coefficients, row) @ self.upright.conj() for row in choices]
        return choices[np.real(fits).argmax(0), np.arange(len(vectors))]


@dataclass(frozen=True)
class KohonenSorter:
    """The map that classifies, and before it the one that gives angles, if any."""

    pixels: Pixels
    first: Dial | None
    last: PaperMap

    def place(self, chunk: Prepared, particles: ParticleSet) -> Placed:
        angles, vectors = _in_register(particles, self.pixels, self.first)
        shares = self.last.shares(vectors)
        return Placed(shares.argmax(1), shares.max(1), angles, np.zeros((len(angles), 2)))

    def pictures(self) -> dict[str, np.ndarray]:
        maps = {"first": self.first and self.first.map, "last": self.last}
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

    def train(first: Dial | None) -> tuple[PaperMap, np.ndarray]:
        parts = engine.map(_in_register, chunks, pixels=pixels, first=first)
        table = np.concatenate([vectors for _, vectors in parts])
        codes = paper_map(table, grid, rng)
        nearest = PaperMap(codes, 1.0).shares(table).argmax(1)
        return PaperMap(codes, float(np.mean((table - codes[nearest]) ** 2)) + 1e-12), table

    with engine.stage("Training", 2):
        first = Dial.of(*train(None), pixels) if aligning else None
        return KohonenSorter(pixels, first, train(first)[0])


def _in_register(
    particles: ParticleSet, pixels: Pixels, first: Dial | None
) -> tuple[np.ndarray, np.ndarray]:
    """Each particle's angle, as given or with that read off a map added, and its turned vector."""
    angles = np.radians(particles.psi_degrees)
    if first is not None:
        angles = angles + first.read(pixels.vectors(particles, angles), pixels)
    return angles, pixels.vectors(particles, angles)
