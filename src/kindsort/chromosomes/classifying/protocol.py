"""The paper's comparison: train on one half, test on the other, and swap."""

import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV, PredefinedSplit
from sklearn.neural_network import MLPClassifier

from kindsort.chromosomes.classifying.denver import DenverClassifier
from kindsort.chromosomes.classifying.examples import folds
from kindsort.learn.rbf import RBFNetwork


@dataclass
class ClassifierOutcome:
    """One classifier's group for every chromosome, each from the half that it was not in."""

    groups: np.ndarray
    settings: list[dict[str, Any]] = field(default_factory=list)
    """What was chosen in each half."""
    training_seconds: float = 0.0
    """Of the two final fits, without the search."""


def compare(
    table_for: Callable[[np.ndarray], np.ndarray],
    groups: np.ndarray,
    cells: np.ndarray,
    cases: np.ndarray,
    first_half: np.ndarray,
    rng: np.random.Generator,
) -> dict[str, ClassifierOutcome]:
    """Each classifier's outcome. All get the same features, normalised without the test labels.

    `table_for` gives a `DenverClassifier`'s table of all rows, learning only from those marked.
    """
    contenders = _contenders(int(rng.integers(2**31)))
    outcomes = {name: ClassifierOutcome(np.empty_like(groups)) for name in contenders}
    for known in (first_half, ~first_half):
        table = table_for(known)
        scaler = DenverClassifier.train(table[known], groups[known], cells[known], rng)
        features = scaler.normalise(table, cells)
        features = (features - features[known].mean(0)) / (features[known].std(0) + 1e-12)
        split = PredefinedSplit(np.where(folds(cases[known], 3, rng) == 0, 0, -1))
        for name, (estimator, grid) in contenders.items():
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                search = GridSearchCV(estimator, grid, cv=split, refit=False)
                settings = search.fit(features[known], groups[known]).best_params_
                start = time.perf_counter()
                estimator.set_params(**settings).fit(features[known], groups[known])
            outcome = outcomes[name]
            outcome.training_seconds += time.perf_counter() - start
            outcome.groups[~known] = estimator.predict(features[~known])
            outcome.settings.append(settings)
    return outcomes


def _contenders(seed: int) -> dict[str, tuple[Any, dict[str, list]]]:
    return {
        "RBF network": (
            RBFNetwork(metric="discriminant", ridge=1e-3, random_state=seed),
            {"centres_per_class": [5, 10, 20], "width_factor": [1.5, 3.0, 5.0]},
        ),
        "Multilayer perceptron": (
            MLPClassifier(learning_rate_init=0.01, random_state=seed),
            {"hidden_layer_sizes": [10, 30, 100]},
        ),
        "Gaussian": (QuadraticDiscriminantAnalysis(), {"reg_param": [0.001, 0.01, 0.1]}),
    }
