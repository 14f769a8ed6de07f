"""The paper's classifier: the Denver group from length, centromere index and density."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from kindsort.chromosomes.classes import GROUP_OF, GROUPS
from kindsort.chromosomes.classifying.classifier import DENSITY, LENGTH, Banding
from kindsort.learn import rbf_training
from kindsort.learn.rbf_network import Network

DENVER_SETTINGS = rbf_training.RbfSettings(metric="discriminant", ridge=1e-3)
_SIZES = [0, 2]
_HEAD_START = 1.0  # a cell of two or three chromosomes fits well at many scales


@dataclass(frozen=True)
class DenverClassifier:
    """Works on tables (chromosomes, 3) of log length, centromere index and log density."""

    network: Network
    usual_sizes: np.ndarray
    """(7, 2) each group's log length and log density, less the cell's scale."""

    @classmethod
    def of(cls, banding: Banding) -> Self:
        """The one inside a model."""
        usual = _means(banding.usual_sizes[:, [LENGTH, DENSITY]], GROUP_OF)
        return cls(banding.denver, usual)

    @classmethod
    def train(
        cls, table: np.ndarray, groups: np.ndarray, cells: np.ndarray, rng: np.random.Generator
    ) -> Self:
        """Train on measurements in any units, with every group among them."""
        scales, usual = cell_scales(table[:, _SIZES], groups, cells)
        features = _relative(table, scales)
        network, _ = rbf_training.train(features, groups, len(GROUPS), DENVER_SETTINGS, rng)
        return cls(rbf_training.calibrate(network, features, groups), usual)

    def limit_density_range(self, table: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """The table with its log densities scaled to vary no more than those in training.

        Each instrument has its own scale of density, and a steeper one would outweigh the rest.
        """
        known = self.network.units.centres @ np.linalg.pinv(self.network.metric)
        spread = (table - _means(table, cells)[cells])[:, 2].std()
        return table * (1, 1, min(1, known[:, 2].std() / (spread + 1e-12)))

    def normalise(self, table: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """The network's inputs: lengths and densities relative to their cell.

        A cell's mean misleads if some chromosomes are missing. So they are classified, each is
        compared with its group, and that is repeated. Each cell keeps the start that ends with
        the surest answers: the whole table's mean, or one near its own.
        """
        sizes, cells = table[:, _SIZES], np.unique(cells, return_inverse=True)[1]
        own = _means(sizes, cells)[cells]
        starts = [np.broadcast_to(sizes.mean(0), sizes.shape)]
        starts += [own + np.array([shift, 0]) for shift in (0, -0.15, 0.15)]
        results, fits = [], []
        for scales in starts:
            for _ in range(4):
                outputs = self.network.outputs(_relative(table, scales))
                scales, _ = cell_scales(sizes, outputs.argmax(1), cells, self.usual_sizes)
            results.append(_relative(table, scales))
            fits.append(np.bincount(cells, outputs.max(1).clip(max=1)))
        best = np.argmax([fits[0] + _HEAD_START, *fits[1:]], axis=0)
        return np.array(results)[best[cells], np.arange(len(table))]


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


def _relative(table: np.ndarray, scales: np.ndarray) -> np.ndarray:
    return table - np.insert(scales, 1, 0, axis=1)


def _means(values: np.ndarray, index: np.ndarray) -> np.ndarray:
    sums = np.stack([np.bincount(index, column) for column in values.T], 1)
    return sums / np.bincount(index).clip(1)[:, None]
