"""Fits the perceptrons that give the odds of a track, a candidate and a karyotype.

    python -m recipes.spread_scorers DATA PASSAU_TRUTH WORK

The first learns from the tracks in WORK. The others learn from the cases kept for tuning, where
the networks err as they will for a user. They replace the package's scorers.npz. It also prints the
weights of a track's worth, which stand in spreads/finding.py.
"""

import argparse
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold
from sklearn.neural_network import MLPClassifier

from kindsort.chromosomes.classes import CLASSES, X, Y
from kindsort.chromosomes.classifying.assign import VIABLE_TRISOMIES, assign
from kindsort.chromosomes.io.model_file import load_model
from kindsort.chromosomes.io.weights import save_spread_scorers, shipped_spread_model
from kindsort.chromosomes.nomenclature import NORMAL, iscn
from kindsort.chromosomes.spreads.candidates import PLAIN_FEATURES, Candidates
from kindsort.chromosomes.spreads.choosing import greedy
from kindsort.chromosomes.spreads.confidence import evidence_of
from kindsort.chromosomes.spreads.finding import choose, terms_of
from kindsort.chromosomes.spreads.network import MAP_WIDTH
from kindsort.learn.perceptron import Perceptron
from recipes.spread_examples import labelled_spreads
from recipes.spread_labels import FALSE, UNKNOWN

_ELSEWHERE = 10_000
_MADE_WEIGHT = 0.08  # of a made gain or loss against a real cell, which has one of each


@dataclass(frozen=True)
class Spread:
    """A spread's candidates, and the truth."""

    case: str
    candidates: Candidates
    owners: np.ndarray
    """As `Labels.judge` gives them."""
    classes: np.ndarray
    """Of the owners."""
    counts: np.ndarray


def fit(features: np.ndarray, owners: np.ndarray, units: int = 16, members: int = 3) -> Perceptron:
    """The mean of a few perceptrons as one, with the standardising of its inputs folded in."""
    table, truth = features[owners != UNKNOWN], owners[owners != UNKNOWN] >= 0
    mean, sigma, inner, outer, bias = table.mean(0), table.std(0) + 1e-6, [], [], 0
    for seed in range(members):
        scorer = MLPClassifier((units,), solver="lbfgs", alpha=10, max_iter=100, random_state=seed)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            scorer.fit(np.float32((table - mean) / sigma), truth)
        weights = scorer.coefs_[0] / sigma[:, None]
        inner.append(np.vstack([weights, scorer.intercepts_[0] - mean @ weights]))
        outer.append(scorer.coefs_[1])
        bias += scorer.intercepts_[1]
    return Perceptron([np.hstack(inner), np.vstack([*outer, bias]) / members])


def fit_candidates(spreads: list[Spread], columns: slice = np.s_[:]) -> Perceptron:
    features = np.vstack([spread.candidates.features[:, columns] for spread in spreads])
    return fit(features, np.concatenate([spread.owners for spread in spreads]))


def held_out_odds(spreads: list[Spread]) -> list[np.ndarray]:
    """Each spread's candidates' log odds, by a scorer that has not seen its case."""
    odds = {}
    for known, held in GroupKFold(3).split(spreads, groups=[spread.case for spread in spreads]):
        scorer = fit_candidates([spreads[index] for index in known])
        odds |= {index: scorer(spreads[index].candidates.features)[:, 0] for index in held}
    return [odds[index] for index in range(len(spreads))]


def with_made_changes(
    spread: Spread, odds: np.ndarray, rng: np.random.Generator
) -> Iterator[tuple[Candidates, np.ndarray, np.ndarray]]:
    """Candidates, odds and true counts: as they are; if normal, also with a gain and a loss.

    A gain repeats one chromosome's best track, and a loss drops the tracks of one that lies apart.
    """
    found, one = spread.candidates, np.eye(CLASSES, dtype=int)
    yield found, odds, spread.counts
    if iscn(np.repeat(np.arange(CLASSES), spread.counts)) not in NORMAL:
        return
    true = rng.permutation(np.flatnonzero(spread.owners >= 0))
    classes = spread.classes[spread.owners[true]]
    common = np.isin(classes, [*VIABLE_TRISOMIES, X, Y]) | (rng.random() < 0.25)
    copies = np.flatnonzero(spread.owners == spread.owners[true[common.argmax()]])
    rows = np.r_[: len(odds), copies[odds[copies].argmax()]]
    gained = _taken(found, rows)
    gained.clash[-1, :-1] = gained.clash[:-1, -1] = False
    own = KDTree(gained.axes[-1]).query(found.body)[0] < 0.6 * MAP_WIDTH
    gained.axes[-1] = gained.axes[-1] + _ELSEWHERE
    gained = replace(gained, body=np.vstack([found.body, found.body[own] + _ELSEWHERE]))
    yield gained, odds[rows], spread.counts + one[classes[common.argmax()]]

    apart = np.array([not found.cutouts[track].touches for track in true])
    sex = (classes == (Y if spread.counts[Y] else X)) & (rng.random() < 0.5)
    at = (2 * apart + sex).argmax()
    lost = KDTree(found.axes[true[at]])
    inside = [lost.query(axis)[0].mean() < 0.6 * MAP_WIDTH for axis in found.axes]
    rows = np.flatnonzero(~found.clash[true[at]] & ~np.array(inside))
    far = lost.query(found.body)[0] > MAP_WIDTH
    yield (
        replace(_taken(found, rows), body=found.body[far]),
        odds[rows],
        spread.counts - one[classes[at]],
    )


def fit_worth(spreads: list[Spread], held_out: list[np.ndarray]) -> np.ndarray:
    """Logistic regression of the true cutting against those with one chromosome more or less."""
    leads = []
    for spread, odds in zip(spreads, held_out, strict=True):
        clash, terms, owners = (
            spread.candidates.clash,
            terms_of(spread.candidates, odds),
            spread.owners,
        )
        true = greedy(np.where(owners >= 0, odds, -np.inf), clash)
        true = true[owners[true] >= 0]
        true = true[np.unique(owners[true], return_index=True)[1]]
        rivals = {((track,), ()) for track in true}
        for track in np.flatnonzero(owners == FALSE):
            ousted, kept = true[clash[track, true]], true[~clash[track, true]]
            free = ~clash[[*kept, track]].any(0) & clash[ousted].any(0) & (odds > -5)
            filling = np.flatnonzero(free)[greedy(odds[free], clash[np.ix_(free, free)])]
            rivals.add((tuple(ousted), tuple(sorted([track, *filling]))))
        leads += [terms[[*a]].sum(0) - terms[[*b]].sum(0) for a, b in rivals if len(a) != len(b)]
    signs = np.resize([1, -1], len(leads))
    return LogisticRegression(C=10, fit_intercept=False).fit(leads * signs[:, None], signs).coef_[0]


def fit_confidence(
    spreads: list[Spread], held_out: list[np.ndarray], rng: np.random.Generator
) -> Perceptron:
    """Logistic regression of a right karyotype on `evidence_of`."""
    evidence, right, weights = [], [], []
    for spread, own in zip(spreads, held_out, strict=True):
        for made, (candidates, odds, counts) in enumerate(with_made_changes(spread, own, rng)):
            found = choose(None, candidates, odds)
            classes = assign(candidates.scores.log_probabilities[found.choice.tracks]).classes
            evidence.append(evidence_of(found, classes, found.program.solve(unlike=classes)))
            right.append((np.bincount(classes, minlength=CLASSES) == counts).all())
            weights.append(_MADE_WEIGHT if made else 1)
    fitted = LogisticRegression(C=1).fit(evidence, right, weights)
    print(f"Karyotype right in {np.mean(right, where=np.equal(weights, 1)):.1%} of the real cells")
    return Perceptron([np.vstack([fitted.coef_.T, fitted.intercept_])])


def _taken(found: Candidates, rows: np.ndarray) -> Candidates:
    return replace(
        found,
        axes=[found.axes[row] for row in rows],
        clash=found.clash[np.ix_(rows, rows)],
        scores=replace(found.scores, log_probabilities=found.scores.log_probabilities[rows]),
    )


def fit_tracks(work: Path) -> Perceptron:
    saved = [np.load(path) for path in sorted(work.glob("*-*.npz"))]
    features, owners = (
        np.concatenate([each[key] for each in saved]) for key in ("features", "owners")
    )
    return fit(features, owners, members=1)


def tuning_spreads(data: Path, truths: Path) -> list[Spread]:
    spreads = []
    for name, carver, found, labels in labelled_spreads(data, truths, "tune", load_model()):
        owners = labels.judge([cutout.line for cutout in found.cutouts], carver.scene.width)
        spreads.append(Spread(name.rsplit("-", 1)[0], found, owners, labels.classes, labels.counts))
    return spreads


def fit_on(spreads: list[Spread]) -> None:
    held_out = held_out_odds(spreads)
    print(f"A track's worth: {fit_worth(spreads, held_out).round(2)}")
    fitted = {
        "candidate": fit_candidates(spreads),
        "plain_candidate": fit_candidates(spreads, PLAIN_FEATURES),
        "karyotype": fit_confidence(spreads, held_out, np.random.default_rng(0)),
    }
    save_spread_scorers(replace(shipped_spread_model(), **fitted))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("data", "truth", "work"):
        parser.add_argument(name, type=Path)
    given = parser.parse_args()
    save_spread_scorers(replace(shipped_spread_model(), track=fit_tracks(given.work)))
    shipped_spread_model.cache_clear()
    fit_on(tuning_spreads(given.data, given.truth))


if __name__ == "__main__":
    main()
