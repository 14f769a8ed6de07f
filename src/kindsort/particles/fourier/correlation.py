"""Fourier shell correlation (FSC) of maps, and Fourier ring correlation (FRC) of images."""

import numpy as np

_SAMPLES_AT_ONCE = 2**19


def shell_correlation(first: np.ndarray, second: np.ndarray, shell: np.ndarray) -> np.ndarray:
    """(shells,) correlation of two transforms, given each sample's `shell` in the same shape.

    A shell in which either has no power gets 0.
    """
    sums = np.zeros((3, int(shell.max()) + 1))
    flat = [array.reshape(-1) for array in (first, second, shell)]
    for start in range(0, shell.size, _SAMPLES_AT_ONCE):  # a large map leaves no room for copies
        one, other, index = (array[start : start + _SAMPLES_AT_ONCE] for array in flat)
        for total, (a, b) in zip(sums, ((one, other), (one, one), (other, other)), strict=True):
            total += np.bincount(index, a.real * b.real + a.imag * b.imag, len(total))
    cross, first_power, second_power = sums
    return cross / np.maximum(np.sqrt(first_power * second_power), 1e-300)
