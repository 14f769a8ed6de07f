"""Labelled, measured chromosomes, as training and evaluation take them."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from kindsort.chromosomes.classifying.classifier import Banding, stack
from kindsort.chromosomes.classifying.polarity import upside_down
from kindsort.chromosomes.measuring.measure import Chromosome


@dataclass(frozen=True)
class Columns:
    """A record whose fields are all arrays."""

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """The rows of all the parts."""
        names = [field.name for field in fields(cls)]
        return cls(*(np.concatenate([getattr(part, name) for part in parts]) for name in names))


@dataclass(frozen=True)
class Examples(Columns):
    """Labelled chromosomes, one row each."""

    strips: np.ndarray
    sizes: np.ndarray
    descent: np.ndarray
    """The cosine between the axis and the image's y axis."""
    classes: np.ndarray
    cells: np.ndarray
    cases: np.ndarray

    def __len__(self) -> int:
        return len(self.classes)

    def take(self, rows: np.ndarray) -> Self:
        """These rows only."""
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))

    def upright(self, banding: Banding | None = None) -> np.ndarray:
        """The strips p arm first. Polarity comes from `banding`, or else from the examples."""
        if banding is None:
            flipped = upside_down(self.strips, self.classes, self.descent)
        else:
            scores = banding.score(banding.describe(self.strips, self.sizes))
            flipped = scores.flipped[np.arange(len(self)), self.classes]
        return np.where(flipped[:, None, None], self.strips[:, ::-1], self.strips)

    def by_cell(self) -> list[Self]:
        """One for each cell."""
        return [self.take(self.cells == cell) for cell in np.unique(self.cells)]


def folds(cases: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """(rows,) each row's fold; a case's rows share one."""
    names, index = np.unique(cases, return_inverse=True)
    return rng.permutation(len(names))[index] % count


def summarise(chromosomes: list[Chromosome]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The `strips`, `sizes` and `descent` of `Examples`."""
    spans = np.array([each.axis[-1] - each.axis[0] for each in chromosomes])
    return *stack(chromosomes), spans[:, 0] / (np.hypot(*spans.T) + 1e-9)
