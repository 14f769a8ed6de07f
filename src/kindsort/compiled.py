"""The one way in which the package's loops are compiled."""

from collections.abc import Callable
from typing import Any

from numba import njit


def kernel(**options: Any) -> Callable[[Callable], Any]:
    """`numba.njit` without the GIL, and with the machine code kept for later runs if it can be."""

    def compiled(function: Callable) -> Any:
        try:
            return njit(nogil=True, cache=True, **options)(function)
        except RuntimeError:  # no folder is writable, as in a container: compile in each run
            return njit(nogil=True, **options)(function)

    return compiled
