"""Where a network's hidden units lie and how wide they are."""

import numpy as np
from scipy import linalg, optimize

from kindsort.learn.rbf_network import Units

_KMEANS_ROUNDS = 6
_BORROWED_ROWS = 3  # each unit's spread is pooled with this many rows' worth of the average


def kmeans(points: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """At most `count` centres, each the mean of two or more points if there are that many.

    A few rounds are enough for centres, and scikit-learn's set-up would cost more than they do.
    """
    centres = exemplars(points, count, rng)
    for _ in range(_KMEANS_ROUNDS):
        members = _nearest(points, centres) == np.arange(len(centres))[:, None]
        members = members[members.sum(1) > 1].astype(points.dtype)
        if not len(members):
            return points.mean(0, keepdims=True)
        centres = members @ points / members.sum(1, keepdims=True)
    return centres


def exemplars(points: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """At most `count` of the points."""
    return points[rng.permutation(len(points))[:count]]


def map_codes(points: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """The code vectors of a self-organizing map of `count` nodes."""
    from kindsort.learn import som_rules
    from kindsort.learn.som_grid import SomGrid

    grid, mean = SomGrid.holding(count), points.mean(0)
    radii = np.geomspace(max(grid.columns / 4, 0.4), 0.4, 10)
    start = som_rules.plane_codes(points - mean, grid, rng)
    return som_rules.train_batch(points - mean, start, grid, radii, rng) + mean


def size_units(
    groups: list[np.ndarray],
    centres: list[np.ndarray],
    shape: str,
    rule: str,
    factor: float,
    neighbours: int,
) -> Units:
    """Units at each group's centres. A centre's members are its group's points nearest to it.

    A unit's width is `factor` times its members' mean distance, or times the root mean square
    distance to its nearest other centres. The members' scatter then shapes it.
    """
    offsets = []
    for points, own in zip(groups, centres, strict=True):
        nearest = _nearest(points, own)
        offsets += [points[nearest == index] - centre for index, centre in enumerate(own)]
    places = np.concatenate(centres)
    if rule == "members" or len(places) == 1:
        lengths = [np.sqrt((rows * rows).sum(1)) for rows in offsets]
        widths = _pooled(np.array([rows.sum() for rows in lengths]), offsets, _BORROWED_ROWS)
    else:
        squares = np.sort(Units(places, np.ones(len(places))).squared_distances(places), axis=1)
        widths = np.sqrt(squares[:, 1 : neighbours + 1].clip(0).mean(1))
    # Repeated rows, or a centre on every row, must not leave a unit with no width.
    floor = 0.02 * np.sqrt(np.concatenate(groups).var(0).sum()) or 1.0
    precisions = (factor * np.maximum(widths, floor)) ** -2.0
    size = places.shape[1]
    if shape == "per-input":
        spreads = np.array([(rows * rows).sum(0) for rows in offsets])
        spreads = _pooled(spreads, offsets, _BORROWED_ROWS + size) + 1e-2 * floor**2
        precisions = precisions[:, None] * spreads.mean(1, keepdims=True) / spreads
    elif shape == "mahalanobis":
        scatter = np.array([rows.T @ rows for rows in offsets])
        scatter = _pooled(scatter, offsets, _BORROWED_ROWS + size) + 1e-2 * floor**2 * np.eye(size)
        scatter *= size / np.trace(scatter, axis1=1, axis2=2)[:, None, None]
        precisions = precisions[:, None, None] * np.linalg.inv(scatter)
    return Units(places, precisions.astype(places.dtype))


def tune_centres(units: Units, points: np.ndarray, targets: np.ndarray, ridge: float) -> Units:
    """Move the centres down the gradient of the output error, solving the weights at each step."""
    size = points.shape[1]
    points, targets = points.astype(float), targets - targets.mean(0)
    penalty = max(ridge, 1e-6) * len(points) * units.respond(points).var(0).mean() + 1e-12

    def error(flat: np.ndarray) -> tuple[float, np.ndarray]:
        centres = flat.reshape(-1, size)
        responses = Units(centres, units.precisions).respond(points)
        centred = responses - responses.mean(0)
        gram = centred.T @ centred + penalty * np.eye(len(centres))
        weights = linalg.cho_solve(linalg.cho_factor(gram), centred.T @ targets)
        errors = centred @ weights - targets
        deltas = errors @ weights.T * responses
        pull = deltas.T @ points - deltas.sum(0)[:, None] * centres
        loss = ((errors**2).sum() + penalty * (weights**2).sum()) / 2
        if units.precisions.ndim == 3:
            return loss, np.matvec(units.precisions, pull).ravel()
        return loss, (units.precisions.reshape(len(pull), -1) * pull).ravel()

    start = units.centres.ravel().astype(float)
    best = optimize.minimize(error, start, jac=True, method="L-BFGS-B", options={"maxiter": 20})
    return Units(best.x.reshape(-1, size).astype(units.centres.dtype), units.precisions)


def _nearest(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    return (points @ centres.T - 0.5 * (centres * centres).sum(1)).argmax(1)


def _pooled(sums: np.ndarray, members: list[np.ndarray], borrowed: int) -> np.ndarray:
    """Each unit's mean from its sum over members, drawn towards the mean of all."""
    counts = np.array([len(rows) for rows in members]).reshape(-1, *[1] * (sums.ndim - 1))
    return (sums + borrowed * sums.sum(0) / counts.sum()) / (counts + borrowed)
