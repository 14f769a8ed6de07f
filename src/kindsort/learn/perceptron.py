"""A multilayer perceptron with rectified hidden layers, and its gradients."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np


@dataclass(frozen=True)
class Perceptron:
    """Each layer's float32 weights are (inputs + 1, outputs), with the biases in the last row."""

    weights: list[np.ndarray]

    @classmethod
    def random(cls, sizes: Sequence[int], rng: np.random.Generator) -> Self:
        """An untrained one with these numbers of inputs, hidden units and outputs."""
        shapes = [(inputs + 1, outputs) for inputs, outputs in pairwise(sizes)]
        return cls([rng.standard_normal(shape, np.float32) / shape[0] ** 0.5 for shape in shapes])

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        """(..., outputs) from (..., inputs)."""
        rows = inputs.reshape(-1, inputs.shape[-1])
        return self.activations(rows)[-1].reshape(*inputs.shape[:-1], -1)

    def activations(self, inputs: np.ndarray) -> list[np.ndarray]:
        """The inputs (rows, features), then each layer's outputs."""
        layers = [inputs]
        for weights in self.weights:
            sums = layers[-1] @ weights[:-1] + weights[-1]
            layers.append(sums if weights is self.weights[-1] else np.maximum(sums, 0))
        return layers

    def gradients(self, activations: list[np.ndarray], errors: np.ndarray) -> list[np.ndarray]:
        """A loss's gradient for each layer, from its gradient (rows, outputs) at the outputs."""
        gradients = []
        for weights, inputs in zip(self.weights[::-1], activations[-2::-1], strict=True):
            gradients.append(np.vstack([inputs.T @ errors, errors.sum(0)]))
            if weights is not self.weights[0]:
                errors = errors @ weights[:-1].T * (inputs > 0)
        return gradients[::-1]
