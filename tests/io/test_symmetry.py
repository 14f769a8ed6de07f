"""A point group on the axes of each program."""

from itertools import combinations

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from kindsort.particles.data.symmetry import point_group, settings_of


def holds(group, rotations):
    return (np.abs(group[:, None] - rotations).max((2, 3)).min(0) < 1e-6).all()


@pytest.mark.parametrize(
    ("name", "order", "count"),
    [("c7", 7, 1), ("D2", 4, 1), ("D6", 12, 1), ("d7", 14, 2), ("T", 12, 5), ("I", 60, 6)],
)
def test_settings_are_different_groups_of_one_order(name, order, count):
    groups = list(map(point_group, settings_of(name)))
    assert [len(group) for group in groups] == [order] * count
    assert np.array_equal(groups[0], point_group(name))
    assert not any(holds(one, other) for one, other in combinations(groups, 2))


def test_other_programs_axes_are_among_the_settings():
    about_y, about_x = np.diag([-1.0, 1, -1]), np.diag([1.0, -1, -1])
    assert [holds(point_group(name), about_y) for name in settings_of("D7")] == [False, True]
    assert holds(point_group("I3X"), about_x) and holds(point_group("I4X"), about_x)
    for name in "TOI":
        scipys = Rotation.create_group(name).as_matrix()
        assert sum(holds(point_group(one), scipys) for one in settings_of(name)) == 1
