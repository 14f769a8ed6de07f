"""Describes a straightened chromosome by the band patterns found along it.

A dictionary of short patterns is learned without labels, by k-means on whitened windows. Each
pattern's response is pooled over a few overlapping stretches, so a band may shift a little, as it
does when a chromosome condenses unevenly, without changing the description. A convolutional
encoder, trained with labels, adds features of its own.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from kindsort.learn.convnet import ConvNet

PLACES = 8
_PATTERNS = 96
_BLOCK = 32


@dataclass(frozen=True)
class Patterns:
    """Linear filters over a window of rows."""

    filters: np.ndarray
    """(rows in a window, channels, patterns)"""
    biases: np.ndarray

    def describe(self, sides: Sequence[np.ndarray]) -> np.ndarray:
        """(chromosomes, 2, PLACES * patterns): as they lie, then end for end.

        Responses are averaged over `sides`, each (chromosomes, rows, channels).
        """
        count, rows, _ = sides[0].shape
        middles = ((np.arange(rows) + 0.5) / rows * PLACES - 0.5).clip(0, PLACES - 1)
        pool = (1 - abs(middles - np.arange(PLACES)[:, None])).clip(0).astype(np.float32)
        pool /= len(sides) * pool.sum(1, keepdims=True)
        # Reversing the filters is cheaper than reversing each chromosome.
        filters = np.concatenate([self.filters, self.filters[::-1]], axis=2)
        filters, biases = filters.reshape(-1, filters.shape[2]), np.tile(self.biases, 2)
        pooled = np.zeros((count, PLACES, len(biases)), np.float32)
        for start in range(0, count, _BLOCK):
            for side in sides:
                responses = windows(side[start : start + _BLOCK], len(self.filters)) @ filters
                responses += biases
                np.maximum(responses, 0, out=responses)
                pooled[start : start + _BLOCK] += pool @ responses.reshape(-1, rows, len(biases))
        forth, back = np.split(np.sqrt(pooled, out=pooled), 2, axis=2)
        return np.stack([forth, back[:, ::-1]], 1).reshape(count, 2, -1)


def whole_strip(strips: np.ndarray) -> list[np.ndarray]:
    """The strips and their mirror images, since a chromosome has no left and right."""
    return [strips, mirror(strips)]


def profiles(strips: np.ndarray) -> list[np.ndarray]:
    """Four band profiles at a standard contrast (core, flanks, darkest, mean), and the width."""
    stain, middle = strips[..., :-1], strips.shape[2] // 2
    folded = (stain[..., middle:] + stain[..., middle - 1 :: -1]) / 2
    lines = [folded[..., :2].mean(2), folded[..., 2:4].mean(2), stain.max(2), stain.mean(2)]
    bands = np.stack(lines, axis=2)
    body = bands[:, 4:-4]
    bands = (bands - body.mean(1, keepdims=True)) / (5 * body[..., :1].std(1, keepdims=True) + 0.1)
    return [np.concatenate([bands, strips[..., -1:] - 1], axis=2)]


VIEWS = ((whole_strip, 9), (profiles, 15))
"""Two ways to look at a strip, which err on different chromosomes, and their windows' rows."""


def learn_patterns(side: np.ndarray, height: int, rng: np.random.Generator) -> Patterns:
    """The commonest patterns of this many rows in (chromosomes, rows, channels)."""
    from kindsort.learn.rbf_units import kmeans

    sample = windows(side[rng.permutation(len(side))[:1000]], height)
    sample = sample[rng.permutation(len(sample))[:15_000]]
    mean = sample.mean(0)
    powers, axes = np.linalg.eigh(np.cov(sample.T))
    whiten = axes / np.sqrt(powers + 0.1 * powers.mean() + 1e-9)
    white = ((sample - mean) @ whiten).astype(np.float32)
    centres = kmeans(white, _PATTERNS, rng)
    norms = np.linalg.norm(centres, axis=1) * np.sqrt(white.var(0).sum()) + 1e-9
    filters = (whiten @ centres.T / norms).astype(np.float32)
    return Patterns(filters.reshape(height, side.shape[2], -1), -mean @ filters)


def describe(
    patterns: Sequence[Patterns], strips: np.ndarray, each: Callable[..., Iterable] = map
) -> list[np.ndarray]:
    """The features of `each` of the `VIEWS`."""
    return list(each(lambda at: patterns[at].describe(VIEWS[at][0](strips)), range(len(VIEWS))))


def encode(
    encoder: ConvNet, strips: np.ndarray, slimness: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Features (chromosomes, 2, features) as `Patterns.describe` gives them, and log odds.

    Those are (chromosomes,), that each is one whole chromosome. `slimness` is the log ratio of
    length to width.
    """
    both = np.stack([strips, mirror(strips)[:, ::-1]], 1).reshape(-1, *strips.shape[1:])
    slimness, parts = np.repeat(slimness, 2), []
    for start in range(0, len(both), _BLOCK):
        block = np.s_[start : start + _BLOCK]
        parts.append(encoder(strips=both[block], slimness=slimness[block]))
    features, whole = map(np.concatenate, zip(*parts, strict=True))
    return features.reshape(len(strips), 2, -1), whole.reshape(-1, 2).mean(1)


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
