"""Where a map's nodes lie, and which are neighbours."""

from dataclasses import dataclass
from functools import cached_property
from math import ceil, sqrt
from typing import Self

import numpy as np

TOPOLOGIES = ("hexagonal", "square")


@dataclass(frozen=True)
class SomGrid:
    """Nodes numbered row by row; the last row may be short. Hexagonal odd rows sit to the right."""

    nodes: int
    columns: int
    topology: str = "hexagonal"

    @classmethod
    def holding(cls, nodes: int) -> Self:
        """The squarest hexagonal grid of this many nodes."""
        return cls(nodes, ceil(sqrt(nodes)))

    @property
    def rows(self) -> int:
        return ceil(self.nodes / self.columns)

    @cached_property
    def places(self) -> np.ndarray:
        """(nodes, 2) x and y, with neighbours one unit apart."""
        row, column = np.divmod(np.arange(self.nodes), self.columns)
        if self.topology == "square":
            return np.stack([column, row], 1).astype(float)
        return np.stack([column + row % 2 / 2, row * sqrt(3) / 2], 1)

    @cached_property
    def squared_distances(self) -> np.ndarray:
        """(nodes, nodes)"""
        return sum((axis[:, None] - axis) ** 2 for axis in self.places.T) + np.zeros(1)

    @cached_property
    def neighbours(self) -> np.ndarray:
        """(nodes, nodes) whether two nodes touch: up to six if hexagonal, eight if square."""
        return (self.squared_distances > 0) & (self.squared_distances < 2.5)

    def influence(self, radius: float) -> np.ndarray:
        """(nodes, nodes) the Gaussian neighbourhood of this standard deviation."""
        return np.exp(-self.squared_distances / (2 * radius**2))

    def u_matrix(self, distances: np.ndarray) -> np.ndarray:
        """(nodes,) each node's mean distance to its neighbours, from (nodes, nodes) distances."""
        return (distances * self.neighbours).sum(1) / np.maximum(self.neighbours.sum(1), 1)
