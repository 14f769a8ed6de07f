"""Measures images that each show one chromosome on a plain background."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from kindsort.chromosomes.measuring.mask import bounding_box, contrast, main_object, stain_and_mask
from kindsort.chromosomes.measuring.measure import Chromosome, measure
from kindsort.errors import InputError

SMALLEST_AREA = 20


def are_light(images: Sequence[np.ndarray]) -> bool:
    """Whether most of these pictures show light objects on a dark background."""
    return bool(sum(np.sign(contrast(image)) for image in images) > 0)


def measure_single(image: np.ndarray, light: bool, source: str | Path) -> tuple[Chromosome, float]:
    """The largest object in a picture, and the area of all else that is stained."""
    stain, mask = stain_and_mask(image, light)
    if mask.any():
        box = bounding_box(mask)
        if (chromosome := measure(stain[box], main_object(mask[box]))).area >= SMALLEST_AREA:
            return chromosome, mask.sum() - chromosome.area
    raise InputError(source, "it shows no chromosome", "Check that it is the right picture")


def rotated(image: np.ndarray, degrees: float, light: bool) -> np.ndarray:
    """A grey picture rotated about its middle, on a larger sheet of its background."""
    low, high = float(image.min()), float(image.max())
    sheet = Image.fromarray(np.asarray(image, np.float32)).rotate(
        degrees, Image.Resampling.BICUBIC, expand=True, fillcolor=low if light else high
    )
    return np.asarray(sheet).clip(low, high)
