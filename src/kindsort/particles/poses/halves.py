"""Refinement in two half sets, each against a map of its own particles.

They begin from one starting map, and go on sharing the coarsest shells, which keeps them in one
frame. Beyond the starting map's limit neither ever sees the other's images, so there their
correlation measures the resolution.
"""

import logging
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from kindsort.engine.device_arrays import on_host
from kindsort.engine.held import HeldChunks
from kindsort.particles.data.geometry import soft_edge
from kindsort.particles.fourier.correlation import shell_correlation
from kindsort.particles.fourier.disc import half_disc
from kindsort.particles.fourier.grid import Grid
from kindsort.particles.fourier.slices import interleaved, projectable, separated
from kindsort.particles.poses.axes import diameter_of
from kindsort.particles.poses.images import Images, Whitening
from kindsort.particles.poses.junk import two_peaks
from kindsort.particles.poses.likelihood import Priors
from kindsort.particles.poses.local import refine, with_derivatives
from kindsort.particles.poses.matching import SCAN_CYCLES, Matcher, Matches, joined
from kindsort.particles.poses.starts import DETAIL_CYCLES

log = logging.getLogger(__name__)

SHARED_CYCLES = 4.5
_RESOLVED_ABOVE = 0.143


@dataclass(frozen=True)
class HalfMaps:
    """Two bright volumes, each filtered to predict its half's images best."""

    grid: Grid
    volumes: list[np.ndarray]
    diameter: float
    max_shell: int
    """As far as they agree."""
    priors: Priors

    def matcher(self, half: int, whitening: Whitening, scan_cycles: float = SCAN_CYCLES) -> Matcher:
        return Matcher.of(
            self.grid,
            [self.volumes[half]],
            whitening,
            diameter=self.diameter,
            max_shell=self.max_shell,
            priors=self.priors,
            scan_cycles=scan_cycles,
        )


@dataclass(frozen=True)
class Refinement:
    """The two half sets' `Images`, their poses, and the maps that those were found against."""

    data: list[HeldChunks]
    whitening: Whitening
    maps: HalfMaps
    matches: list[Matches]

    @classmethod
    def searched(
        cls, data: list[HeldChunks], whitening: Whitening, maps: HalfMaps, scan_cycles: float
    ) -> Self:
        matches = [maps.matcher(half, whitening, scan_cycles).match(data[half]) for half in (0, 1)]
        return cls(data, whitening, maps, matches)

    def iterated(self, diameter: float | None) -> Self:
        """New maps, and then a local search against them. The diameter is measured if not given."""
        maps = self.reconstructed(diameter)
        shared = {"grid": maps.grid, "max_shell": maps.max_shell, "diameter": maps.diameter}
        matches = []
        for data, old, volume in zip(self.data, self.matches, maps.volumes, strict=True):
            volumes = with_derivatives(maps.grid, volume)
            matches.append(
                joined(data.map(_refined, old, volumes=volumes, priors=maps.priors, **shared))
            )
        return replace(self, maps=maps, matches=matches)

    def trust(self) -> list[np.ndarray]:
        """Each particle's weight in its half's map: junk shows little of the map's detail."""
        maps, sums = self.maps, []
        coarse = min(DETAIL_CYCLES / maps.diameter, maps.max_shell / 2)
        shared = {"grid": maps.grid, "shells": (coarse, maps.max_shell)}
        for data, matches, volume in zip(self.data, self.matches, maps.volumes, strict=True):
            volumes = interleaved([projectable(maps.grid, volume)])
            sums.append(data.join(_detail_sums, matches, volumes=volumes, **shared))
        cross, norm = np.concatenate(sums, 1)
        norm, halves = np.maximum(norm, 1e-6), np.arange(len(norm)) >= len(self.data[0])
        junk = two_peaks(cross / norm, 1 / norm, halves.astype(int))[1]
        return [1 - junk[~halves], 1 - junk[halves]]

    def reconstructed(self, diameter: float | None) -> HalfMaps:
        limit, trust = self.whitening.max_shell, self.trust()
        # Each round may reach half as far again.
        limit = min(round(1.5 * self.maps.max_shell), limit)
        grid = self.maps.grid.with_band(limit)
        both = [
            separated(data.sum(_inserted, matches, weights, grid=grid, max_shell=limit), 1, 1)
            for data, matches, weights in zip(self.data, self.matches, trust, strict=True)
        ]
        sums, weights = (np.concatenate(parts) for parts in zip(*both, strict=True))
        shell = np.minimum(grid.shell(), limit + 1)
        usual = np.bincount(shell.ravel(), weights.mean(0).ravel()) / np.bincount(shell.ravel())

        def volume(sums: np.ndarray, weights: np.ndarray, ridge: np.ndarray) -> np.ndarray:
            spectrum = sums / (weights + (ridge * usual + 1e-9).astype(np.float32)[shell])
            volume = grid.inverse(spectrum * (shell <= limit)) / grid.gridding_correction()
            return volume - volume[np.abs(grid.distance() - 0.47) < 0.04].mean()

        rough = [
            volume(*half, np.full(limit + 2, 0.02)) for half in zip(sums, weights, strict=True)
        ]
        diameter = diameter or diameter_of(grid, rough[0] + rough[1])
        mask = grid.sphere(0.52 * diameter)
        first, second = (grid.forward(one * mask) for one in rough)
        fsc = np.clip(shell_correlation(first, second, shell), 1e-3, 0.999)
        fsc[:2] = 0.999
        # One poor shell may be a zero of the CTF.
        resolved = np.maximum(fsc[:-1], np.r_[fsc[1:-1], 0]) > _RESOLVED_ABOVE
        max_shell = max(int(np.argmin([*resolved, False])) - 1, min(limit, 4))
        shared = 1 - soft_edge(-grid.frequency(), -SHARED_CYCLES / diameter, 1)
        volumes = [
            mask
            * volume(
                sums[h] + shared * sums[1 - h], weights[h] + shared * weights[1 - h], 1 / fsc - 1
            )
            for h in (0, 1)
        ]
        shifts = np.concatenate(
            [m.shifts_pixels[t >= 0.5] for m, t in zip(self.matches, trust, strict=True)]
        )
        priors = self.maps.priors.learned(shifts, diameter * grid.box)
        log.info(
            "Half maps of %.0f particles agree to shell %d; diameter %.2f, shifts %.1f pixels",
            *(sum(map(np.sum, trust)), max_shell, diameter, priors.shift_sigma_pixels),
        )
        return HalfMaps(grid, volumes, diameter, max_shell, priors)


def _inserted(
    images: Images, matches: Matches, trust: np.ndarray, *, grid: Grid, max_shell: int
) -> np.ndarray:
    slices = images.slices(half_disc(grid.box, max_shell), matches.rotations, matches.shifts_pixels)
    return slices.backproject(grid, trust[:, None], trust[:, None])


def _refined(
    images: Images,
    matches: Matches,
    *,
    grid: Grid,
    volumes: np.ndarray,
    max_shell: int,
    diameter: float,
    priors: Priors,
) -> Matches:
    fits = refine(
        images,
        matches.rotations[:, None],
        matches.shifts_pixels[:, None],
        grid=grid,
        volumes=volumes,
        disc=half_disc(grid.box, max_shell),
        diameter=diameter,
        priors=priors,
        steps=3,
    )
    return matches._replace(
        rotations=fits.rotations[:, 0],
        shifts_pixels=fits.shifts_pixels[:, 0],
        scores=fits.scores,
        contrasts=fits.contrasts[:, 0],
        errors_degrees=np.degrees(fits.errors_radians[:, 0]),
    )


def _detail_sums(
    images: Images, matches: Matches, *, grid: Grid, volumes: np.ndarray, shells: tuple[float, int]
) -> np.ndarray:
    """(2, n) image times slice, and the slice squared, between two resolution limits."""
    coarse, whole = (
        images.slices(
            half_disc(grid.box, shell), matches.rotations, matches.shifts_pixels
        ).inner_products(grid, volumes)
        for shell in shells
    )
    return on_host(whole - coarse).astype(float)[:, [0, 4], 4].T
