"""Adam, the stochastic gradient descent of Kingma and Ba."""

from collections.abc import Sequence

import numpy as np


class Adam:
    """Changes the arrays that it is given in place."""

    def __init__(self, values: Sequence[np.ndarray]) -> None:
        self.values, self.steps = values, 0
        self.means, self.squares = ([0 * value for value in values] for _ in range(2))

    def step(self, gradients: Sequence[np.ndarray], rate: float) -> None:
        """Move each value by about `rate` against its gradient. Start the rate low."""
        self.steps += 1
        rate *= (1 - 0.99**self.steps) ** 0.5
        for value, mean, square, gradient in zip(
            self.values, self.means, self.squares, gradients, strict=True
        ):
            mean += 0.1 * (gradient - mean)
            square += 0.01 * (gradient * gradient - square)
            value -= rate * mean / (np.sqrt(square) + 1e-8)
