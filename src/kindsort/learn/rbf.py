"""The radial basis function network as a scikit-learn classifier."""

from numbers import Integral, Real
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state, check_scalar
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from kindsort.learn import rbf_training

_FLOATS = (np.float64, np.float32)
_CHOICES = {
    "centres": tuple(rbf_training.PLACERS),
    "shape": ("single", "per-input", "mahalanobis"),
    "width_rule": ("members", "neighbours"),
    "metric": ("standard", "discriminant", "euclidean"),
    "solver": ("pinv", "lms"),
}


class RBFNetwork(ClassifierMixin, BaseEstimator):
    """Gaussian hidden units and a linear output layer, trained without back-propagation.

    After "Classifying Chromosomes Using Radial Basis Function Networks", ENEGEP (1995) 1137-1141.

    Parameters
    ----------
    centres_per_class : By default the square root of the class's rows, at most 40.
    centres : "kmeans", "exemplars" (training rows), "map" (a self-organizing map's codes) or
        "tuned" (k-means, then moved to lower the output error).
    shape : "single" (one width a unit), "per-input" or "mahalanobis" (a full covariance).
    width_rule : "members" (their mean distance from the centre) or "neighbours" (the distance to
        the nearest `neighbours` centres).
    width_factor : Multiplies that distance. By default 0.8 + 5 / dimensions, or 1 for neighbours.
    metric : The space of the units. "standard" scales each feature to unit variance, "euclidean"
        leaves them, and "discriminant" takes Fisher's directions, which suits many features.
    shrinkage : For "discriminant", the share of each feature's variance added to the diagonal.
    solver : "pinv" solves least squares with the relative penalty `ridge` (0 gives the plain
        pseudo-inverse). "lms" takes `epochs` passes of least-mean-squares steps, at a rate that
        falls from `learning_rate`.
    random_state : Seed of the centres, the held-out rows and the order of the steps.

    Attributes
    ----------
    network_ : The metric, `units` (centres and precisions), `weights`, `biases` and `temperature`.
        Probabilities are softmax(outputs / temperature). The temperature is fitted to a fifth of
        the rows, which the output layer learns only afterwards.
    """

    def __init__(
        self,
        centres_per_class: int | None = None,
        *,
        centres: str = "kmeans",
        shape: str = "single",
        width_rule: str = "members",
        width_factor: float | None = None,
        neighbours: int = 2,
        metric: str = "standard",
        shrinkage: float = 0.03,
        solver: str = "pinv",
        ridge: float = 3e-3,
        learning_rate: float = 0.2,
        epochs: int = 20,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.centres_per_class = centres_per_class
        self.centres = centres
        self.shape = shape
        self.width_rule = width_rule
        self.width_factor = width_factor
        self.neighbours = neighbours
        self.metric = metric
        self.shrinkage = shrinkage
        self.solver = solver
        self.ridge = ridge
        self.learning_rate = learning_rate
        self.epochs = epochs
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Train afresh on the rows of X, (samples, features), and their labels."""
        return self._start(X, y, None)

    def partial_fit(self, X: ArrayLike, y: ArrayLike, classes: ArrayLike | None = None) -> Self:
        """Go on learning. The first call places the units; later ones train the output layer.

        With "pinv" the weights are then those of all rows so far, solved at once. Give `classes`
        in the first call if its rows lack some.
        """
        if not hasattr(self, "network_"):
            return self._start(X, y, classes)
        if classes is not None and not np.array_equal(np.unique(classes), self.classes_):
            raise ValueError("classes differs from the classes of the first call")
        table, names = validate_data(self, X, y, dtype=_FLOATS, reset=False)
        self._learn(table, self._indices(names))
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """(samples,) the most probable label."""
        best = self.predict_proba(X).argmax(1)
        return self.classes_[best]

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """(samples, classes) probabilities, in the order of `classes_`."""
        check_is_fitted(self)
        return self.network_.probabilities(validate_data(self, X, dtype=_FLOATS, reset=False))

    def _start(self, X: ArrayLike, y: ArrayLike, classes: ArrayLike | None) -> Self:
        settings = self._settings()
        table, names = validate_data(self, X, y, dtype=_FLOATS)
        check_classification_targets(names)
        self.classes_ = np.unique(names if classes is None else classes)
        labels = self._indices(names)
        self._rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31))

        held = np.zeros(len(labels), bool)
        for label in np.unique(labels):
            held[self._rng.permutation(np.flatnonzero(labels == label))[4::5]] = True
        network, self._equations = rbf_training.train(
            table[~held], labels[~held], len(self.classes_), settings, self._rng
        )
        judges = held if held.any() else ~held
        self.network_ = rbf_training.calibrate(network, table[judges], labels[judges])
        if held.any():
            self._learn(table[held], labels[held])
        return self

    def _learn(self, table: np.ndarray, labels: np.ndarray) -> None:
        points = self.network_.project(table)
        self.network_ = rbf_training.learn(
            self.network_, self._equations, points, labels, self._settings(), self._rng
        )

    def _indices(self, names: np.ndarray) -> np.ndarray:
        if len(unknown := np.setdiff1d(names, self.classes_)):
            raise ValueError(f"y holds {unknown[0]!r}, which is not among the classes")
        return np.searchsorted(self.classes_, names)

    def _settings(self) -> rbf_training.RbfSettings:
        values = self.get_params()
        del values["random_state"]
        for name, choices in _CHOICES.items():
            if values[name] not in choices:
                raise ValueError(f"{name} must be one of {choices}, not {values[name]!r}")
        for name in ("centres_per_class", "neighbours", "epochs"):
            if values[name] is not None:
                check_scalar(values[name], name, Integral, min_val=1)
        for name in ("shrinkage", "ridge"):
            check_scalar(values[name], name, Real, min_val=0)
        for name, most in (("width_factor", np.inf), ("learning_rate", 2)):
            if values[name] is not None:
                limits = {"min_val": 0, "max_val": most, "include_boundaries": "neither"}
                check_scalar(values[name], name, Real, **limits)
        return rbf_training.RbfSettings(**values)
