"""Gaussian mixtures of points that are each known only through their own least-squares fit.

This is extreme deconvolution (Bovy, Hogg and Roweis, Ann. Appl. Stat. 5 (2011) 1657) written for
normal equations, which stay valid where a point has no information along some axis. Arrays have
the n points last, so that every operation on small matrices is one long vector operation.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

_CONVERGED = 1e-5  # log-likelihood per point
_IN_CACHE, _POINTS_FOR_CURVATURE = 2**16, 2000


def solve_each(matrices: np.ndarray, sides: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Solve (q, q, n) systems for (q, r, n) right sides; also give the (n,) log-determinants.

    There is no pivoting: the matrices must have positive leading minors.
    """
    q = len(matrices)
    work = np.concatenate([matrices, sides], axis=1)
    # On the host, a run of systems stays in cache through the whole elimination.
    run = max(_IN_CACHE // work[..., 0].size, 64) if isinstance(work, np.ndarray) else work.size
    for start in range(0, work.shape[2], run):
        part = work[..., start : start + run].copy()
        for k in range(q):
            row = part[k, k + 1 :] / part[k, k]
            part[:, k + 1 :] -= part[:, k, None] * row
            part[k, k + 1 :] = row
        work[..., start : start + run] = part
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
        rows = np.arange(len(self))[points]
        return type(self)(self.precision.take(rows, 2), self.score.take(rows, 1))

    def sample(self, most: int) -> Self:
        """Evenly spaced points."""
        return self if len(self) <= most else self[np.linspace(0, len(self) - 1, most, dtype=int)]

    @cached_property
    def terms(self) -> np.ndarray:
        """The scores and the precisions' upper triangles: the log-likelihood is linear in these."""
        upper = self.precision[np.triu_indices(len(self.score))]
        return np.vstack([self.score, upper], dtype=np.float32)

    @cached_property
    def metric(self) -> np.ndarray:
        """(q, q) the mean precision, which measures distances in deviations of the noise."""
        return self.precision.mean(2)

    @property
    def metric_root(self) -> np.ndarray:
        """Its Cholesky factor, even if some direction has no information."""
        return np.linalg.cholesky(self.metric + 1e-9 * np.eye(len(self.score)))

    def along(self, basis: np.ndarray) -> Self:
        """Of coordinates c, for points that lie at (q, r) `basis` @ c."""
        return type(self)(basis.T @ np.tensordot(basis.T, self.precision, 1), basis.T @ self.score)

    def about(self, centres: np.ndarray) -> Self:
        """Of the points' offsets from a (q,) centre, or from (q, n) centres."""
        centres = np.broadcast_to(centres.reshape(len(centres), -1), self.score.shape)
        return type(self)(self.precision, self.score - _times(self.precision, centres))

    def marginalised(self, covariance: np.ndarray) -> tuple[Self, float]:
        """With each point's scatter about its class mean integrated out, given its (q, q)
        covariance; and the log-likelihood that this adds. The negative covariance undoes it."""
        if not covariance.any():
            return self, 0.0
        # By Woodbury's identity, since the covariance is often of low rank.
        variances, axes = np.linalg.eigh(covariance)
        kept = np.abs(variances) > 1e-12 * np.abs(variances).max()
        axes, scaled = axes[:, kept].T, (axes * variances)[:, kept].T
        seen, scores = np.tensordot(axes, self.precision, 1), axes @ self.score
        matrices = np.eye(len(axes))[..., None] + scaled @ seen
        solved, logs = solve_each(matrices, np.concatenate([seen, scores[:, None]], axis=1))
        seen *= variances[kept, None, None]
        lost = np.einsum("ran,rbn->abn", seen, solved)
        gain = np.vdot(scaled @ self.score, solved[:, -1]) - logs.sum()
        return type(self)(self.precision - lost[:, :-1], self.score - lost[:, -1]), gain / 2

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
    def of_classes(
        cls,
        statistics: SufficientStatistics,
        probabilities: np.ndarray,
        path: np.ndarray | None = None,
    ) -> Self:
        """The mixture without covariance that best fits (k, n) class memberships."""
        k, q = len(probabilities), len(statistics.score)
        means = np.zeros((k if path is None else path.shape[1], q))
        blank = cls(means, np.full(k, 1 / k), np.zeros((q, q)), path)
        return blank._with_updated_means(statistics, probabilities)

    @property
    def centres(self) -> np.ndarray:
        return self.means if self.path is None else self.path @ self.means

    def distances(self, metric: np.ndarray) -> np.ndarray:
        """(j, j) between the means."""
        gaps = self.means[:, None] - self.means
        return np.sqrt(np.maximum(((gaps @ metric) * gaps).sum(2), 0))

    def merged(self, kept: int, other: int) -> Self:
        """With two classes made one."""
        means, weights = self.means.copy(), self.weights.copy()
        means[kept] = np.average(means[[kept, other]], 0, weights[[kept, other]])
        weights[kept] += weights[other]
        return replace(self, means=np.delete(means, other, 0), weights=np.delete(weights, other))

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

    def probabilities(self, statistics: SufficientStatistics) -> np.ndarray:
        """(k, n) float32, of each class."""
        return self._classify(statistics.marginalised(self.covariance)[0])[0]

    def posterior(self, statistics: SufficientStatistics) -> Posterior:
        marginal, _ = statistics.marginalised(self.covariance)
        probabilities = self._classify(marginal)[0].astype(float)
        centre, scatter = self._centre_moments(probabilities)
        # Within a class the coordinates are kept @ centre + covariance @ score.
        kept = np.eye(len(centre))[..., None] - np.tensordot(self.covariance, marginal.precision, 1)
        carried = _times(kept, centre)
        by_class = np.einsum("abk,kb->ak", np.tensordot(kept, probabilities, (2, 1)), self.centres)
        return Posterior(
            probabilities,
            carried + self.covariance @ marginal.score,
            kept.sum(2) @ self.covariance + _sandwich(kept, scatter),
            by_class - carried @ probabilities.T,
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
        a, b = np.triu_indices(centres.shape[1])
        squares = centres[:, a] * centres[:, b] / np.where(a == b, -2, -1)
        factors = np.hstack([centres, squares]).astype(np.float32)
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
        scores, precisions, (a, b) = sums[:, :q], np.empty((k, q, q)), np.triu_indices(q)
        precisions[:, a, b] = precisions[:, b, a] = sums[:, q:] + 1e-6 * (a == b)
        if self.path is None:
            counts = probabilities.sum(1, dtype=float) + 1e-3
            means = np.linalg.solve(precisions, scores[..., None])[..., 0]
            return replace(self, means=means, weights=counts / counts.sum())
        system = np.einsum("ki,kj,kab->iajb", self.path, self.path, precisions, optimize=True)
        means = np.linalg.solve(system.reshape(self.means.size, -1), (self.path.T @ scores).ravel())
        return replace(self, means=means.reshape(-1, q))

    def _with_updated_covariance(
        self, marginal: SufficientStatistics, probabilities: np.ndarray
    ) -> Self:
        """One step of Fisher scoring; EM would crawl where the covariance tends to zero."""
        centre, scatter = self._centre_moments(probabilities)
        misfit = marginal.about(centre).score
        excess = (
            misfit @ misfit.T + _sandwich(marginal.precision, scatter) - marginal.precision.sum(2)
        )
        q, few = len(self.covariance), marginal.sample(_POINTS_FOR_CURVATURE)
        flat = few.precision.reshape(q * q, -1) * np.sqrt(len(marginal) / len(few))
        information = (flat @ flat.T).reshape(q, q, q, q).transpose(0, 2, 1, 3).reshape(q * q, -1)
        information += (1e-10 * information.max() + 1e-300) * np.eye(q * q)
        step = np.linalg.solve(information, excess.ravel()).reshape(q, q)
        # Negative variance is cut off in units of the noise, where all directions count alike.
        root = marginal.metric_root
        variances, axes = np.linalg.eigh(root.T @ (self.covariance + step) @ root)
        axes = np.linalg.solve(root.T, axes)
        return replace(self, covariance=axes * np.maximum(variances, 0) @ axes.T)

    def _centre_moments(self, probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The (q, n) mean and (q, q, n) covariance of the centre that each point belongs to."""
        mean = self.centres.T @ probabilities
        squares = _outer_products(self.centres).T @ probabilities
        return mean, squares.reshape(len(mean), len(mean), -1) - mean * mean[:, None]


def _times(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """(q, q, n) by (q, n)."""
    return np.einsum("abn,bn->an", matrices, vectors)


def _outer_products(rows: np.ndarray) -> np.ndarray:
    return (rows[:, None] * rows[..., None]).reshape(len(rows), -1)


def _sandwich(outer: np.ndarray, inner: np.ndarray) -> np.ndarray:
    """The sum over n of outer @ inner @ outer.T, both (q, q, n)."""
    q = len(outer)
    return np.einsum("abn,bcn->acn", outer, inner).reshape(q, -1) @ outer.reshape(q, -1).T
