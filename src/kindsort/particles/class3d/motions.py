"""A motion as one coordinate along its path, with stretches of it and their maps."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from kindsort.learn.mixture_paths import arc_lengths, is_closed, places_along
from kindsort.particles.class3d import tuning
from kindsort.particles.class3d.chunks import PreparedSet
from kindsort.particles.class3d.direct import direct_maps
from kindsort.particles.class3d.selection import Explanation, judged, strength
from kindsort.particles.class3d.state import ModelState


@dataclass(frozen=True)
class Motion:
    coordinates: np.ndarray
    """(n,) from 0 to 1 along the path, by length; NaN for a particle that has no part in it."""
    closed: bool
    """Whether 1 is 0 again."""
    length: float
    """In deviations of one particle's noise."""
    points: np.ndarray
    """(p,) the middles of stretches with equal shares of the particles."""
    volumes: np.ndarray | None = None
    """p volumes on the sorting's grid, each made from the particles that are nearest to a point."""

    @classmethod
    def at(cls, coordinates: np.ndarray, closed: bool, length: float) -> Self:
        """With about as many stretches as one image can tell apart."""
        moving = coordinates[np.isfinite(coordinates)]
        count = int(np.clip(round(length / tuning.STRETCH_LENGTH), *tuning.STRETCHES))
        count = min(count, max(len(moving) // 100, 2))
        points = np.quantile(moving, (np.arange(count) + 0.5) / count)
        return cls(coordinates, closed, length, points)

    @property
    def is_slight(self) -> bool:
        return bool((self.length * np.nanstd(self.coordinates)) ** 2 < tuning.MOVES_ABOVE / 2)

    def for_rows(self, rows: np.ndarray) -> Self:
        return replace(self, coordinates=np.where(rows < 0, np.nan, self.coordinates[rows]))

    def rising_with(self, values: np.ndarray) -> Self:
        """The other way round, if the coordinates fall as these (n,) centred values rise."""
        if self.closed or np.nansum((self.coordinates - 0.5) * values) >= 0:
            return self
        return replace(self, coordinates=1 - self.coordinates, points=1 - self.points[::-1])

    def with_volumes(self, prepared: PreparedSet, state: ModelState) -> Self:
        """At the sorting's resolution, under a Wiener filter."""
        gaps = gaps_along(self.coordinates, self.points[:, None], closed=self.closed)
        members, grid = gaps == gaps.min(0), state.grid
        maps = direct_maps(prepared.data, grid, state.band, members, state.nuisances.values)
        return replace(self, volumes=np.stack([maps.filtered(at) for at in range(len(members))]))


def gaps_along(coordinates: np.ndarray, point: float | np.ndarray, *, closed: bool) -> np.ndarray:
    gaps = np.abs(coordinates - point)
    return np.minimum(gaps % 1, -gaps % 1) if closed else gaps


def motion_of(found: Explanation) -> Motion:
    """For the explanation of a continuum."""
    length = arc_lengths(found.mixture, found.statistics.metric)[1]
    places = places_along(found.mixture, found.statistics)
    return Motion.at(places, is_closed(found.mixture), length)


def motion_within(found: Explanation, labels: np.ndarray) -> Motion | None:
    """For separate states with (n,) `labels`. Each that moves has a path of its own."""
    coordinates, motions = np.full(len(labels), np.nan), []
    for label in np.flatnonzero(np.bincount(labels) >= tuning.FEWEST_FOR_MOTION):
        own = found.statistics[labels == label]
        if strength(own) > tuning.MOVES_ABOVE and (inner := judged(own)).kind == "continuous":
            assert inner.explanation
            motions.append(motion_of(inner.explanation))
            coordinates[labels == label] = motions[-1].coordinates
    if not motions:
        return None
    return Motion.at(coordinates, all(m.closed for m in motions), max(m.length for m in motions))


def stretches(found: Explanation) -> np.ndarray:
    """(k, n) probabilities of a continuum's stretches, in the order of its path."""
    count = len(motion_of(found).points)
    shares = found.mixture.weights * count
    ends = np.cumsum(shares)
    overlaps = np.diff(np.clip(np.arange(count + 1)[:, None], ends - shares, ends), axis=0)
    return overlaps / shares @ found.mixture.probabilities(found.statistics)
