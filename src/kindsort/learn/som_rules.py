"""Kohonen's training rules, on tables whose columns have a mean near zero."""

from collections.abc import Iterator, Sequence

import numpy as np

from kindsort.compiled import kernel
from kindsort.learn.som_grid import SomGrid

Round = tuple[int, float, float]
"""Steps, first learning rate, and first radius as a share of the map's longer side."""

PAPER_ROUNDS: tuple[Round, ...] = ((1_000, 0.05, 1.0), (10_000, 0.01, 0.5))
_BLOCK_STEPS = 32
_BLOCK_ROWS = 1024
_ROWS_PER_NODE = 20


def random_codes(table: np.ndarray, nodes: int, rng: np.random.Generator) -> np.ndarray:
    """(nodes, features) each uniform between the extremes of one random row, as published."""
    rows = table[rng.integers(len(table), size=nodes)]
    low, high = rows.min(1, keepdims=True), rows.max(1, keepdims=True)
    return rng.uniform(low, high, rows.shape).astype(table.dtype)


def plane_codes(table: np.ndarray, grid: SomGrid, rng: np.random.Generator) -> np.ndarray:
    """(nodes, features) the grid laid on the table's first two principal components."""
    sample = table[rng.permutation(len(table))[:_BLOCK_ROWS]]
    axes = rng.standard_normal((table.shape[1], 4)).astype(table.dtype)
    for _ in range(3):
        axes = np.linalg.qr(sample.T @ (sample @ axes)).Q
    _, spread, turn = np.linalg.svd(sample @ axes, full_matrices=False)
    axes = (spread[:, None] * turn @ axes.T)[:2] / np.sqrt(len(sample))
    places = grid.places - grid.places.mean(0)
    places = places[:, np.argsort(-places.std(0))] / (places.std(0).max() or 1)
    return (places[:, : len(axes)] @ axes).astype(table.dtype)


def online_schedule(
    rounds: Sequence[Round], grid: SomGrid, final_radius: float
) -> tuple[np.ndarray, np.ndarray]:
    """Each step's learning rate and radius."""
    rates, radii = [], []
    for steps, rate, share in rounds:
        left = 1 - np.arange(steps) / steps
        radius = max(share * max(grid.rows, grid.columns), final_radius)
        rates.append(rate * left)
        radii.append(final_radius + (radius - final_radius) * left)
    return np.concatenate(rates), np.concatenate(radii)


def train_online(
    table: np.ndarray,
    codes: np.ndarray,
    grid: SomGrid,
    order: np.ndarray,
    rates: np.ndarray,
    radii: np.ndarray,
) -> np.ndarray:
    """The codes after the rows in `order` have been shown one at a time.

    After a few steps each code is a mixture of its old self and the rows shown. The mixtures follow
    from inner products alone, so matrix products do the long work and the result is the same.
    """
    codes = codes.copy()
    levels, level = np.unique(grid.squared_distances.round(9), return_inverse=True)
    for start in range(0, len(order), _BLOCK_STEPS):
        block = slice(start, start + _BLOCK_STEPS)
        rows = table[order[block]]
        pulls = rates[block, None] * np.exp(-levels / (2 * radii[block, None] ** 2))
        norms = np.vecdot(codes, codes)
        kept, taken = _mixtures(rows @ codes.T, rows @ rows.T, norms, pulls, level)
        codes *= kept[:, None]
        codes += taken.T @ rows
    return codes


@kernel()
def _mixtures(
    dots: np.ndarray, gram: np.ndarray, norms: np.ndarray, pulls: np.ndarray, level: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Weights (nodes,) of the old codes and (steps, nodes) of the rows. Overwrites its input."""
    steps, nodes = dots.shape
    taken = np.empty_like(dots)
    for step in range(steps):
        winner = np.argmin(norms - 2 * dots[step])
        for node in range(nodes):
            pull = taken[step, node] = pulls[step, level[winner, node]]
            norms[node] *= (1 - pull) ** 2
            norms[node] += 2 * pull * (1 - pull) * dots[step, node] + pull**2 * gram[step, step]
        for later in range(step + 1, steps):
            for node in range(nodes):
                dots[later, node] += taken[step, node] * (gram[step, later] - dots[later, node])
    kept = np.ones_like(norms)
    for step in range(steps - 1, -1, -1):
        for node in range(nodes):
            pull = taken[step, node]
            taken[step, node] *= kept[node]
            kept[node] *= 1 - pull
    return kept, taken


def train_batch(
    table: np.ndarray,
    codes: np.ndarray,
    grid: SomGrid,
    radii: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """The codes after each has become, once per radius, the mean of its neighbourhood's rows."""
    for epoch, radius in enumerate(radii):
        # A wide neighbourhood pools many nodes, so early epochs need only a sample.
        wanted = max(_ROWS_PER_NODE * grid.nodes, len(table) >> (len(radii) - 1 - epoch))
        sample = table
        if wanted < len(table):
            sample = table[np.sort(rng.choice(len(table), wanted, replace=False))]
        sums, counts = np.zeros(codes.shape), np.zeros(len(codes))
        for rows, excess in excess_distances(sample, codes):
            _add_to_winners(rows, excess.argmin(1), sums, counts)
        influence = grid.influence(radius)
        weights = (influence @ counts)[:, None]
        means = influence @ sums / np.maximum(weights, 1e-300)
        codes = np.where(weights > 1e-300, means, codes).astype(table.dtype)
    return codes


def excess_distances(
    table: np.ndarray, codes: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Blocks of rows, each with its (rows, nodes) squared distances less the rows' own norms."""
    norms, doubled = np.vecdot(codes, codes), -2 * codes.T
    for start in range(0, len(table), _BLOCK_ROWS):
        rows = table[start : start + _BLOCK_ROWS]
        excess = rows @ doubled
        excess += norms
        yield rows, excess


@kernel()
def _add_to_winners(
    rows: np.ndarray, winners: np.ndarray, sums: np.ndarray, counts: np.ndarray
) -> None:
    for row, winner in enumerate(winners):
        counts[winner] += 1
        for column in range(rows.shape[1]):
            sums[winner, column] += rows[row, column]


def paper_map(
    table: np.ndarray,
    grid: SomGrid,
    rng: np.random.Generator,
    rounds: Sequence[Round] = PAPER_ROUNDS,
    final_radius: float = 1.0,
) -> np.ndarray:
    """(nodes, features) codes by the published start and online rule, for any table."""
    mean = table.mean(0)
    codes = random_codes(table, grid.nodes, rng) - mean
    rates, radii = online_schedule(rounds, grid, final_radius)
    order = np.resize(rng.permutation(len(table)), len(rates))
    shown, order = np.unique(order, return_inverse=True)
    return train_online(table[shown] - mean, codes, grid, order, rates, radii) + mean
