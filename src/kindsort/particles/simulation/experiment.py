"""A simulated experiment: who is in which state and pose, and the images that result."""

from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from kindsort.particles.data.ctf import Ctf
from kindsort.particles.data.geometry import (
    distance_from_centre,
    euler_angles,
    rotated,
    rotation_matrices,
)
from kindsort.particles.fourier.projector import Projector

_PER_MICROGRAPH = 200


def even_angles(rng: np.random.Generator, n: int) -> np.ndarray:
    """(n, 3) rot, tilt and psi in degrees, of uniformly random orientations."""
    rot, psi = rng.uniform(-180, 180, (2, n))
    return np.stack([rot, np.degrees(np.arccos(rng.uniform(-1, 1, n))), psi], 1)


@dataclass(frozen=True)
class Experiment:
    """The truth about n picks, and the poses that a refinement might have given them.

    Indexing selects picks.
    """

    states: np.ndarray
    """(n,) from 0. Junk has one too, which means nothing."""
    angles_degrees: np.ndarray
    origins_pixels: np.ndarray
    contrasts: np.ndarray
    ctf: Ctf
    """As the table gives it."""
    given_angles_degrees: np.ndarray
    given_origins_pixels: np.ndarray
    micrographs: np.ndarray
    """(n,) from 0."""
    optics_groups: np.ndarray
    """(n,) 0 or 1."""
    magnifications: np.ndarray
    """(n,) how much larger the molecule looks than the table says."""
    ctf_errors: np.ndarray
    """(n, 3) what the table omits of defocus in A, B-factor in A^2 and amplitude contrast."""
    junk: np.ndarray
    """(n,) 0 for a molecule, or else the kind of junk, from 1."""
    strays: np.ndarray
    """(n,) whether a molecule is given a wrong pose."""
    hot: np.ndarray
    """(n,) whether the image has a hot pixel."""
    originals: np.ndarray
    """(n,) the first row that shows the same molecule."""
    moves_pixels: np.ndarray
    """(n, 2) whole steps in x and y from the first pick of the molecule to this one."""

    def __len__(self) -> int:
        return len(self.states)

    def __getitem__(self, rows: slice | np.ndarray) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))

    @property
    def classes(self) -> np.ndarray:
        """(n,) states from 1, and 0 for junk."""
        return np.where(self.junk, 0, self.states + 1)

    @property
    def true_ctf(self) -> Ctf:
        ctf, (defocus, b_factor, amplitude) = self.ctf, self.ctf_errors.T
        return replace(
            ctf,
            defocus_u_angstrom=ctf.defocus_u_angstrom + defocus,
            defocus_v_angstrom=ctf.defocus_v_angstrom + defocus,
            b_factor_angstrom2=ctf.b_factor_angstrom2 + b_factor,
            amplitude_contrast=ctf.amplitude_contrast + amplitude,
        )

    @classmethod
    def drawn(
        cls, n: int, shares: np.ndarray, box: int, pose_error_degrees: float, seed: int
    ) -> Self:
        """Even views, a defocus for each micrograph, and contrast that varies by a tenth."""
        rng = np.random.default_rng(seed)
        angles = even_angles(rng, n)
        origins = rng.normal(0, 0.02 * box, (n, 2))
        micrograph, ones = np.arange(n) // _PER_MICROGRAPH, np.ones(n)
        defocus, angle = rng.uniform((12_000, 0), (30_000, 180), (micrograph[-1] + 1, 2)).T
        ctf = Ctf(
            defocus_u_angstrom=defocus[micrograph] + 300,
            defocus_v_angstrom=defocus[micrograph] - 300,
            defocus_angle_degrees=angle[micrograph],
            voltage_kv=300 * ones,
            spherical_aberration_mm=2.7 * ones,
            amplitude_contrast=0.1 * ones,
            phase_shift_degrees=0 * ones,
            b_factor_angstrom2=0 * ones,
            scale=ones,
            phase_flipped=ones < 0,
            premultiplied=ones < 0,
        )
        error = np.radians(pose_error_degrees) / np.sqrt(3)
        given = euler_angles(rotated(rotation_matrices(angles), rng.normal(0, error, (n, 3))))
        # The shifts are off by about as much as the angles move a typical part of the particle.
        shifted = origins + rng.normal(0, error * box / 10, (n, 2))
        states = rng.choice(len(shares), n, p=shares / shares.sum())
        return cls(
            states=states,
            angles_degrees=angles,
            origins_pixels=origins,
            contrasts=rng.lognormal(0, 0.1, n),
            ctf=ctf,
            given_angles_degrees=given,
            given_origins_pixels=shifted,
            micrographs=micrograph,
            optics_groups=np.zeros(n, int),
            magnifications=ones,
            ctf_errors=np.zeros((n, 3)),
            junk=np.zeros(n, int),
            strays=ones < 0,
            hot=ones < 0,
            originals=np.arange(n),
            moves_pixels=np.zeros((n, 2), int),
        )

    def in_views(self, count: int, seed: int) -> tuple[Self, np.ndarray]:
        """With only a few views, spread over a hemisphere, and each particle's view from 0."""
        views = np.random.default_rng([seed, 1]).integers(count, size=len(self))[self.originals]
        golden_angle = 180 * (3 - np.sqrt(5))
        angles = self.angles_degrees.copy()
        angles[:, 0] = views * golden_angle % 360 - 180
        angles[:, 1] = np.degrees(np.arccos((views + 0.5) / count))
        return replace(self, angles_degrees=angles, strays=np.zeros(len(self), bool)), views

    def clean(self, rows: slice, projector: Projector) -> np.ndarray:
        """(n, box, box) images without noise."""
        poses = self.angles_degrees[rows], self.origins_pixels[rows]
        images = projector.images(self.states[rows], *poses, self[rows].true_ctf)
        return images * self.contrasts[rows, None, None].astype(np.float32)

    def gain(self, projector: Projector, snr: float) -> float:
        """What gives the images this variance, within 0.4 box widths of their centre."""
        images = self.clean(slice(100), projector)
        box = images.shape[-1]
        return float(np.sqrt(snr / images[:, distance_from_centre(box, 2) < 0.4 * box].var()))

    def noisy(self, rows: slice, *, projector: Projector, gain: float, seed: int) -> np.ndarray:
        """(n, box, box) images in white noise of unit variance."""
        images = self.clean(rows, projector) * gain
        images += np.random.default_rng([seed, rows.start]).standard_normal(
            images.shape, np.float32
        )
        return images
