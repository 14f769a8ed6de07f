"""The separate objects of a picture with a plain background."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import ndimage

from kindsort.chromosomes.measuring.mask import EIGHT_NEIGHBOURS, main_object, stain_and_mask
from kindsort.chromosomes.measuring.measure import Chromosome, measure
from kindsort.chromosomes.measuring.single import SMALLEST_AREA, are_light

_FEW = 10
_LETTERING = 0.06
_SPECK = 0.12  # of a typical object's area


@dataclass(frozen=True)
class Objects:
    """Connected components."""

    stain: np.ndarray
    light: bool
    labels: np.ndarray
    """(height, width): each pixel's component from 1, and 0 on the background."""
    areas: np.ndarray
    """By label; 0 for the background."""
    numbers: np.ndarray
    """The labels of those that may be chromosomes."""

    @classmethod
    def of(cls, image: np.ndarray) -> Self:
        """Those of a grey image, without its specks."""
        light = are_light([image])
        stain, mask = stain_and_mask(image, light)
        labels = ndimage.label(mask, EIGHT_NEIGHBOURS)[0]
        areas = np.bincount(labels[mask], minlength=1)
        typical = np.median(np.repeat(areas, areas)) if mask.any() else 0
        numbers = np.flatnonzero(areas >= max(SMALLEST_AREA, _SPECK * typical))
        return cls(stain, light, labels, areas, numbers)

    def are_few(self) -> bool:
        """Whether a handful of objects is nearly all that the picture shows."""
        return len(self.numbers) < _FEW and self.areas[self.numbers].sum() > 0.9 * self.areas.sum()

    def without_lettering(self, body: np.ndarray) -> Self:
        """Less those that have next to nothing in a map of the probability of a chromosome."""
        sums = np.bincount(self.labels.ravel(), body.ravel())
        return replace(self, numbers=self.numbers[(sums > _LETTERING * self.areas)[self.numbers]])

    def measured(self) -> Iterator[tuple[tuple[slice, slice], Chromosome]]:
        """Each one's box, and its measurements within that."""
        boxes = ndimage.find_objects(self.labels)
        for number in self.numbers:
            box = boxes[number - 1]
            yield box, measure(self.stain[box], main_object(self.labels[box] == number))
