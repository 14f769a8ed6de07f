import numpy as np
import pytest
from scipy.stats import multivariate_normal

from kindsort.learn.mixture import Mixture, SufficientStatistics, solve_each
from kindsort.learn.mixture_search import best_mixture, candidates


def observed(points, seed=0):
    """Statistics of (n, q) points from readings whose noise differs from point to point."""
    rng, (n, q) = np.random.default_rng(seed), points.shape
    designs = np.eye(q) * rng.uniform(0.7, 1.3, (n, 1, 1)) + rng.normal(0, 0.1, (n, q, q))
    readings = np.einsum("nab,nb->na", designs, points) + rng.standard_normal((n, q))
    precision = np.einsum("nca,ncb->abn", designs, designs).copy()
    return (
        SufficientStatistics(precision, np.einsum("nca,nc->an", designs, readings)),
        designs,
        readings,
    )


def test_solving_matches_lapack():
    statistics = observed(np.zeros((20, 3)))[0]
    solved, logs = solve_each(statistics.precision, statistics.score[:, None])
    np.testing.assert_allclose(
        solved.T[:, 0],
        np.linalg.solve(statistics.precision.T, statistics.score.T[..., None])[..., 0],
    )
    np.testing.assert_allclose(logs, np.linalg.slogdet(statistics.precision.T)[1])


def test_the_likelihood_and_posterior_are_those_of_the_gaussians():
    statistics, designs, readings = observed(np.random.default_rng(1).normal(0, 2, (30, 2)))
    covariance = np.array([[1.0, 0.3], [0.3, 0.5]])
    mixture = Mixture(np.array([[1.0, 0], [-2, 1]]), np.array([0.7, 0.3]), covariance)
    joint = mixture.weights * [
        [multivariate_normal(a @ m, np.eye(2) + a @ covariance @ a.T).pdf(y) for m in mixture.means]
        for a, y in zip(designs, readings, strict=True)
    ]
    expected = np.log(joint.sum(1) / multivariate_normal(np.zeros(2)).pdf(readings)).sum()
    assert mixture.fit(statistics, 0).log_likelihood == pytest.approx(expected, rel=1e-5)
    posterior = mixture.posterior(statistics)
    np.testing.assert_allclose(posterior.probabilities, joint.T / joint.sum(1), atol=1e-5)
    # The covariance is the derivative of the coordinates by the scores.
    nudged = mixture.posterior(
        SufficientStatistics(statistics.precision, statistics.score + np.array([[0.01], [0]]))
    )
    slopes = (nudged.coordinates - posterior.coordinates).sum(1) / 0.01
    np.testing.assert_allclose(slopes, posterior.covariance[0], rtol=0.02)


def test_a_rare_class_is_found_beside_common_ones():
    centres, rng = np.array([[0.0, 0], [6, 0], [0, 4], [6, 5]]), np.random.default_rng(2)
    statistics = observed(centres[rng.choice(4, 6000, p=[0.6, 0.25, 0.12, 0.03])])[0]
    found = best_mixture(statistics, 4)
    np.testing.assert_allclose(found.means[np.argsort(-found.weights)], centres, atol=0.3)


@pytest.mark.parametrize(
    ("draw", "answer"),
    [
        (lambda rng: rng.choice([-1.3, 1.3], (6000, 1)), 2),
        (lambda rng: rng.choice([-4.0, 0, 4], (6000, 1)), 3),
        (lambda rng: np.c_[rng.choice([-2.0, 2], 6000), rng.normal(0, 4, 6000)], 2),
        (lambda rng: rng.normal(0, 2, (6000, 2)), "continuous"),
        (lambda rng: rng.uniform(-3, 3, (6000, 1)), "continuous"),
        (lambda rng: rng.uniform(-9, 9, (6000, 1)), "continuous"),
        (
            lambda rng: 6 * np.sin(rng.uniform(0, 3, (6000, 1)) + np.array([0, np.pi / 2])),
            "continuous",
        ),
    ],
    ids=["close pair", "three in line", "pair under a motion", "cloud", "short", "long", "arc"],
)
def test_states_are_told_from_continua(draw, answer):
    options = candidates(observed(draw(np.random.default_rng(3)))[0])
    best = max(options, key=lambda option: option.bic)
    assert ("continuous" if best.continuous else len(best.mixture.means)) == answer
