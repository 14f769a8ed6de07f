"""The regions that vary, each sorted by itself: its states, its size and any motion."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from kindsort.particles.class3d.motions import Motion, motion_of, motion_within
from kindsort.particles.class3d.places import find_places
from kindsort.particles.class3d.selection import (
    Kind,
    ModelSelection,
    judged,
    with_model_error,
)
from kindsort.particles.class3d.state import ModelState, Scored, combined
from kindsort.particles.fourier.grid import Grid

_KDA_PER_CUBIC_ANGSTROM = 0.81e-3  # protein
_MASK_BLUR, _MASK_LEVEL = 0.025, 0.1  # in particle diameters; of the blurred variance's peak
_ONE_SIGNED_ABOVE = 0.8


@dataclass(frozen=True)
class Mask:
    """A centred cube of values from 0 to 1, somewhere in the box."""

    values: np.ndarray
    width: float = 1.0
    """In box widths, as the centre's x, y and z are."""
    centre: tuple[float, ...] = (0.0, 0.0, 0.0)

    def on(self, box: int) -> np.ndarray:
        """As a centred map of the whole box, with this many pixels."""
        volume, size = self.values, len(self.values)
        for middle in self.centre:  # each product brings the next axis to the end
            at = ((np.arange(box) - box // 2) / box - middle) / self.width * size + size // 2
            matrix = np.maximum(1 - np.abs(at[:, None] - np.arange(size)), 0, dtype=np.float32)
            volume = np.tensordot(matrix, volume, (1, 2))
        return volume


@dataclass(frozen=True)
class Region:
    """A part of the molecule that varies in a way of its own."""

    mask: Mask
    size_kda: float
    """Of the density that changes, taken for protein."""
    kind: Kind
    probabilities: np.ndarray
    """(s, n) of its states, from the least density to the most."""
    comes_and_goes: bool
    """Its states differ by density that is there or not, and not by density that shifts."""
    motion: Motion | None

    @property
    def states(self) -> np.ndarray:
        """(n,) from 1, or 0 for a particle that was set aside."""
        return (self.probabilities.argmax(0) + 1) * self.probabilities.any(0)

    @property
    def shares(self) -> np.ndarray:
        return self.probabilities.sum(1) / self.probabilities.sum()

    @property
    def occupancy(self) -> float | None:
        """The share of particles that have the density, if it is all or nothing."""
        return float(self.shares[1]) if self.comes_and_goes and len(self.shares) == 2 else None

    @property
    def summary(self) -> str:
        """Its size, and what happens there."""
        shares = ", ".join(f"{share:.0%}" for share in self.shares)
        parts = [f"{len(self.shares)} states ({shares})"] * (self.kind == "discrete")
        if self.occupancy is not None:
            parts = [f"occupied in {self.occupancy:.1%}"]
        if self.motion:
            parts.append("a closed motion" if self.motion.closed else "a motion")
        happens = " and ".join(parts) or "too faint to sort by itself"
        return f"about {self.size_kda:.0f} kDa; {happens}"

    def for_rows(self, rows: np.ndarray) -> Self:
        """A row of -1 was set aside."""
        motion = self.motion and self.motion.for_rows(rows)
        return replace(self, probabilities=self.probabilities[:, rows] * (rows >= 0), motion=motion)


def find_regions(
    scored: Scored, real: int, whole: ModelSelection, width_angstrom: float
) -> tuple[Region, ...]:
    """The regions of the `real` strongest components, strongest first.

    The selection for the `whole` molecule serves for a lone region, if it explains `scored`.
    """
    found = find_places(scored, with_model_error(scored.statistics), real)
    regions = []
    for place in found.places:
        basis, selection = place.basis, whole
        if len(found.places) == 1 and whole.explanation:
            basis = np.eye(len(basis))
        elif len(found.places) > 1 or whole.kind != "undecided":
            selection = judged(found.statistics([place]))
        deviations = (place.basis @ np.linalg.cholesky(place.covariance)).T
        volumes = combined(deviations, scored.state.components)
        regions.append(_region(scored.state, volumes, basis, selection, width_angstrom))
    # Beside states, slight scatter is as likely to be the model's error as a motion.
    return tuple(
        replace(region, kind="undecided", motion=None)
        if region.kind == "continuous" != whole.kind and region.motion and region.motion.is_slight
        else region
        for region in regions
    )


def _region(
    state: ModelState,
    volumes: np.ndarray,
    basis: np.ndarray,
    selection: ModelSelection,
    width_angstrom: float,
) -> Region:
    """`volumes` are its standard deviations; the selection's coordinates are along `basis`."""
    grid, found = state.grid, selection.explanation
    variance = (volumes**2).sum(0)
    # For an even lump this is its volume, and faint noise around it hardly counts.
    voxels = variance.sum(dtype=float) ** 3 / (variance.astype(float) ** 1.5).sum() ** 2
    size = voxels * (width_angstrom * grid.padding / grid.size) ** 3 * _KDA_PER_CUBIC_ANGSTROM
    mask = _mask(grid, variance, state.outline.diameter)
    if not found or selection.kind != "discrete":
        motion = motion_of(found) if found else None
        return Region(mask, size, selection.kind, np.ones((1, state.count)), False, motion)
    probabilities = found.probabilities
    members = np.eye(len(probabilities))[:, found.states] * found.mixture.weights
    centres = members @ found.mixture.means / members.sum(1, keepdims=True) @ basis.T
    inside = variance > _MASK_LEVEL**2 * variance.max()
    changes = combined(centres, state.components[:, inside]) * (-1 if state.outline.dark else 1)
    order = np.argsort((changes**3).sum(1) if len(changes) > 2 else changes @ variance[inside])
    cubes = (changes[order[-1]] - changes[order[0]]).astype(float) ** 3
    one_signed = bool(cubes.sum() > _ONE_SIGNED_ABOVE * np.abs(cubes).sum())
    motion = motion_within(found, probabilities.argmax(0))
    return Region(mask, size, "discrete", probabilities[order], one_signed, motion)


def _mask(grid: Grid, variance: np.ndarray, diameter: float) -> Mask:
    blurred = grid.blurred(variance, _MASK_BLUR * diameter)
    body = (blurred > _MASK_LEVEL * blurred.max()).astype(np.float32)
    soft = np.clip(2.2 * grid.blurred(body, _MASK_BLUR * diameter / 2) - 0.05, 0, 1)
    return Mask(np.fft.fftshift(soft), grid.padding)
