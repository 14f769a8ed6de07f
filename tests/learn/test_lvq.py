import numpy as np
import pytest
from sklearn.utils.estimator_checks import check_estimator

from kindsort.learn import LVQ, lvq_rules


@pytest.mark.parametrize("rule", ["lvq1", "margin"])
def test_is_a_scikit_learn_estimator(rule):
    check_estimator(LVQ(rule=rule), on_skip=None)


def test_lvq1_worked_by_hand():
    prototypes = np.array([[0.0], [10.0]])
    table, labels, both = np.array([[2.0], [8.0]]), np.array([0, 0]), np.arange(2)
    lvq_rules.train_lvq1(table, labels, prototypes, both, both, 0.5)
    assert prototypes.ravel() == pytest.approx([0 + 0.5 * 2, 10 + 0.25 * 2])


@pytest.mark.parametrize("rule", ["lvq1", "margin"])
def test_several_prototypes_solve_exclusive_or(rule):
    rng = np.random.default_rng(0)
    corners = rng.integers(2, size=(800, 2))
    table = corners + rng.normal(0, 0.15, corners.shape)
    labels = np.where(corners[:, 0] == corners[:, 1], "same", "other")
    model = LVQ(6, rule=rule).fit(table[:400], labels[:400])
    assert model.score(table[400:], labels[400:]) > 0.97


def test_margin_rule_beats_class_means_when_noise_is_correlated():
    rng = np.random.default_rng(1)
    labels = rng.integers(2, size=2000)
    table = rng.normal(0, 2, (2000, 1)) + rng.normal(0, 0.3, (2000, 2)) + np.outer(labels, [2, 0])
    scores = [
        LVQ(stiffness=stiffness).fit(table[:1000], labels[:1000]).score(table[1000:], labels[1000:])
        for stiffness in (1e6, LVQ().stiffness)
    ]
    assert scores[0] < 0.75 and scores[1] > 0.95


def test_probabilities_hold_on_new_rows_with_many_noisy_columns():
    rng = np.random.default_rng(2)
    labels = rng.integers(2, size=4200)
    table = rng.normal(size=(4200, 300)) + 0.17 * labels[:, None]
    model = LVQ().fit(table[:200], labels[:200])
    claimed = model.predict_proba(table[200:]).max(1).mean()
    assert claimed == pytest.approx(model.score(table[200:], labels[200:]), abs=0.07)
