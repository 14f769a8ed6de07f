"""The paper's classifier: the Denver group from length, centromere index and density."""

import numpy as np

from kindsort.learn.rbf_training import Settings

DENVER_SETTINGS = Settings(metric="discriminant", ridge=1e-3)


def cell_scales(
    sizes: np.ndarray, classes: np.ndarray, cells: np.ndarray, usual: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Split (chromosomes, measures) into each row's cell's scale and each class's usual value.

    Unlike a cell's mean, its scale does not depend on which of its chromosomes are present.
    """
    cells = np.unique(cells, return_inverse=True)[1]
    if usual is None:
        usual = np.zeros((classes.max() + 1, sizes.shape[1]))
        for _ in range(10):
            usual = _means(sizes - _means(sizes - usual[classes], cells)[cells], classes)
    return _means(sizes - usual[classes], cells)[cells], usual


def _means(values: np.ndarray, index: np.ndarray) -> np.ndarray:
    sums = np.stack([np.bincount(index, column) for column in values.T], 1)
    return sums / np.bincount(index).clip(1)[:, None]
