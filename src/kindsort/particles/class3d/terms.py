"""The nuisance terms: what changes a particle's image, though not its structure.

A particle's nuisances are one column of numbers. Each term has its rows in it, and the coordinates
along any background volumes follow the last term's.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from kindsort.particles.fourier.derivatives import rotation_derivatives
from kindsort.particles.fourier.grid import Grid


class Term(NamedTuple):
    name: str
    size: int
    """Its rows, which share one prior variance."""
    derivatives: Callable[[Grid, np.ndarray], list[np.ndarray]] | None = None
    """From the mean volume to the spectrum of its derivative by each row. The kernels themselves
    derive the shift's and the contrast's from the mean's slice."""


TERMS = (
    Term("shift", 2),  # the error of the given origin, in radians per Fourier pixel
    Term("contrast", 1),  # relative to the mean, less one
    Term("rotation", 3, rotation_derivatives),  # the given angles' error: a vector in radians
)
TERM_OF_ROW = np.repeat(np.arange(len(TERMS)), [term.size for term in TERMS])
TERM_ROWS = len(TERM_OF_ROW)


def rows_of(name: str) -> slice:
    rows = np.flatnonzero([TERMS[term].name == name for term in TERM_OF_ROW])
    return slice(int(rows[0]), int(rows[-1]) + 1)


SHIFT, CONTRAST, ROTATION = rows_of("shift"), rows_of("contrast").start, rows_of("rotation")
BACKGROUND = slice(TERM_ROWS, None)
