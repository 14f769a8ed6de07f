"""Fourier shell correlation (FSC) of maps, and Fourier ring correlation (FRC) of images."""

import numpy as np


def shell_correlation(first: np.ndarray, second: np.ndarray, shell: np.ndarray) -> np.ndarray:
    """(shells,) correlation of two transforms, given each sample's `shell` in the same shape.

    A shell in which either has no power gets 0.
    """
    cross, first_power, second_power = (
        np.bincount(shell.ravel(), (a.real * b.real + a.imag * b.imag).ravel())
        for a, b in ((first, second), (first, first), (second, second))
    )
    return cross / np.maximum(np.sqrt(first_power * second_power), 1e-300)
