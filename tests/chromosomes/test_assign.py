from itertools import product

import numpy as np
import pytest
from scipy.special import log_softmax

from kindsort.chromosomes.classes import X, Y, class_index
from kindsort.chromosomes.classifying.assign import assign, count_price
from kindsort.chromosomes.classifying.cell import conclude
from kindsort.chromosomes.classifying.classifier import Scores
from kindsort.chromosomes.nomenclature import iscn

AUTOSOMES = [*range(22), *range(22)]
MALE = [*AUTOSOMES, X, Y]


def scores_for(classes, margin=12.0, unlikeness=0.0, nudges=()):
    logits = margin * np.eye(24)[classes]
    for row, index, value in nudges:
        logits[row, index] = value
    return Scores(log_softmax(logits, 1), None, np.zeros(len(classes)) + unlikeness, None, None)


@pytest.mark.parametrize(
    ("classes", "karyotype", "flagged"),
    [
        (MALE, "46,XY", False),
        ([*AUTOSOMES, X, X], "46,XX", False),
        ([*MALE, 20], "47,XY,+21", False),
        ([*MALE, X], "47,XXY", False),
        ([*MALE, Y], "47,XYY", False),
        ([*AUTOSOMES, X, X, X], "47,XXX", False),
        ([*AUTOSOMES, X], "45,X", True),
        (MALE[1:], "45,XY,-1", True),
        ([*MALE[1:], 17], "46,XY,-1,+18", True),
        ([*MALE, 7, 7], "48,XY,+8,+8", True),
        ([*MALE, X, Y], "48,XXYY", True),
        (MALE[:30], "", True),
        (MALE * 2, "", True),
    ],
)
def test_clear_cells_keep_their_classes(classes, karyotype, flagged):
    assignment, found, reasons = conclude(scores_for(classes, margin=16))
    assert assignment.classes.tolist() == classes
    assert (found, bool(reasons)) == (karyotype, flagged)


def test_the_rest_of_the_cell_corrects_a_near_miss():
    assignment, karyotype, reasons = conclude(scores_for(MALE, nudges=[(3, 4, 14)]))
    assert (assignment.classes[3], karyotype, reasons) == (3, "46,XY", [])
    assert np.argsort(assignment.probabilities[3])[-2] == 4


def test_a_swap_is_doubtful_for_the_chromosomes_but_not_the_karyotype():
    assignment, _, reasons = conclude(scores_for(MALE, nudges=[(3, 4, 11.5), (4, 3, 11.5)]))
    assert assignment.probabilities[3, 3] == pytest.approx(1 / (1 + np.exp(-1)), abs=0.01)
    assert not reasons


def test_a_doubtful_sex_chromosome_flags_the_cell():
    _, karyotype, reasons = conclude(scores_for(MALE, nudges=[(45, X, 11)]))
    assert (karyotype, [one.what for one in reasons]) == ("46,XY", ["it could also be 46,XX"])


def test_a_strange_extra_object_is_no_confident_gain():
    assert conclude(scores_for([*MALE, 20], unlikeness=1.2 * (np.arange(47) == 46)))[2]


def test_objects_that_fit_no_cell_get_no_karyotype():
    for scores in (scores_for([5] * 46), scores_for(MALE, 0.5), scores_for(MALE, unlikeness=2)):
        _, karyotype, reasons = conclude(scores)
        assert not karyotype
        assert "do not look like" in reasons[0].what


@pytest.mark.parametrize(("seed", "complete"), list(product(range(8), (True, False))))
def test_the_assignment_is_the_best_of_all(seed, complete):
    rng = np.random.default_rng(seed)
    choices, sure = [20, 21, X, Y], [*range(20), *range(20)]
    logits = np.vstack([200 * np.eye(24)[sure], np.full((6, 24), -200.0)])
    logits[40:, choices] = rng.normal(0, 5, (6, 4))
    costs = -log_softmax(logits, 1)
    options = np.array(list(product(choices, repeat=6)))
    counts = np.eye(24, dtype=int)[options].sum(1) + np.bincount(sure, minlength=24)
    totals = costs[np.arange(40, 46), options].sum(1) + count_price(counts, complete)
    classes = assign(-costs, complete).classes
    price = count_price(np.bincount(classes, minlength=24), complete)
    assert costs[np.arange(len(costs)), classes].sum() + price == pytest.approx(totals.min())


def test_labels_as_people_write_them():
    texts = ["7", "07", "7.0", "chr7", " x ", "24", "10", "0", "25", "mar"]
    assert [class_index(text) for text in texts] == [6, 6, 6, 6, X, Y, 9, None, None, None]
    assert iscn(np.array([*AUTOSOMES, X, X, 20, 12])) == "48,XX,+13,+21"
