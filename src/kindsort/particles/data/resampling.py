"""Changing the box and pixel size of images and maps."""

import numpy as np


def resampling_matrix(box: int, pixel: float, new_box: int, new_pixel: float) -> np.ndarray:
    """(new_box, box) band-limited interpolation along one axis, zero outside the old field."""
    old = np.arange(box) - box // 2
    new = (np.arange(new_box) - new_box // 2) * new_pixel / pixel
    highest = int(min(1, pixel / new_pixel) * (box - 1) / 2)
    waves = np.arange(-highest, highest + 1) * (2j * np.pi / box)
    matrix = (np.exp(np.outer(new, waves)) @ np.exp(-np.outer(waves, old))).real / box
    return (matrix * (np.abs(new) <= box / 2)[:, None]).astype(np.float32)
