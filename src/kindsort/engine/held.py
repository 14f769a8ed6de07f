"""Chunks that were made once and are kept for many passes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, TypeVar

import numpy as np

from kindsort.engine.engine import Engine

T = TypeVar("T")


@dataclass(frozen=True)
class HeldChunks:
    """The chunks of n rows, wherever the engine keeps them.

    Its methods run a pass on each chunk and that chunk's columns of any (..., n) arrays.
    """

    engine: Engine
    chunks: Sequence
    rows: list[slice]

    def __len__(self) -> int:
        return sum(rows.stop - rows.start for rows in self.rows)

    def sample(self, count: int) -> Self:
        """Evenly spaced chunks with about this many rows."""
        step = max(len(self) // count, 1)
        return replace(self, chunks=self.chunks[::step], rows=self.rows[::step])

    def map(self, function: Callable[..., T], *arrays: np.ndarray, **shared: Any) -> list[T]:
        return self.engine.map(function, self.chunks, *map(self._cut, arrays), **shared)

    def sum(self, function: Callable[..., T], *arrays: np.ndarray, **shared: Any) -> T:
        return self.engine.sum(function, self.chunks, *map(self._cut, arrays), **shared)

    def join(self, function: Callable[..., Any], *arrays: np.ndarray, **shared: Any) -> np.ndarray:
        """The chunks' (..., n) results as one array."""
        return np.concatenate(self.map(function, *arrays, **shared), axis=-1)

    def derive(self, function: Callable[..., Any], *arrays: np.ndarray, **shared: Any) -> Self:
        """New chunks made from these."""
        chunks = self.engine.hold(function, self.chunks, *map(self._cut, arrays), **shared)
        return replace(self, chunks=chunks)

    def _cut(self, array: np.ndarray) -> list[np.ndarray]:
        return [array[..., rows] for rows in self.rows]
