"""GPU versions of `kernels`. Images and sums are on the GPU, and the rest on the host."""

from typing import Any

import cupy
import numpy as np
from cupyx import jit

from kindsort.engine.device_arrays import launch

Array = Any
F32, I32 = np.float32, np.int32


@jit.rawkernel(device=True)
def _spline(offset: float) -> float:
    """The cubic B-spline, out to two pixels from its middle."""
    away = cupy.abs(offset)
    left = 2 - away
    return 2 / 3 + away * away * (away / 2 - 1) if away < 1 else left * left * left / 6


@jit.rawkernel()
def _add_rotated(
    count: int, box: int, n: int, squared_radius: int,
    splines: Array, cos_sin: Array, slots: Array, sums: Array,
) -> None:  # fmt: skip
    """A thread for each pixel, which takes the images in order, so that no two share a word."""
    thread = I32(jit.grid(1))
    centre = box >> 1
    x, y = thread % box - centre, thread // box - centre
    if thread < count and x * x + y * y <= squared_radius:
        for i in range(n):
            across = cos_sin[0, i] * x + cos_sin[1, i] * y + centre
            down = cos_sin[0, i] * y - cos_sin[1, i] * x + centre
            value = F32(0)
            for tap in range(16):
                row, column = I32(down) - 1 + (tap >> 2), I32(across) - 1 + (tap & 3)
                value += _spline(down - row) * _spline(across - column) * splines[i, row, column]
            sums[slots[i], centre + y, centre + x] += value


def add_rotated(splines: Array, angles: Array, slots: Array, sums: Array) -> None:
    n, box, _ = splines.shape
    cos_sin = cupy.asarray(np.array([np.cos(angles), np.sin(angles)], F32))
    arrays = splines, cos_sin, cupy.asarray(slots.astype(I32)), sums
    launch(_add_rotated, box * box, box, n, int((box // 2 - 2.01) ** 2), *arrays)


def add_rows(rows: Array, slots: Array, sums: Array) -> None:
    sums += cupy.asarray((np.arange(len(sums))[:, None] == slots).astype(F32)) @ rows
