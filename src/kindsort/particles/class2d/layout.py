"""Placing the trained classes on the grid, each centred and turned like its neighbours."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from kindsort.learn.som_grid import Grid
from kindsort.particles.class2d.basis import power_of
from kindsort.particles.class2d.matches import Matches, Templates, turn_vectors
from kindsort.particles.class2d.prepare import Preparation
from kindsort.particles.class2d.search import SCAN_BAND, Turns
from kindsort.particles.data.geometry import distance_from_centre


class Layout(NamedTuple):
    """For each of k trained classes: its node, and how it is moved and then turned."""

    nodes: np.ndarray
    angles: np.ndarray
    shifts: np.ndarray

    def applied(self, matches: Matches) -> Matches:
        """The same matches, to the classes as laid out."""
        classes = matches.classes
        shifts = matches.shifts + turn_vectors(self.shifts[classes], -matches.angles)
        angles = matches.angles + self.angles[classes]
        return Matches(self.nodes[classes], matches.scores, angles, shifts)


def lay_out(templates: Templates, preparation: Preparation, grid: Grid, aligning: bool) -> Layout:
    """Regrown nodes lie wherever one was free, so the finished map is put in order again."""
    templates = templates.blurred(SCAN_BAND)
    basis, count = templates.basis, grid.nodes
    if not aligning:
        nodes = in_order(distances_between(templates, aligning)[0], grid)
        return Layout(nodes, np.zeros(count), np.zeros((count, 2)))
    shifts = -_centres(preparation.pictures(basis, templates.means), basis.field.radius)
    means = basis.expand(basis.shifted(basis.spectra(templates.means), shifts))
    distances, turns = distances_between(replace(templates, means=means), aligning)
    # Each class in turn follows the likest of those already placed.
    angles, placed = np.zeros(count), np.arange(count) == templates.log_shares.argmax()
    while not placed.all():
        open_pairs = np.where(placed[:, None] & ~placed, distances, np.inf)
        leader, follower = np.divmod(open_pairs.argmin(), count)
        angles[follower], placed[follower] = angles[leader] + turns[leader, follower], True
    return Layout(in_order(distances, grid), angles, shifts)


def distances_between(templates: Templates, aligning: bool) -> tuple[np.ndarray, np.ndarray]:
    """(k, k) distances in units of the noise, and the angles that turn column to row."""
    white = templates.means / np.sqrt(templates.noise)
    turns = Turns(templates.basis, white, per_order=16)
    table = turns.correlations(white)[: None if aligning else 1]
    energies = power_of(white).sum(1)
    distances = np.sqrt(np.maximum(energies[:, None] + energies - 2 * table.max(0), 0))
    np.fill_diagonal(distances, 0)
    return distances, turns.angles[table.argmax(0)]


def _centres(pictures: np.ndarray, radius: float) -> np.ndarray:
    """(k, 2) the middle of each particle's outline, which uneven brightness hardly moves."""
    box = pictures.shape[-1]
    smooth = ndimage.gaussian_filter(pictures, (0, radius / 10, radius / 10))
    smooth *= distance_from_centre(box, 2) < radius
    outline = np.clip(smooth / (0.4 * smooth.max((1, 2), keepdims=True) + 1e-20), 1e-9, 1)
    places = np.arange(box) - box // 2
    centres = np.stack([outline.sum(1) @ places, outline.sum(2) @ places], 1)
    return np.clip(centres / outline.sum((1, 2))[:, None], -radius / 4, radius / 4)


def in_order(distances: np.ndarray, grid: Grid) -> np.ndarray:
    """(k,) each class's node, by swaps that bring like classes together."""
    costs = np.sqrt(
        distances + distances.T
    )  # concave: twins matter more than how far strangers are
    classes = np.arange(grid.nodes)
    for radius in (2.0, 1.2, 0.7):
        pull = grid.influence(radius) - np.eye(grid.nodes)
        for _ in range(4 * grid.nodes):
            placed = costs[classes][:, classes]
            moved = pull @ placed
            stay = np.diag(moved)
            change = moved + moved.T - stay - stay[:, None] + 2 * pull * placed
            first, second = np.divmod(change.argmin(), grid.nodes)
            if change[first, second] > -1e-6:
                break
            classes[[first, second]] = classes[[second, first]]
    return np.argsort(classes)
