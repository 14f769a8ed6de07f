import numpy as np
import pytest
from sklearn.utils.estimator_checks import check_estimator

from kindsort.learn import SelfOrganizingMap, som_rules
from kindsort.learn.som_grid import SomGrid


@pytest.mark.parametrize("rule", ["online", "batch"])
def test_is_a_scikit_learn_estimator(rule):
    check_estimator(SelfOrganizingMap((2, 3), rule=rule, rounds=((100, 0.3, 1.0),)), on_skip=None)


def with_codes(codes, shape, topology):
    som = SelfOrganizingMap(shape, topology=topology, rule="batch").fit(codes)
    som.codes_ = codes
    return som


def test_hexagonal_neighbours_worked_by_hand():
    #  0 1 2
    #   3 4 5
    #  6 7 8
    touching = [np.flatnonzero(row).tolist() for row in SomGrid(9, 3).neighbours]
    assert touching[0] == [1, 3]
    assert touching[3] == [0, 1, 4, 6, 7]
    assert touching[4] == [1, 2, 3, 5, 7, 8]
    assert touching[8] == [4, 5, 7]


@pytest.mark.parametrize(
    ("topology", "first", "second", "error"),
    [
        ("hexagonal", 4, 2, 0),
        ("hexagonal", 4, 0, 1),
        ("hexagonal", 4, 6, 1),
        ("hexagonal", 2, 3, 1),
        ("square", 4, 0, 0),
        ("square", 0, 2, 1),
    ],
)
def test_errors_worked_by_hand(topology, first, second, error):
    som = with_codes(np.eye(9), (3, 3), topology)
    row = 0.7 * np.eye(9)[[first]] + 0.4 * np.eye(9)[[second]]
    assert som.topographic_error(row) == error
    assert som.quantization_error(row) == pytest.approx(0.5)
    assert som.predict(row) == [first]


def test_u_matrix_worked_by_hand():
    values = np.array([0.0, 1, 3, 7])
    u_matrix = SomGrid(4, 2).u_matrix(abs(values[:, None] - values))
    assert u_matrix == pytest.approx([(1 + 3) / 2, (1 + 2 + 6) / 3, (3 + 2 + 4) / 3, (6 + 4) / 2])


def test_online_rule_equals_the_published_formula_step_by_step():
    rng = np.random.default_rng(0)
    table, start, grid = rng.normal(size=(50, 7)), rng.normal(size=(12, 7)), SomGrid(12, 4)
    order, codes = rng.integers(50, size=150), start.copy()
    for t, x in enumerate(table[order]):
        alpha, sigma = 0.4 * (1 - t / 150), 1 + (4 - 1) * (1 - t / 150)
        winner = np.linalg.norm(codes - x, axis=1).argmin()
        apart = np.linalg.norm(grid.places - grid.places[winner], axis=1)
        codes += alpha * np.exp(-(apart[:, None] ** 2) / (2 * sigma**2)) * (x - codes)
    schedule = som_rules.online_schedule([(150, 0.4, 1.0)], grid, 1.0)
    assert som_rules.train_online(table, start, grid, order, *schedule) == pytest.approx(codes)


@pytest.mark.parametrize("rule", ["online", "batch"])
@pytest.mark.parametrize("topology", ["hexagonal", "square"])
def test_map_unfolds_over_a_sheet_far_from_the_origin(rule, topology):
    sheet = (np.random.default_rng(1).random((3000, 2)) + 1000).astype(np.float32)
    som = SelfOrganizingMap((6, 6), topology=topology, rule=rule).fit(sheet)
    assert som.topographic_error(sheet) < 0.1
    assert som.quantization_error(sheet) < 0.13  # 0.064 if even; a radius of 1 draws edges in


def test_u_matrix_is_high_between_clusters():
    rng = np.random.default_rng(2)
    table = rng.normal(size=(400, 3)) + 20 * (np.arange(400) % 2)[:, None]
    heights = SelfOrganizingMap((1, 8), rule="batch").fit(table).u_matrix_[0]
    assert heights[3:5].min() > 3 * heights[[0, -1]].max()


@pytest.mark.parametrize(
    "setting", [{"shape": 5}, {"shape": (0, 2)}, {"rule": "x"}, {"topology": "x"}, {"epochs": 0}]
)
def test_bad_setting_is_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        SelfOrganizingMap(**setting).fit(np.eye(3))
