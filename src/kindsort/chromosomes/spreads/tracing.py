"""Follows the network's axis maps from tip to tip. Points are (y, x) in pixels of the maps.

A path has a heading as well as a place, and pays for turning, so it runs straight through a
crossing. Every pair of tips with a cheap path between them is a possible chromosome.
"""

import heapq
from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from kindsort.chromosomes.spreads.network import MAP_WIDTH, ORIENTATIONS, TIP_INSET_IN_WIDTHS, Maps
from kindsort.compiled import kernel

MOST_TIPS = 600
_FAINTEST_TIP = 0.06
_MOST_COST, _STEP_COST, _TURN_COST, _WRONG_WAY_COST = 32.0, 0.04, 0.25, 3.0
_QUARTER = np.array([(1, 0), (2, 1), (1, 1), (1, 2)])
_STEPS = np.vstack([_QUARTER @ np.linalg.matrix_power([[0, 1], [-1, 0]], k) for k in range(4)])
_LENGTHS = np.hypot(*_STEPS.T)
_HEADINGS = len(_STEPS)


@dataclass(frozen=True)
class Track:
    """A possible chromosome."""

    axis: np.ndarray
    """(points, 2), about a pixel apart."""
    features: np.ndarray
    """(features,) measured on the maps along the axis, for the `track` scorer."""


def trace(maps: Maps) -> list[Track]:
    """All possible chromosomes; none if the picture has more tips than any cell."""
    tips = _tips(maps)
    if not len(tips) or len(sure_tips(maps)) > MOST_TIPS / 2:
        return []
    tips = tips[:MOST_TIPS]
    tip_scores, outward = maps.tips[tuple(tips.T)], maps.outward[tuple(tips.T)]
    costs = _STEP_COST - np.log((maps.axes / 0.7).clip(0.004, 1))
    leaving = _WRONG_WAY_COST * (1 - outward @ (_STEPS.T / _LENGTHS)).clip(0)
    tracks = []
    for first, last, cost, states in _paths(costs, tips, leaving):
        path = np.divmod(np.array(states[::-1]) // _HEADINGS, costs.shape[1])
        axis = _smoothed(np.transpose(path))
        ends = [first, last]
        tracks.append(
            Track(axis, _track_features(maps, axis, cost, tip_scores[ends], outward[ends]))
        )
    return tracks


def fillers(maps: Maps, axes: list[np.ndarray]) -> list[Track]:
    """A straight track through each chromosome region that lies far from all these axes."""
    pixels = np.argwhere(maps.body > 0.25)
    far = KDTree(np.vstack(axes)).query(pixels)[0] > 0.7 * MAP_WIDTH
    left = np.zeros(maps.body.shape, bool)
    left[tuple(pixels[far].T)] = True
    parts, lines = ndimage.label(left)[0], []
    for where in ndimage.value_indices(parts, ignore_value=0).values():
        if len(where[0]) > 0.45 * MAP_WIDTH**2:
            middle = np.mean(where, axis=1)
            powers, ways = np.linalg.eigh(np.cov(where))
            half = max(1.0, np.sqrt(3 * powers[1]) - TIP_INSET_IN_WIDTHS * MAP_WIDTH) * ways[:, 1]
            lines.append(_smoothed(np.array([middle - half, middle + half])))
    blind = _MOST_COST, np.full(2, _FAINTEST_TIP), np.zeros((2, 2))
    return [Track(line, _track_features(maps, line, *blind)) for line in lines]


def sure_tips(maps: Maps) -> np.ndarray:
    """(tips, 2) the pixels where a chromosome more likely ends than not."""
    return np.argwhere((maps.tips == ndimage.maximum_filter(maps.tips, 3)) & (maps.tips > 0.5))


def headings(axis: np.ndarray) -> np.ndarray:
    """(points, 2) unit vectors along a line."""
    ends = np.concatenate([axis[:1], axis, axis[-1:]])
    steps = ends[2:] - ends[:-2]
    return steps / (np.hypot(*steps.T)[:, None] + 1e-9)


def _tips(maps: Maps) -> np.ndarray:
    """(tips, 2) whole pixels, the surest first."""
    smooth = ndimage.gaussian_filter(maps.tips, 0.5)
    tips = np.argwhere((smooth == ndimage.maximum_filter(smooth, 3)) & (maps.tips > _FAINTEST_TIP))
    # A stubby chromosome's two tips make one peak, which points neither way.
    at = tuple(tips.T)
    merged = tips[(maps.tips[at] > 0.35) & (np.hypot(*maps.outward[at].T) < 0.6)]
    angles = maps.axes[tuple(merged.T)].argmax(1) * np.pi / ORIENTATIONS
    apart = np.rint(2 * np.column_stack([np.cos(angles), np.sin(angles)])).astype(int)
    tips = np.vstack([tips, merged + apart, merged - apart])
    tips = np.unique(tips.clip(0, np.subtract(smooth.shape, 1)), axis=0)
    return tips[np.argsort(-maps.tips[tuple(tips.T)], kind="stable")]


@kernel()
def _paths(
    costs: np.ndarray, tips: np.ndarray, leaving: np.ndarray
) -> list[tuple[int, int, float, list[int]]]:
    """Dijkstra's search over place and heading, from each tip to the tips after it.

    Each path is its two tips, its cost, and its states (y, x and heading as one index) backwards.
    """
    height, width = costs.shape[:2]
    best = np.full(height * width * _HEADINGS, np.inf)
    before = np.empty(len(best), np.int64)
    found = []
    for first in range(len(tips)):
        queue, seen = [(0.0, 0, 0)][:0], [0][:0]
        for heading in range(_HEADINGS):
            state = (tips[first, 0] * width + tips[first, 1]) * _HEADINGS + heading
            heapq.heappush(
                queue, (leaving[first, (heading + _HEADINGS // 2) % _HEADINGS], state, -1)
            )
        while queue:
            cost, state, parent = heapq.heappop(queue)
            if cost > best[state]:
                continue
            best[state], before[state] = cost, parent
            seen.append(state)
            y, x = divmod(state // _HEADINGS, width)
            for turn in (-1, 0, 1):
                heading = (state + turn) % _HEADINGS
                row, column = y + _STEPS[heading, 0], x + _STEPS[heading, 1]
                if 0 <= row < height and 0 <= column < width:
                    step = (
                        costs[y, x, heading % ORIENTATIONS]
                        + costs[row, column, heading % ORIENTATIONS]
                    )
                    total = cost + step / 2 * _LENGTHS[heading] + _TURN_COST * abs(turn)
                    onward = (row * width + column) * _HEADINGS + heading
                    if total < min(best[onward], _MOST_COST):
                        best[onward] = total
                        heapq.heappush(queue, (total, onward, state))
        for last in range(first + 1, len(tips)):
            place = (tips[last, 0] * width + tips[last, 1]) * _HEADINGS
            total, end = _MOST_COST, -1
            for heading in range(_HEADINGS):
                if best[place + heading] + leaving[last, heading] < total:
                    total, end = best[place + heading] + leaving[last, heading], place + heading
            if end >= 0:
                states = [end]
                while before[states[-1]] >= 0:
                    states.append(before[states[-1]])
                found.append((first, last, total, states))
        for state in seen:
            best[state] = np.inf
    return found


def _smoothed(path: np.ndarray) -> np.ndarray:
    arc = np.zeros(len(path))
    arc[1:] = np.hypot(*(path[1:] - path[:-1]).T).cumsum()
    places = np.linspace(0, arc[-1], max(4, round(arc[-1]) + 1))
    line = np.column_stack([np.interp(places, arc, side) for side in path.T])
    for _ in range(8):
        line[1:-1] = (line[:-2] + line[1:-1] + line[2:]) / 3
    return line


def _track_features(
    maps: Maps, axis: np.ndarray, cost: float, tip_scores: np.ndarray, outward: np.ndarray
) -> np.ndarray:
    ways, count = headings(axis), len(axis)
    outwards = np.array([-ways[0], ways[-1]])
    beyond = axis[[0, -1]] + 0.6 * MAP_WIDTH * outwards
    at = tuple(
        np.vstack([axis, beyond]).round().clip(0, np.subtract(maps.tips.shape, 1)).astype(int).T
    )
    angles = np.arctan2(*np.concatenate([ways, outwards]).T[::-1])
    support = maps.axes[(*at, (angles / np.pi * ORIENTATIONS).round().astype(int) % ORIENTATIONS)]
    own, lack = support[:count], -np.log(support[:count].clip(0.01))
    facing = (outward * outwards).sum(1)
    # A tip that points along the track, well inside it, is where another chromosome starts.
    passed = (maps.tips[at][:count] * abs((maps.outward[at][:count] * ways).sum(1)))[3:-3]
    span = min(MAP_WIDTH, count - 1)
    turns = np.arccos((ways[span:] * ways[:-span]).sum(1).clip(-1, 1))
    return np.array(
        [
            np.log(count / MAP_WIDTH),
            cost / 10,
            cost / count,
            own.mean(),
            lack.max(),
            np.convolve(lack, np.ones(4) / 4, "valid").max(),
            *np.sort(np.log(tip_scores)),
            *np.sort(facing),
            *np.sort(support[count:]),
            passed.max(initial=0),
            passed.sum() / 3,
            turns.max(),
            turns.mean(),
            maps.crossing[at][:count].mean(),
            maps.body[at][:count].mean(),
        ]
    )
