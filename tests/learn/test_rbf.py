from itertools import product

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.special import expit
from sklearn.datasets import load_digits, make_moons
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import train_test_split
from sklearn.utils.estimator_checks import parametrize_with_checks

from kindsort.learn import RBFNetwork, rbf_training, rbf_units
from kindsort.learn.rbf_network import Units


@parametrize_with_checks([RBFNetwork(), RBFNetwork(metric="discriminant", solver="lms")])
def test_it_is_a_scikit_learn_classifier(estimator, check):
    check(estimator)


@pytest.fixture(scope="module")
def moons():
    return train_test_split(*make_moons(1200, noise=0.15, random_state=1), random_state=0)


@pytest.mark.parametrize(
    ("centres", "shape", "width_rule", "solver"),
    list(
        product(
            ["kmeans", "exemplars", "map", "tuned"],
            ["single", "per-input", "mahalanobis"],
            ["members", "neighbours"],
            ["pinv", "lms"],
        )
    ),
)
def test_every_variant_separates_the_moons(moons, centres, shape, width_rule, solver):
    train, test, train_labels, test_labels = moons
    network = RBFNetwork(12, centres=centres, shape=shape, width_rule=width_rule, solver=solver)
    assert network.fit(train, train_labels).score(test, test_labels) > 0.95  # a line gets 0.88


def test_it_reads_digits():
    train, test, *labels = train_test_split(*load_digits(return_X_y=True), random_state=0)
    assert RBFNetwork(metric="euclidean").fit(train, labels[0]).score(test, labels[1]) > 0.975


def test_distances_agree_with_scipy():
    rng = np.random.default_rng(0)
    points, centre, root = rng.normal(size=(9, 3)), rng.normal(size=(1, 3)), rng.normal(size=(3, 3))
    for precision, matrix in [
        (np.array(2.0), 2 * np.eye(3)),
        (root[0] ** 2, np.diag(root[0] ** 2)),
        (root @ root.T, root @ root.T),
    ]:
        expected = cdist(points, centre, "mahalanobis", VI=matrix) ** 2
        assert Units(centre, precision[None]).squared_distances(points) == pytest.approx(expected)


def test_width_rules_on_a_worked_case():
    groups = [np.array([[-1.0], [1.0]]) + place for place in (0, 3, 7)]
    centres = [np.array([[place]]) for place in (0.0, 3.0, 7.0)]

    def widths(rule):
        return rbf_units.size_units(groups, centres, "single", rule, 2.0, 2).precisions ** -0.5

    assert widths("members") == pytest.approx([2, 2, 2])
    assert widths("neighbours") == pytest.approx(2 * np.sqrt([58 / 2, 25 / 2, 65 / 2]))


def test_weights_after_partial_fit_are_the_pseudo_inverse_on_all_rows(moons):
    table, _, labels, _ = moons
    network = RBFNetwork(3, ridge=0, width_factor=1.5)
    for rows in np.array_split(np.arange(len(table)), 3):
        network.partial_fit(table[rows], labels[rows])
    inner = network.network_
    design = np.c_[inner.units.respond(inner.project(table)), np.ones(len(table))]
    expected = np.linalg.pinv(design) @ np.eye(2)[labels]
    assert np.vstack([inner.weights, inner.biases]) == pytest.approx(expected, abs=1e-6)


def test_partial_fit_refuses_a_class_it_was_not_told_of():
    network = RBFNetwork().partial_fit([[0], [1]], ["a", "b"], classes=["a", "b", "c"])
    assert network.partial_fit([[2]], ["c"]).predict_proba([[2]]).shape == (1, 3)
    with pytest.raises(ValueError, match="not among the classes"):
        network.partial_fit([[3]], ["d"])


def test_tuning_the_centres_lowers_the_error(moons):
    table, _, labels, _ = moons

    def error(centres):
        outputs = RBFNetwork(2, centres=centres).fit(table, labels).network_.outputs(table)
        return ((outputs - np.eye(2)[labels]) ** 2).mean()

    assert error("tuned") < 0.8 * error("kmeans")


def test_probabilities_are_near_those_of_bayes():
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=8000)
    table = rng.normal(size=(8000, 2)) + np.outer(2 * labels - 1, (1, 0))
    found = RBFNetwork().fit(table[:4000], labels[:4000]).predict_proba(table[4000:])[:, 1]
    assert abs(found - expit(2 * table[4000:, 0])).mean() < 0.04


def test_discriminants_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    labels = np.arange(600) % 3
    table = (rng.normal(size=(600, 5)) + rng.normal(size=(3, 5))[labels]) * (1, 2, 3, 4, 5)
    table -= table.mean(0)
    expected = LinearDiscriminantAnalysis().fit_transform(table, labels)[:, ::-1]
    assert abs(table @ rbf_training.discriminants(table, labels, 0)) == pytest.approx(
        abs(expected), abs=0.03
    )


def test_discriminants_of_a_wide_table_equal_those_of_its_rows_repeated():
    rng = np.random.default_rng(0)
    labels = np.arange(30) % 3
    table = rng.normal(size=(30, 50)) + rng.normal(size=(3, 50))[labels]
    table -= table.mean(0)
    wide = rbf_training.discriminants(table, labels, 0.03)
    tall = rbf_training.discriminants(np.tile(table, (2, 1)), np.tile(labels, 2), 0.03)
    assert abs(wide) == pytest.approx(abs(tall))


def test_extending_learns_a_new_region_and_keeps_the_old(moons):
    train, test, train_labels, test_labels = moons
    settings, rng = rbf_training.RbfSettings(), np.random.default_rng(0)
    old, _ = rbf_training.train(train, train_labels, 2, settings, rng)
    new = rbf_training.extend(old, train + 5, 1 - train_labels, settings, rng)
    assert (new.outputs(test).argmax(1) == test_labels).mean() > 0.95
    assert (new.outputs(test + 5).argmax(1) != test_labels).mean() > 0.95


@pytest.mark.parametrize("setting", [{"centres": "x"}, {"width_factor": 0}, {"ridge": -1}])
def test_bad_settings_are_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        RBFNetwork(**setting).fit([[0], [1]], [0, 1])
