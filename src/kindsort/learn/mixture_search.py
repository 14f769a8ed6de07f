"""Finding the best mixture of a given size, and telling how many classes there are, if any."""

from dataclasses import dataclass, replace

import numpy as np

from kindsort.learn.mixture import Mixture, SufficientStatistics
from kindsort.learn.mixture_paths import is_chain, is_closed, paths_through

MOST_FOUND_CLASSES = 100
_FEW_CLASSES = 8  # up to here, every count is tried
_SEARCH_POINTS = 20_000
# No model fits exactly, so with enough points any further class would be "significant". A rare
# class takes up little of that misfit, and pays less.
_LEAST_GAIN_PER_POINT, _RARE_BELOW = 0.002, 0.1
_HOPELESS = 0.05  # log-likelihood per point that further steps will not make up
_LATTICE_BELOW = 3.5  # deviations of the noise between classes that only tile a cloud


@dataclass(frozen=True)
class Candidate:
    """One explanation of the points."""

    mixture: Mixture
    continuous: bool
    bic: float
    """The Bayesian information criterion, as log-likelihood per point: higher is better."""


def one_gaussian(statistics: SufficientStatistics) -> Mixture:
    """The mixture of one class, with its covariance."""
    return _single(statistics).fit(statistics, 1, covariance_steps=3)


def with_covariance(statistics: SufficientStatistics, mixture: Mixture) -> Mixture:
    """Refitted, with the scatter that the classes share."""
    return mixture.fit(statistics, 4, covariance_steps=8 if mixture.means.size < 100 else 2)


def best_mixture(statistics: SufficientStatistics, classes: int) -> Mixture:
    """Classes without covariance. A rare one often shows only with one too many, merged again."""
    sample = statistics.sample(_SEARCH_POINTS)
    mixture = _single(sample)
    while len(mixture.means) < classes:
        mixture = _split(sample, mixture, classes)
    options = [mixture, _merge(sample, _split(sample, mixture, classes + 1))]
    return max(options, key=lambda option: option.log_likelihood).fit(statistics, 20)


def skewed_pair(statistics: SufficientStatistics) -> Mixture:
    """Two classes without covariance, fitted to all the points so that one may be very rare."""
    return _split(statistics, _single(statistics), 2)


def candidates(statistics: SufficientStatistics) -> list[Candidate]:
    """Mixtures by their number of classes, from one to beyond the best, and then paths.

    The single class counts as continuous: the points are taken to vary beyond their noise.
    """
    sample = statistics.sample(_SEARCH_POINTS)
    fitted = {1: _candidate(sample, one_gaussian(sample))}

    def offer(start: Mixture) -> Candidate:
        found, k = _candidate(sample, with_covariance(sample, start)), len(start.means)
        fitted[k] = max(fitted.get(k, found), found, key=_bic)
        return found

    def best() -> Mixture:
        return max(fitted.values(), key=_bic).mixture

    mixture = offer(_grown(sample, _single(sample))).mixture
    while _worth_merging(mixture, best()):
        mixture = offer(_merge(sample, mixture)).mixture
    last = fitted[1]
    while len(last.mixture.means) < _FEW_CLASSES and _spacing(best(), sample) < _LATTICE_BELOW:
        found = max(map(offer, _hidden_splits(sample, last.mixture)), key=_bic, default=last)
        if found.bic <= last.bic:
            break
        last = found
    paths = _paths(sample, best(), fitted.get(len(best().means) + 1))
    if len(sample) < len(statistics) and not max([*fitted.values(), *paths], key=_bic).continuous:
        # Too few of a rare class's points are in the sample, so its gain is that on all.
        before = _candidate(statistics, best().fit(statistics, 4))
        lead, rarer = _candidate(sample, best()).bic, _with_rare(statistics, before)
        if rarer is not before:
            fitted[len(rarer.mixture.means)] = replace(rarer, bic=lead + rarer.bic - before.bic)
    return [fitted[k] for k in sorted(fitted)] + paths


def path_beats(statistics: SufficientStatistics, mixture: Mixture) -> bool:
    """Whether a path through the means explains the points better than the classes do."""
    sample = statistics.sample(_SEARCH_POINTS)
    classes = _candidate(sample, with_covariance(sample, mixture))
    return any(path.bic > classes.bic for path in _paths(sample, classes.mixture))


def _paths(
    statistics: SufficientStatistics, best: Mixture, larger: Candidate | None = None
) -> list[Candidate]:
    """Enough classes imitate any path, so the `best` must clearly beat the path through its own
    means. A path through those of a `larger` mixture can imitate them in turn, and pays in full."""
    n, found = len(statistics), []
    price = float(_price(statistics, np.ones(1)))
    starts = [(best, 2)] * (len(best.means) > 1)
    starts += [(larger.mixture, len(larger.mixture.means))] if larger else []
    for mixture, paid_for in starts:
        if paid_for > _FEW_CLASSES or not is_chain(mixture, statistics.metric):
            continue
        for start in paths_through(mixture, statistics.metric):
            path = start.fit(statistics, 4)
            if path.log_likelihood > best.log_likelihood - _HOPELESS * n:
                path = with_covariance(statistics, path)
            # An open path can imitate a loop, by letting its ends meet.
            charge = price * (paid_for - is_closed(path) / 2)
            found.append(Candidate(path, True, path.log_likelihood / n - charge))
    return found


def _bic(candidate: Candidate) -> float:
    return candidate.bic


def _price(statistics: SufficientStatistics, weights: np.ndarray) -> float:
    """The log-likelihood per point that classes of these weights must gain."""
    n, q = len(statistics), len(statistics.score)
    least = _LEAST_GAIN_PER_POINT * np.sqrt(np.minimum(weights / _RARE_BELOW, 1))
    return float(np.maximum((q + 1) * np.log(n) / (2 * n), least).sum())


def _candidate(statistics: SufficientStatistics, mixture: Mixture) -> Candidate:
    bic = mixture.log_likelihood / len(statistics) - _price(statistics, mixture.weights)
    return Candidate(mixture, len(mixture.means) == 1, bic)


def _single(statistics: SufficientStatistics) -> Mixture:
    return Mixture.of_classes(statistics, np.ones((1, len(statistics))))


def _spacing(mixture: Mixture, statistics: SufficientStatistics) -> float:
    """The median distance from a class to its nearest, or zero for one class."""
    distances = np.sort(mixture.distances(statistics.metric))
    return float(np.median(distances[:, min(1, len(distances) - 1)]))


def _grown(statistics: SufficientStatistics, mixture: Mixture) -> Mixture:
    """Split until the second round that brings no gain."""
    best, failures = -np.inf, 0
    while failures < 2 and len(mixture.means) < MOST_FOUND_CLASSES:
        mixture = _split(statistics, mixture, MOST_FOUND_CLASSES)
        bic = _candidate(statistics, mixture).bic
        best, failures = max(bic, best), failures + (bic <= best)
    return mixture


def _worth_merging(mixture: Mixture, best: Mixture) -> bool:
    """Many classes are merged to just below the best count, unless they only tile a cloud, which
    a few classes with a covariance explain as well by Akaike's criterion."""
    k, least = len(mixture.means), len(best.means)
    if k <= _FEW_CLASSES:
        return k > 2
    excess = mixture.log_likelihood - mixture.means.size - k - best.log_likelihood
    return k > least - 2 and (least > _FEW_CLASSES or excess > 0)


def _with_rare(statistics: SufficientStatistics, found: Candidate) -> Candidate:
    while len(found.mixture.means) < MOST_FOUND_CLASSES:
        split = _split(statistics, found.mixture, MOST_FOUND_CLASSES, only_if_gaining=True)
        if split is found.mixture:
            break
        larger = _candidate(statistics, split.fit(statistics, 4, covariance_steps=2))
        if larger.bic <= found.bic:
            break
        found = larger
    return found


def _split(
    statistics: SufficientStatistics, mixture: Mixture, most: int, *, only_if_gaining: bool = False
) -> Mixture:
    """Cut in two each class whose own points gain by it, or else the one that gains most."""
    marginal, k = statistics.marginalised(mixture.covariance)[0], len(mixture.means)
    sharp = replace(mixture, covariance=0 * mixture.covariance)
    labels, gains, halves = sharp.probabilities(marginal).argmax(0), np.full(k, -np.inf), {}
    for label in np.unique(labels):
        own = marginal[labels == label]
        whole, weight = _single(own).fit(own, 0), mixture.weights[[label]]
        halves[label] = pair = _halved(own, whole).fit(own, 8)
        gains[label] = (pair.log_likelihood - whole.log_likelihood) / len(statistics)
        gains[label] -= _price(statistics, weight * pair.weights) - _price(statistics, weight)
    count = min(max(int((gains > 0).sum()), not only_if_gaining), most - k)
    if not count:
        return mixture
    chosen = np.argsort(-gains)[:count]
    means = [np.delete(mixture.means, chosen, 0), *(halves[c].means for c in chosen)]
    weights = [np.delete(mixture.weights, chosen)]
    weights += [mixture.weights[c] * halves[c].weights for c in chosen]
    split = replace(sharp, means=np.vstack(means), weights=np.hstack(weights)).fit(marginal, 25)
    return replace(split, covariance=mixture.covariance)


def _halved(statistics: SufficientStatistics, whole: Mixture) -> Mixture:
    """Two classes with the points' variance and skewness along their widest axis."""
    whiten = np.linalg.inv(statistics.metric_root)
    offsets = whiten @ statistics.about(whole.means[0]).score
    variances, axes = np.linalg.eigh(offsets @ offsets.T / len(statistics))
    deviation = np.sqrt(max(variances[-1] - 1, 0.1))
    skewness = np.mean((axes[:, -1] @ offsets) ** 3) / deviation**3
    share = np.clip((1 - skewness / np.hypot(skewness, 2)) / 2, 1e-3, 1 - 1e-3)
    steps = deviation * np.array([share - 1, share]) / -np.sqrt(share * (1 - share))
    means = whole.means + np.outer(steps, whiten.T @ axes[:, -1])
    return replace(whole, means=means, weights=np.array([share, 1 - share]))


def _hidden_splits(statistics: SufficientStatistics, mixture: Mixture) -> list[Mixture]:
    """Starts with one more class that keep a wide covariance, under which states may lie hidden."""
    strengths, axes = np.linalg.eig(mixture.covariance @ statistics.metric)
    wide = axes.real.T[np.argsort(-strengths.real)[: min((strengths.real > 1).sum(), 4)]]
    if len(mixture.means) > 1:
        return [_split(statistics, mixture, len(mixture.means) + 1)] if len(wide) else []
    inverse = np.linalg.pinv(mixture.covariance)
    steps = [axis * np.sqrt(0.8 / (axis @ inverse @ axis)) for axis in wide]
    return [
        Mixture(
            mixture.means + np.stack([step, -step]),
            np.full(2, 0.5),
            mixture.covariance - np.outer(step, step),
        )
        for step in steps * (len(axes) > 1)
    ]


def _merge(statistics: SufficientStatistics, mixture: Mixture) -> Mixture:
    """The best way to join two classes, among the pairs that Ward's criterion finds cheapest."""
    marginal = statistics.marginalised(mixture.covariance)[0]
    a, b = np.triu_indices(len(mixture.means), 1)
    sharp = replace(mixture, covariance=0 * mixture.covariance)
    costs = mixture.distances(marginal.metric)[a, b] ** 2 / (1 / mixture.weights[[a, b]]).sum(0)
    tried = [sharp.merged(a[i], b[i]).fit(marginal, 3) for i in np.argsort(costs)[:3]]
    merged = max(tried, key=lambda option: option.log_likelihood).fit(marginal, 15)
    return replace(merged, covariance=mixture.covariance)
