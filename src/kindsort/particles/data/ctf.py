"""The contrast transfer function, in RELION's convention."""

from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np


@dataclass(frozen=True)
class Ctf:
    """The optics of n particles; every field is (n,). Indexing selects particles."""

    defocus_u_angstrom: np.ndarray
    defocus_v_angstrom: np.ndarray
    defocus_angle_degrees: np.ndarray
    voltage_kv: np.ndarray
    spherical_aberration_mm: np.ndarray
    amplitude_contrast: np.ndarray
    phase_shift_degrees: np.ndarray
    b_factor_angstrom2: np.ndarray
    scale: np.ndarray
    phase_flipped: np.ndarray
    premultiplied: np.ndarray

    def __getitem__(self, rows: slice | np.ndarray) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))

    @property
    def defocus_angstrom(self) -> np.ndarray:
        return (self.defocus_u_angstrom + self.defocus_v_angstrom) / 2

    def magnified(self, matrices: np.ndarray) -> Self:
        """The CTFs whose values at k are these CTFs' at M @ k, for (n, 2, 2) matrices M.

        The small change of the spherical aberration's term is taken to be the same all round.
        """
        angle = np.radians(self.defocus_angle_degrees)
        axes = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
        u, v = np.einsum("abn,nbc->acn", axes, matrices)
        form = self.defocus_u_angstrom * u * u[:, None] + self.defocus_v_angstrom * v * v[:, None]
        mean, difference = (form[0, 0] + form[1, 1]) / 2, (form[0, 0] - form[1, 1]) / 2
        astigmatism = np.hypot(difference, form[0, 1])
        return replace(
            self,
            defocus_u_angstrom=mean + astigmatism,
            defocus_v_angstrom=mean - astigmatism,
            defocus_angle_degrees=np.degrees(np.arctan2(form[0, 1], difference)) / 2,
            spherical_aberration_mm=self.spherical_aberration_mm * np.linalg.det(matrices) ** 2,
        )

    def evaluate(self, kx: np.ndarray, ky: np.ndarray, xp: Any = np) -> np.ndarray:
        """(n, m) float32 values at (m,) frequencies in 1/Angstrom; positive if phase-flipped.

        Premultiplied images carry these values twice, and their noise once.
        `xp` is the namespace to make them in.
        """
        volts = self.voltage_kv * 1e3
        wavelength = 12.2643247 / np.sqrt(volts * (1 + 0.978466e-6 * volts))
        astigmatism = np.pi * wavelength * (self.defocus_u_angstrom - self.defocus_angstrom)
        twice_angle = 2 * np.radians(self.defocus_angle_degrees)
        squared = kx**2 + ky**2
        # The phase is a sum of (particle term) * (frequency term), so one product gives it all.
        by_particle, by_frequency = zip(
            (np.pi * wavelength * self.defocus_angstrom, squared),
            (astigmatism * np.cos(twice_angle), kx**2 - ky**2),
            (astigmatism * np.sin(twice_angle), 2 * kx * ky),
            (-np.pi / 2 * self.spherical_aberration_mm * 1e7 * wavelength**3, squared**2),
            (np.radians(self.phase_shift_degrees) + np.arcsin(self.amplitude_contrast), 1 + 0 * kx),
            strict=True,
        )
        left, right = (xp.asarray(np.array(t, np.float32)) for t in (by_particle, by_frequency))
        values = left.T @ right
        np.sin(values, out=values)
        if self.b_factor_angstrom2.any() or (self.scale != 1).any():
            exponents = xp.asarray(self.b_factor_angstrom2[:, None]) * xp.asarray(-squared / 4)
            scales = xp.asarray(self.scale[:, None].astype(np.float32))
            values *= np.exp(exponents.astype(np.float32)) * scales
        if (flipped := self.phase_flipped).any():
            rows = slice(None) if flipped.all() else flipped
            values[rows] = np.abs(values[rows])
        return values
