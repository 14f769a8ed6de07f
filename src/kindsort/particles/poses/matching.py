"""Whitened images against volumes of their own scale: the global search, then the local one."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from kindsort.engine.device_arrays import batch_size, constant, namespace
from kindsort.engine.held import HeldChunks
from kindsort.particles.data.geometry import euler_angles
from kindsort.particles.data.particle_set import ParticleSet, row_ranges
from kindsort.particles.fourier.disc import half_disc
from kindsort.particles.fourier.grid import Grid
from kindsort.particles.poses.images import Images, Whitening
from kindsort.particles.poses.likelihood import Priors
from kindsort.particles.poses.local import Fits, refine, with_derivatives
from kindsort.particles.poses.sampling import (
    distances_radians,
    nearest_equivalents,
    orientation_grid,
    shift_grid,
)
from kindsort.particles.poses.scan import Templates, candidates

SCAN_CYCLES = 9.0
"""The global search's resolution limit, in cycles across the particle."""
# The grids' steps: how far they move the particle's rim, in periods of that limit.
ANGLE_STEP_PERIODS, SHIFT_STEP_PERIODS = 0.75, 0.38
SHIFT_REACH_SIGMAS = 2.6
# The local search: how many candidates, at what multiple of the scan's limit, for how many steps.
_STAGES = ((8, 1.3, 2), (4, 1.8, 2), (2, np.inf, 4))
_IMAGES_AT_ONCE = 250
_SAME_POSE_RADIANS = np.radians(8)


class Matches(NamedTuple):
    """The best map and pose of each of n particles."""

    maps: np.ndarray
    """(n,) from 0."""
    rotations: np.ndarray
    """(n, 3, 3)."""
    shifts_pixels: np.ndarray
    """(n, 2) to add to the given origins."""
    scores: np.ndarray
    """(n, k) each map's log likelihood ratio against noise alone, at its own best pose."""
    contrasts: np.ndarray
    """(n,) about one for a typical particle."""
    probabilities: np.ndarray
    """(n,) that the orientation is this peak of the map's and no other, if it is the molecule."""
    errors_degrees: np.ndarray
    """(n,) the expected error within the peak."""
    gains: np.ndarray
    """(n,) the log likelihood over that of the given pose after a local search; zero if the two
    are one peak, or if no pose was given."""

    @property
    def angles_degrees(self) -> np.ndarray:
        return euler_angles(self.rotations)

    def rows(self, rows: slice | np.ndarray) -> Self:
        return type(self)(*(part[rows] for part in self))

    def applied_to(self, particles: ParticleSet) -> ParticleSet:
        """The particles that were searched, at these poses."""
        origins = particles.origins_pixels + self.shifts_pixels
        return particles.at_poses(self.angles_degrees, origins)


@dataclass(frozen=True)
class Matcher:
    """k volumes, ready to be searched."""

    grid: Grid
    diameter: float
    max_shell: int
    priors: Priors
    shifts_pixels: np.ndarray
    templates: list[Templates]
    volumes: list[np.ndarray]

    @classmethod
    def of(
        cls,
        grid: Grid,
        volumes: list[np.ndarray],
        whitening: Whitening,
        *,
        diameter: float,
        max_shell: int,
        priors: Priors,
        scan_cycles: float = SCAN_CYCLES,
    ) -> Self:
        shell = min(scan_cycles / diameter, max_shell)
        rotations = orientation_grid(2 * ANGLE_STEP_PERIODS / (shell * diameter), grid.symmetry)
        step, reach = SHIFT_STEP_PERIODS * grid.box / shell, priors.shift_sigma_pixels
        return cls(
            grid,
            diameter,
            max_shell,
            priors,
            shift_grid(step, SHIFT_REACH_SIGMAS * reach),
            [Templates.of(grid, volume, rotations, whitening, shell) for volume in volumes],
            [with_derivatives(grid, volume) for volume in volumes],
        )

    def match(self, data: HeldChunks, given: np.ndarray | None = None) -> Matches:
        """Search chunks of `Images`. Their (n, 3, 3) `given` rotations are candidates too."""
        starts = [None if given is None else given[rows] for rows in data.rows]
        return joined(data.map(match_images, starts, matcher=self))


def match_images(images: Images, given: np.ndarray | None, *, matcher: Matcher) -> Matches:
    disc = half_disc(matcher.grid.box, matcher.max_shell)
    return joined(
        [
            _match(images.rows(rows, disc), None if given is None else given[rows], matcher)
            for rows in row_ranges(len(images.values), batch_size(_IMAGES_AT_ONCE, 4))
        ]
    )


def joined(parts: list[Matches]) -> Matches:
    return Matches(*map(np.concatenate, zip(*parts, strict=True)))


def _match(images: Images, given: np.ndarray | None, matcher: Matcher) -> Matches:
    found = [_peaks(images, given, matcher, index) for index in range(len(matcher.volumes))]
    every = Fits(*(np.stack(parts, 1) for parts in zip(*found, strict=True)))
    rows, maps = np.arange(len(every.scores)), every.scores.max(2).argmax(1)
    peaks = every.at((rows, maps))
    best = peaks.at((rows, peaks.scores.argmax(1)))
    distances = distances_radians(best.rotations[:, None], peaks.rotations, matcher.grid.symmetry)
    losses = np.where(distances > _SAME_POSE_RADIANS, best.scores[:, None] - peaks.scores, np.inf)
    gains = np.zeros(len(rows)) if given is None else np.nan_to_num(losses[:, -1], posinf=0)
    # Of the group's equal orientations, the one that moves a given pose the least.
    rotations = best.rotations
    if given is not None:
        rotations = nearest_equivalents(rotations, given, matcher.grid.symmetry)
    return Matches(
        maps,
        rotations,
        best.shifts_pixels,
        every.scores.max(2),
        best.contrasts,
        1 / (1 + np.exp(-losses.min(1))),
        np.degrees(best.errors_radians),
        gains,
    )


def _peaks(images: Images, given: np.ndarray | None, matcher: Matcher, index: int) -> Fits:
    """(n, c) refined peaks of one map. The last is the given pose's, if there is one."""
    templates, grid = matcher.templates[index], matcher.grid
    rotations, shifts = candidates(
        images,
        templates,
        matcher.shifts_pixels,
        matcher.priors,
        count=_STAGES[0][0],
        apart_radians=3 * ANGLE_STEP_PERIODS / (templates.max_shell * matcher.diameter),
        symmetry=grid.symmetry,
    )
    rows, fits = np.arange(len(rotations))[:, None], None
    for count, factor, steps in _STAGES:
        if fits is not None:
            rotations, shifts, *_ = fits.at((rows, _separate_best(fits, count, grid.symmetry)))
        if given is not None and factor == np.inf:
            rotations = np.concatenate([rotations, given[:, None]], 1)
            shifts = np.pad(shifts, ((0, 0), (0, 1), (0, 0)))
        fits = refine(
            images,
            rotations,
            shifts,
            grid=grid,
            volumes=constant(namespace(images.values), matcher.volumes[index]),
            disc=half_disc(grid.box, min(factor * templates.max_shell, matcher.max_shell)),
            diameter=matcher.diameter,
            priors=matcher.priors,
            steps=steps,
        )
    assert fits is not None
    return fits


def _separate_best(fits: Fits, count: int, symmetry: str) -> np.ndarray:
    """(n, count) columns by score, with those last that climb the same peak as a better one."""
    distances = distances_radians(fits.rotations[:, :, None], fits.rotations[:, None], symmetry)
    beaten = fits.scores[:, :, None] < fits.scores[:, None]
    repeated = (beaten & (distances < _SAME_POSE_RADIANS)).any(2)
    return np.lexsort((-fits.scores, repeated))[:, :count]
