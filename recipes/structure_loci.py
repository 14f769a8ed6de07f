"""Trains the locus finder.

A place's locus is its share of the way along its class, so no one need mark a band. Spliced
chromosomes are among the examples, so that bands are read for themselves, and not guessed from the
length or from what lies beyond them.
"""

import numpy as np

from kindsort.chromosomes.classifying.classifier import LENGTH
from kindsort.chromosomes.classifying.distort import distort
from kindsort.chromosomes.structure.loci import LocusFinder, both_ways, loci_in, locus_windows
from kindsort.learn.adam import Adam
from kindsort.learn.perceptron import Perceptron
from recipes.structure_splices import NormalCell, joined, random_plan, sources_of

_HIDDEN = (320, 160)
_ROUNDS, _BATCH, _CELLS_AT_ONCE, _SPLICES_PER_CELL = 9, 256, 20, 20
_LABEL_SIGMA_IN_LOCI = 0.8
_RATE = 0.004


def learn_loci(
    cells: list[NormalCell], usual_lengths: np.ndarray, rng: np.random.Generator
) -> LocusFinder:
    """`usual_lengths` (24,) are the classes' log lengths within a cell."""
    sizes = (locus_windows(cells[0].strips[0], 0)[0].size, *_HIDDEN, loci_in(usual_lengths).sum())
    finder = LocusFinder(usual_lengths, Perceptron.random(sizes, rng))
    adam = Adam(finder.network.weights)
    order = np.concatenate([rng.permutation(len(cells)) for _ in range(_ROUNDS)])
    groups = np.array_split(order, len(order) // _CELLS_AT_ONCE)
    for done, group in enumerate(groups):
        made = [each for index in group for each in _examples(cells[index], rng)]
        windows, classes, shares = map(np.concatenate, zip(*made, strict=True))
        for batch in np.array_split(rng.permutation(len(shares)), len(shares) // _BATCH):
            rate = _RATE * min((adam.steps + 1) / 50, 1 - done / len(groups))
            adam.step(_gradients(finder, windows[batch], classes[batch], shares[batch]), rate)
    return finder


def _examples(cell: NormalCell, rng: np.random.Generator) -> list[tuple[np.ndarray, ...]]:
    """For each chromosome and splice, half of them distorted: windows from p to q, and places."""
    plans = [[(index, 0, 1)] for index in np.flatnonzero(cell.whole)]
    plans += [random_plan(cell, rng)[0][0] for _ in range(_SPLICES_PER_CELL)]
    strips, sizes = map(np.array, zip(*(joined(cell, plan, rng) for plan in plans), strict=True))
    changed, lengths = distort(strips, (sizes - cell.scale)[:, LENGTH], rng)
    strips, made = np.where(rng.random((len(strips), 1, 1)) < 0.5, changed, strips), []
    for plan, strip, length in zip(plans, strips, lengths, strict=True):
        windows = locus_windows(strip, length)
        owners, shares, forwards = sources_of(cell, plan, len(windows))
        windows = np.where(forwards[:, None, None], windows, windows[:, ::-1])
        made.append((windows, cell.classes[owners], shares))
    return made


def _gradients(
    finder: LocusFinder, windows: np.ndarray, classes: np.ndarray, shares: np.ndarray
) -> list[np.ndarray]:
    """Of the cross-entropy with a narrow Gaussian around each true locus."""
    activations, starts = finder.network.activations(both_ways(windows)), finder.starts
    errors = activations[-1].reshape(len(shares), -1)
    errors -= errors.max(1, keepdims=True)
    np.exp(errors.clip(-40, out=errors), out=errors)
    errors /= errors.sum(1, keepdims=True)
    loci = (starts[classes] + shares * np.diff(starts)[classes] - 0.5)[:, None]
    near = loci.round().astype(int) + np.arange(-2, 3)
    inside = (near >= starts[classes, None]) & (near < starts[classes + 1, None])
    targets = inside * np.exp(-0.5 * ((near - loci) / _LABEL_SIGMA_IN_LOCI) ** 2)
    errors[np.arange(len(near))[:, None], near] -= targets / targets.sum(1, keepdims=True)
    return finder.network.gradients(activations, errors.reshape(2 * len(near), -1))
