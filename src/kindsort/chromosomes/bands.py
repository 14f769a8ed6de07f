"""Describes a straightened chromosome by the band patterns found along it.

A dictionary of short patterns is learned without labels, by k-means on whitened windows. Each
pattern's response is pooled over a few overlapping stretches, so a band may shift a little, as it
does when a chromosome condenses unevenly, without changing the description.
"""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

PLACES = 8
_WINDOW_ROWS = 9
_PATTERNS = 96
_BLOCK = 32


@dataclass(frozen=True)
class Patterns:
    """Linear filters over a window of rows."""

    filters: np.ndarray
    """(rows in a window * channels, patterns)"""
    biases: np.ndarray

    def describe(self, strips: np.ndarray) -> np.ndarray:
        """(chromosomes, PLACES * patterns) from strips (chromosomes, rows, channels)."""
        rows = strips.shape[1]
        middles = ((np.arange(rows) + 0.5) / rows * PLACES - 0.5).clip(0, PLACES - 1)
        pool = (1 - abs(middles - np.arange(PLACES)[:, None])).clip(0).astype(np.float32)
        pool /= 2 * pool.sum(1, keepdims=True)
        features = np.zeros((len(strips), PLACES, len(self.biases)), np.float32)
        for start in range(0, len(strips), _BLOCK):
            block = strips[start : start + _BLOCK]
            for side in (block, mirror(block)):  # a chromosome has no left and right
                responses = windows(side, _WINDOW_ROWS) @ self.filters
                responses += self.biases
                np.maximum(responses, 0, out=responses)
                features[start : start + _BLOCK] += pool @ responses.reshape(len(block), rows, -1)
        return np.sqrt(features, out=features).reshape(len(strips), -1)

    def describe_both_ways(self, strips: np.ndarray) -> np.ndarray:
        """(chromosomes, 2, features): as they lie, then end for end."""
        return np.stack([self.describe(strips), self.describe(strips[:, ::-1])], 1)


def learn_patterns(strips: np.ndarray, rng: np.random.Generator) -> Patterns:
    """The commonest local patterns of these strips."""
    from kindsort.learn.rbf_units import kmeans

    sample = windows(strips[rng.permutation(len(strips))[:1000]], _WINDOW_ROWS)
    sample = sample[rng.permutation(len(sample))[:15_000]]
    mean = sample.mean(0)
    powers, axes = np.linalg.eigh(np.cov(sample.T))
    whiten = axes / np.sqrt(powers + 0.1 * powers.mean() + 1e-9)
    white = ((sample - mean) @ whiten).astype(np.float32)
    centres = kmeans(white, _PATTERNS, rng)
    norms = np.linalg.norm(centres, axis=1) * np.sqrt(white.var(0).sum()) + 1e-9
    filters = (whiten @ centres.T / norms).astype(np.float32)
    return Patterns(filters, -mean @ filters)


def windows(strips: np.ndarray, height: int) -> np.ndarray:
    """(chromosomes * rows, height * channels): the rows around each row, zero past the tips."""
    count, rows, channels = strips.shape
    padded = np.zeros((count, rows + height - 1, channels), np.float32)
    padded[:, height // 2 : height // 2 + rows] = strips
    views = sliding_window_view(padded.reshape(count, -1), height * channels, axis=1)
    return views[:, ::channels].reshape(count * rows, -1)


def mirror(strips: np.ndarray) -> np.ndarray:
    """Left and right exchanged. The last channel is no lane and stays."""
    return np.concatenate([strips[..., -2::-1], strips[..., -1:]], axis=-1)
