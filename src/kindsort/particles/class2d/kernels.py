"""The loops of 2D classification that are not matrix products."""

import math

import numpy as np
from numba import njit

from kindsort.compiled import kernel


@kernel(fastmath=True)
def add_rotated(
    splines: np.ndarray, angles: np.ndarray, slots: np.ndarray, sums: np.ndarray
) -> None:
    """Rotate (n, box, box) cubic B-spline images by (n,) radians, and add each to `sums[slot]`.

    Only the circle in which no tap can leave the box is filled.
    """
    box = splines.shape[-1]
    centre, radius, one = box // 2, box // 2 - 2.01, np.uint64(1)
    for index in range(len(splines)):
        flat, target = splines[index].ravel(), sums[slots[index]]
        cos, sin = np.float32(math.cos(angles[index])), np.float32(math.sin(angles[index]))
        for y in range(-int(radius), int(radius) + 1):
            half = int(math.sqrt(radius**2 - y**2))
            for x in range(-half, half + 1):
                column, across = _taps(cos * np.float32(x) + sin * np.float32(y), centre)
                row, down = _taps(cos * np.float32(y) - sin * np.float32(x), centre)
                value = np.float32(0)
                for line in range(4):
                    first = np.uint64((row + line) * box + column)  # unsigned: no wrap-around test
                    value += down[line] * (
                        across[0] * flat[first]
                        + across[1] * flat[first + one]
                        + across[2] * flat[first + one + one]
                        + across[3] * flat[first + one + one + one]
                    )
                target[centre + y, centre + x] += value


def add_rows(rows: np.ndarray, slots: np.ndarray, sums: np.ndarray) -> None:
    """Add each of (n, m) rows to `sums[slot]`."""
    for slot, row in zip(slots, rows, strict=True):
        sums[slot] += row


@njit(inline="always", fastmath=True)
def _taps(offset: np.float32, centre: int) -> tuple:
    """The first of four pixels about a position, and their weights."""
    place = offset + np.float32(centre)
    whole = int(place)
    after = place - np.float32(whole)
    before = np.float32(1) - after
    sixth, half, most = np.float32(1 / 6), np.float32(0.5), np.float32(2 / 3)
    return whole - 1, (
        sixth * before * before * before,
        most + after * after * (half * after - np.float32(1)),
        most + before * before * (half * before - np.float32(1)),
        sixth * after * after * after,
    )
