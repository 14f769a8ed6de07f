"""Makes rearranged chromosomes by splicing the straightened strips of one cell's normal ones."""

from dataclasses import dataclass

import numpy as np

from kindsort.chromosomes.classes import CENTROMERE_INDEX, CLASSES
from kindsort.chromosomes.classifying.classifier import AREA, DENSITY, LENGTH, WIDTH
from kindsort.chromosomes.measuring.measure import LANES, ROWS
from kindsort.chromosomes.nomenclature import ACROCENTRICS, KINDS, MARKER

CHANGED = len(KINDS)
"""The first column of the changed classes, in the scorers' outputs."""
_SHORTEST, _LONGEST = 0.17, 0.5  # of an average chromosome: about 20 to 60 megabases
_TIP = 0.06  # a broken end rounds off as a tip does, so it is given one
_RECIPROCAL = 0.75
_WAYS = {
    "seam": 0.22,
    "deletion": 0.15,
    "terminal": 0.08,
    "duplication": 0.1,
    "translocation": 0.18,
    "inversion": 0.03,
    "fusion": 0.07,
    "isochromosome": 0.08,
    "marker": 0.09,
}
Stretch = tuple[int, float, float]
"""A chromosome's index in its cell, and from where to where, as shares of its length."""
Plan = tuple[list[Stretch], int]
"""The stretches to join, and the result's column in the scorers' outputs."""


@dataclass(frozen=True)
class NormalCell:
    """Strips that lie p arm first. A class of -1 marks an object that is no known chromosome."""

    strips: np.ndarray
    sizes: np.ndarray
    scale: np.ndarray
    classes: np.ndarray
    contacts: np.ndarray
    whole: np.ndarray
    """Whether each was cut out well enough to be spliced."""


def sources_of(cell: NormalCell, stretches: list[Stretch], count: int) -> tuple[np.ndarray, ...]:
    """For evenly spaced places along a splice: the chromosome, its share, and if it runs to q."""
    owners, starts, stops = map(np.array, zip(*stretches, strict=True))
    ends = np.r_[0, _lengths(cell, stretches).cumsum()]
    along = (np.arange(count) + 0.5) / count * ends[-1]
    part = np.searchsorted(ends, along) - 1
    shares = starts[part] + (stops - starts)[part] * (along - ends[part]) / np.diff(ends)[part]
    return owners[part], shares.clip(0, 1), (stops > starts)[part]


def joined(
    cell: NormalCell, stretches: list[Stretch], rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The strip and the log sizes of a splice. Its parts differ in stain and width, or do not."""
    owners, shares, _ = sources_of(cell, stretches, ROWS)
    rows = (shares * ROWS - 0.5).clip(0, ROWS - 1.001)
    above, rest, sizes = rows.astype(int), rows[:, None] % 1, cell.sizes[owners].mean(0)
    strip = cell.strips[owners, above] * (1 - rest) + cell.strips[owners, above + 1] * rest
    strip *= np.exp((cell.sizes[owners] - sizes)[:, [DENSITY] * LANES + [WIDTH]] * rng.random())
    strip[:, :LANES] /= strip[:, LANES // 4 : LANES - LANES // 4].mean()
    widths = strip[:, -1]  # `measure` takes the width as their mean, weighted by themselves
    widths *= np.mean([(own @ own) / own.sum() for own in cell.strips[owners[::8], :, -1]]) / (
        (widths @ widths) / widths.sum()
    )
    sizes[[LENGTH, AREA]] += np.log(_lengths(cell, stretches).sum()) - sizes[LENGTH]
    return strip.astype(np.float32), sizes


def random_plan(cell: NormalCell, rng: np.random.Generator) -> list[Plan]:
    """One rearranged chromosome, or the two of a reciprocal translocation."""
    way = rng.choice(list(_WAYS), p=list(_WAYS.values()))
    make = {"fusion": _whole_arms, "isochromosome": _whole_arms, "marker": _marker}
    for _ in range(20):
        if plans := make.get(way, _changed)(way, cell, rng):
            return plans
    return random_plan(cell, rng)


def _lengths(cell: NormalCell, stretches: list[Stretch]) -> np.ndarray:
    return np.array([abs(to - at) * np.exp(cell.sizes[own, LENGTH]) for own, at, to in stretches])


def _pick(cell: NormalCell, classes, rng: np.random.Generator) -> int | None:
    fitting = np.flatnonzero(cell.whole & np.isin(cell.classes, classes))
    return rng.choice(fitting) if len(fitting) else None


def _share(cell: NormalCell, index: int, rng: np.random.Generator) -> float:
    return rng.uniform(_SHORTEST, _LONGEST) / np.exp(cell.sizes[index] - cell.scale)[LENGTH]


def _whole_arms(way: str, cell: NormalCell, rng: np.random.Generator) -> list[Plan]:
    parts = 2 if way == "fusion" else 1
    column = rng.choice([k for k in range(CLASSES, MARKER) if len(KINDS[k].classes) == parts])
    kind = KINDS[column]
    a, b = _pick(cell, kind.classes[0], rng), _pick(cell, kind.classes[-1], rng)
    if a is None or b is None:
        return []
    tip = float(kind.arm == "q")
    middles = CENTROMERE_INDEX[cell.classes[[a, b]]] + rng.normal(0, 0.025, 2)
    return [([(a, tip, middles[0]), (b, middles[1], tip)], column)]


def _marker(_: str, cell: NormalCell, rng: np.random.Generator) -> list[Plan]:
    if (a := _pick(cell, ACROCENTRICS if rng.random() < 0.6 else range(CLASSES), rng)) is None:
        return []
    middle = CENTROMERE_INDEX[cell.classes[a]]
    if cell.classes[a] in ACROCENTRICS:  # the commonest markers are their inverted duplications
        reach = middle + rng.uniform(0, 0.25)
        return [([(a, 0, reach), (_pick(cell, cell.classes[a], rng), reach, 0)], MARKER)]
    low, high = np.clip(middle + np.array([-0.5, 0.5]) * _share(cell, a, rng), 0.1, 0.9)
    return [([(a, 0, _TIP), (a, low, high), (a, 1 - _TIP, 1)], MARKER)]


def _changed(way: str, cell: NormalCell, rng: np.random.Generator) -> list[Plan]:
    a, b = rng.choice(np.flatnonzero(cell.whole), 2, replace=False)
    own, other = cell.classes[[a, b]]
    if way == "seam":  # a normal chromosome with a seam, so that seams are not what is learned
        at = rng.uniform(0.15, 0.85)
        return [([(a, 0, at), (_pick(cell, own, rng), at, 1)], own)]
    if way == "inversion":
        start, stop = rng.uniform(0.1, CENTROMERE_INDEX[own]), rng.uniform(0.6, 0.9)
        return [([(a, 0, start), (a, stop, start), (a, stop, 1)], CHANGED + own)]
    if not (broken := _broken(cell, a, rng)):
        return []
    kept, (_, cut, tip) = broken
    if way == "terminal":
        return [([kept, (a, tip + (cut - tip) * _TIP / 0.3, tip)], CHANGED + own)]
    if way == "translocation":
        if own == other or not (theirs := _broken(cell, b, rng)):
            return []
        plans = [([kept, theirs[1]], CHANGED + own), ([theirs[0], broken[1]], CHANGED + other)]
        return plans if rng.random() < _RECIPROCAL else plans[:1]
    size, middle = abs(tip - cut), CENTROMERE_INDEX[own]
    start = rng.uniform(*((middle, 1 - _TIP - size) if tip else (_TIP, middle - size)))
    first, second = (start, start + size)[:: 1 if way == "deletion" else -1]
    return [([(a, 0, first), (a, second, 1)], CHANGED + own)]


def _broken(cell: NormalCell, index: int, rng: np.random.Generator) -> list[Stretch]:
    """The part with the centromere up to a break, and the rest from there; none if it cannot be."""
    middle, size = CENTROMERE_INDEX[cell.classes[index]], _share(cell, index, rng)
    tip = float(cell.classes[index] in ACROCENTRICS or rng.random() > middle)
    cut = abs(tip - size)
    return [(index, 1 - tip, cut), (index, cut, tip)] if size < abs(tip - middle) - _TIP else []
