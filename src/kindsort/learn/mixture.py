"""Gaussian mixtures of points that are each known only through their own least-squares fit.

This is extreme deconvolution (Bovy, Hogg and Roweis, Ann. Appl. Stat. 5 (2011) 1657) written for
normal equations, which stay valid where a point has no information along some axis. Arrays have
the n points last, so that every operation on small matrices is one long vector operation.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np


def solve_each(matrices: np.ndarray, sides: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Solve (q, q, n) systems for (q, r, n) right sides; also give the (n,) log-determinants.

    There is no pivoting: the matrices must have positive leading minors.
    """
    q = len(matrices)
    work = np.concatenate([matrices, sides], axis=1)
    for k in range(q):
        work[k, k + 1 :] /= work[k, k]
        for row in range(q):
            if row != k:
                work[row, k + 1 :] -= work[row, k] * work[k, k + 1 :]
    return work[:, q:], np.log(np.abs(work[np.arange(q), np.arange(q)]) + 1e-300).sum(0)


@dataclass(frozen=True)
class SufficientStatistics:
    """Point i's log-likelihood of lying at z: score_i . z - z . precision_i z / 2 + constant."""

    precision: np.ndarray
    """(q, q, n)."""
    score: np.ndarray
    """(q, n)."""

    def __len__(self) -> int:
        return self.score.shape[1]

    def __getitem__(self, points: slice | np.ndarray) -> Self:
        return type(self)(self.precision[..., points].copy(), self.score[:, points].copy())

    @cached_property
    def terms(self) -> np.ndarray:
        """(q + q * q, n) float32: the log-likelihood is linear in these."""
        return np.vstack([self.score, self.precision.reshape(-1, len(self))], dtype=np.float32)

    def marginalised(self, covariance: np.ndarray) -> tuple[Self, float]:
        """With each point's scatter about its class mean integrated out, given its (q, q)
        covariance; and the log-likelihood that this adds."""
        if not covariance.any():
            return self, 0.0
        matrices = np.eye(len(covariance))[..., None] + covariance @ self.precision
        sides = np.concatenate([self.precision, self.score[:, None]], axis=1)
        solved, log_determinants = solve_each(matrices, sides)
        gain = np.vdot(covariance @ self.score, solved[:, -1]) - log_determinants.sum()
        return type(self)(solved[:, :-1], solved[:, -1]), gain / 2

    def scaled(self, factor: float | np.ndarray) -> Self:
        """With the noise's variance divided by a factor, or by (n,) of them."""
        return type(self)(self.precision * factor, self.score * factor)

    def least_squares(self, ridge: float) -> np.ndarray:
        """(q, n) each point's own estimate."""
        matrices = self.precision + ridge * np.eye(len(self.score))[..., None]
        return solve_each(matrices, self.score[:, None])[0][:, 0]


@dataclass(frozen=True)
class Posterior:
    """Each point's class and coordinates, given a mixture and its sufficient statistics."""

    probabilities: np.ndarray
    """(k, n) of each class."""
    coordinates: np.ndarray
    """(q, n) expected."""
    covariance: np.ndarray
    """(q, q) covariance about the coordinates, summed over the points."""
    class_covariance: np.ndarray
    """(q, k) covariance of the coordinates with class membership, summed likewise."""


@dataclass(frozen=True, eq=False)
class Mixture:
    """k Gaussians with one covariance, which may be zero."""

    means: np.ndarray
    """(j, q) the classes' means, or the knots of the path that they lie on."""
    weights: np.ndarray
    """(k,)."""
    covariance: np.ndarray
    """(q, q)."""
    path: np.ndarray | None = None
    """(k, j) interpolation of the classes, whose weights are then fixed, between the knots."""
    log_likelihood: float = -np.inf
    """Above that of all points lying at zero."""

    @classmethod
    def of_classes(cls, statistics: SufficientStatistics, probabilities: np.ndarray) -> Self:
        """The mixture without covariance that best fits (k, n) class memberships."""
        k, q = len(probabilities), len(statistics.score)
        blank = cls(np.zeros((k, q)), np.full(k, 1 / k), np.zeros((q, q)))
        return blank._with_updated_means(statistics, probabilities)

    @property
    def centres(self) -> np.ndarray:
        return self.means if self.path is None else self.path @ self.means

    def fit(
        self, statistics: SufficientStatistics, steps: int, *, covariance_steps: int = 0
    ) -> Self:
        """Improve the means by up to `steps` of EM, and again after each covariance step."""
        mixture, reached = self, -np.inf
        for left in range(covariance_steps, -1, -1):
            marginal, gain = statistics.marginalised(mixture.covariance)
            probabilities, likelihood = mixture._classify(marginal)
            for _ in range(steps):
                mixture, before = mixture._with_updated_means(marginal, probabilities), likelihood
                probabilities, likelihood = mixture._classify(marginal)
                if likelihood - before < _CONVERGED * len(statistics):
                    break
            mixture = replace(mixture, log_likelihood=likelihood + gain)
            if not left or abs(mixture.log_likelihood - reached) < _CONVERGED * len(statistics):
                break
            reached = mixture.log_likelihood
            mixture = mixture._with_updated_covariance(marginal, probabilities)
        return mixture

    def posterior(self, statistics: SufficientStatistics) -> Posterior:
        marginal, _ = statistics.marginalised(self.covariance)
        probabilities = self._classify(marginal)[0].astype(float)
        centre, scatter = self._centre_moments(probabilities)
        # Within a class the coordinates are kept @ centre + covariance @ score.
        kept = np.eye(len(centre))[..., None] - np.tensordot(self.covariance, marginal.precision, 1)
        offsets = (self.centres[..., None] - centre) * probabilities[:, None]
        return Posterior(
            probabilities,
            np.einsum("abn,bn->an", kept, centre) + self.covariance @ marginal.score,
            kept.sum(2) @ self.covariance + _sandwich(kept, scatter),
            np.tensordot(kept, offsets, ((1, 2), (1, 2))),
        )

    def noise_scale(self, statistics: SufficientStatistics) -> float:
        """The points' scatter about their classes, over what the statistics and covariance say."""
        marginal, _ = statistics.marginalised(self.covariance)
        centre, scatter = self._centre_moments(self._classify(marginal)[0].astype(float))
        gaps = marginal.least_squares(1e-9) - centre
        squares = gaps * gaps[:, None] + scatter
        return float(np.vdot(marginal.precision, squares) / centre.size)

    def _classify(self, marginal: SufficientStatistics) -> tuple[np.ndarray, float]:
        centres = self.centres
        factors = np.hstack([centres, _outer_products(centres) / -2]).astype(np.float32)
        logs = factors @ marginal.terms
        logs += np.log(self.weights).astype(np.float32)[:, None]
        highest = logs.max(0)
        logs -= highest
        probabilities = np.exp(np.maximum(logs, -40, out=logs), out=logs)  # denormals are slow
        totals = probabilities.sum(0)
        probabilities /= totals
        return probabilities, float((highest + np.log(totals)).sum(dtype=float))

    def _with_updated_means(
        self, marginal: SufficientStatistics, probabilities: np.ndarray
    ) -> Self:
        k, q = len(probabilities), len(self.covariance)
        sums = (probabilities @ marginal.terms.T).astype(float)
        scores, precisions = sums[:, :q], sums[:, q:].reshape(k, q, q) + 1e-6 * np.eye(q)
        if self.path is None:
            counts = probabilities.sum(1, dtype=float) + 1e-3
            means = np.linalg.solve(precisions, scores[..., None])[..., 0]
            return replace(self, means=means, weights=counts / counts.sum())
        system = np.einsum("ki,kj,kab->iajb", self.path, self.path, precisions)
        means = np.linalg.solve(system.reshape(self.means.size, -1), (self.path.T @ scores).ravel())
        return replace(self, means=means.reshape(-1, q))

    def _with_updated_covariance(
        self, marginal: SufficientStatistics, probabilities: np.ndarray
    ) -> Self:
        """One step of Fisher scoring; EM would crawl where the covariance tends to zero."""
        centre, scatter = self._centre_moments(probabilities)
        misfit = marginal.score - np.einsum("abn,bn->an", marginal.precision, centre)
        excess = (
            misfit @ misfit.T + _sandwich(marginal.precision, scatter) - marginal.precision.sum(2)
        )
        flat = marginal.precision.reshape(-1, len(marginal))
        q = len(self.covariance)
        information = (flat @ flat.T).reshape(q, q, q, q).transpose(0, 2, 1, 3).reshape(q * q, -1)
        step = np.linalg.lstsq(information, excess.ravel(), rcond=1e-10)[0].reshape(q, q)
        # Negative variance is cut off in units of the noise, where all directions count alike.
        root = np.linalg.cholesky(marginal.precision.mean(2) + 1e-9 * np.eye(q))
        variances, axes = np.linalg.eigh(root.T @ (self.covariance + step) @ root)
        axes = np.linalg.solve(root.T, axes)
        return replace(self, covariance=axes * np.maximum(variances, 0) @ axes.T)

    def _centre_moments(self, probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The (q, n) mean and (q, q, n) covariance of the centre that each point belongs to."""
        mean = self.centres.T @ probabilities
        squares = _outer_products(self.centres).T @ probabilities
        return mean, squares.reshape(len(mean), len(mean), -1) - mean * mean[:, None]


_CONVERGED = 1e-5  # log-likelihood per point


def _outer_products(rows: np.ndarray) -> np.ndarray:
    return (rows[:, None] * rows[..., None]).reshape(len(rows), -1)


def _sandwich(outer: np.ndarray, inner: np.ndarray) -> np.ndarray:
    """The sum over n of outer @ inner @ outer.T, both (q, q, n)."""
    q = len(outer)
    return np.einsum("abn,bcn->acn", outer, inner).reshape(q, -1) @ outer.reshape(q, -1).T
