"""The self-organizing map as a scikit-learn estimator."""

from collections.abc import Iterator, Sequence
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.metrics import euclidean_distances
from sklearn.utils import check_random_state, check_scalar
from sklearn.utils.validation import check_is_fitted, validate_data

from kindsort.learn import som_rules
from kindsort.learn.som_grid import TOPOLOGIES, SomGrid

_FLOATS = [np.float64, np.float32]


class SelfOrganizingMap(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Code vectors on a grid, trained so that neighbours are alike.

    The defaults are those of Marabini and Carazo, Biophysical Journal 66 (1994) 1804-1814.

    Parameters
    ----------
    shape : (rows, columns)
    topology : "hexagonal" or "square"
    rule : "online" moves the codes after each row; "batch" after each pass over the table.
    rounds : For the online rule, each round's steps, first learning rate, and first radius as a
        share of the map's longer side.
    epochs : For the batch rule, the number of updates.
    final_radius : The neighbourhood's last standard deviation, in node spacings. By default 1 for
        the online rule and 0.4 for the batch rule. Smaller fits closer; larger is smoother.
    random_state : Seed of the start and of the order of the rows.

    Attributes
    ----------
    codes_ : (nodes, features), row by row of the grid.
    grid_ : The nodes' `places` and `neighbours`.
    u_matrix_ : (rows, columns) each code's mean distance to its neighbours.
    """

    def __init__(
        self,
        shape: tuple[int, int] = (5, 5),
        *,
        topology: str = "hexagonal",
        rule: str = "online",
        rounds: Sequence[som_rules.Round] = som_rules.PAPER_ROUNDS,
        epochs: int = 10,
        final_radius: float | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.shape = shape
        self.topology = topology
        self.rule = rule
        self.rounds = rounds
        self.epochs = epochs
        self.final_radius = final_radius
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: None = None) -> Self:
        """Train on the rows of X, (samples, features)."""
        self._check_settings()
        table = validate_data(self, X, dtype=_FLOATS, order="C")
        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31))
        rows, columns = self.shape
        self.grid_ = grid = SomGrid(rows * columns, columns, self.topology)
        if self.rule == "online":
            radius = self.final_radius or 1.0
            self.codes_ = som_rules.paper_map(table, grid, rng, self.rounds, radius)
        else:
            radius = self.final_radius or 0.4
            radii = np.geomspace(radius, max(max(self.shape) / 4, radius), self.epochs)[::-1]
            mean = table.mean(0)
            table = table - mean
            start = som_rules.plane_codes(table, grid, rng)
            self.codes_ = som_rules.train_batch(table, start, grid, radii, rng) + mean
        distances = euclidean_distances(self.codes_ - self.codes_.mean(0))
        self.u_matrix_ = grid.u_matrix(distances).reshape(rows, columns)
        self._n_features_out = grid.nodes
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """(samples,) the nearest node; `divmod(node, columns)` gives its row and column."""
        return np.concatenate([block.argmin(1) for block in self._squared_distances(X)])

    def fit_predict(self, X: ArrayLike, y: None = None) -> np.ndarray:
        """Train, and give each row's nearest node."""
        return self.fit(X).predict(X)

    def transform(self, X: ArrayLike) -> np.ndarray:
        """(samples, nodes) distances to the codes."""
        return np.sqrt(np.concatenate(list(self._squared_distances(X))))

    def quantization_error(self, X: ArrayLike) -> float:
        """The mean distance from a row to its nearest code."""
        nearest = np.concatenate([block.min(1) for block in self._squared_distances(X)])
        return float(np.sqrt(nearest).mean())

    def topographic_error(self, X: ArrayLike) -> float:
        """The share of rows whose two nearest codes are not neighbours on the grid."""
        apart = []
        for block in self._squared_distances(X):
            pair = np.argpartition(block, min(1, self.grid_.nodes - 1), axis=1)[:, :2]
            first, second = pair[:, 0], pair[:, -1]
            apart.append(~self.grid_.neighbours[first, second] & (first != second))
        return float(np.concatenate(apart).mean())

    def score(self, X: ArrayLike, y: None = None) -> float:
        """Minus the quantisation error, so that higher is better."""
        return -self.quantization_error(X)

    def _squared_distances(self, X: ArrayLike) -> Iterator[np.ndarray]:
        check_is_fitted(self)
        table = validate_data(self, X, dtype=_FLOATS, reset=False)
        # Far from the origin, inner products would lose the differences to rounding.
        mean = self.codes_.mean(0)
        for rows, excess in som_rules.excess_distances(table - mean, self.codes_ - mean):
            yield np.maximum(excess + np.vecdot(rows, rows)[:, None], 0)

    def _check_settings(self) -> None:
        if self.topology not in TOPOLOGIES:
            raise ValueError(f"topology must be 'hexagonal' or 'square', not {self.topology!r}")
        if self.rule not in ("online", "batch"):
            raise ValueError(f"rule must be 'online' or 'batch', not {self.rule!r}")
        if np.shape(self.shape) != (2,):
            raise ValueError(f"shape must be (rows, columns), not {self.shape!r}")
        for side in self.shape:
            check_scalar(side, "each side of shape", Integral, min_val=1)
        check_scalar(self.epochs, "epochs", Integral, min_val=1)
        if self.final_radius is not None:
            check_scalar(self.final_radius, "final_radius", Real, min_val=0.01)
        for steps, rate, _ in self.rounds:
            check_scalar(steps, "a round's steps", Integral, min_val=1)
            check_scalar(rate, "a round's learning rate", Real, min_val=0, max_val=1)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
