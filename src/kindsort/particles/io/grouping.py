"""Which particles belong together: optics groups, micrographs, filaments and half sets."""

import numpy as np

from kindsort.particles.data.star import unquoted
from kindsort.particles.io.values import Values


def by_first_use(*columns: np.ndarray) -> np.ndarray:
    """(n,) a number from 0 for each distinct row of the (n,) columns, in order of first use."""
    if len(columns) > 1:
        *others, last = columns
        return by_first_use(by_first_use(*others) * len(last) + by_first_use(last))
    keys = columns[0]
    runs = np.flatnonzero(np.r_[True, keys[1:] != keys[:-1]])  # far fewer to sort, as a rule
    _, first, inverse = np.unique(keys[runs], return_index=True, return_inverse=True)
    return np.repeat(first.argsort().argsort()[inverse], np.diff(runs, append=len(keys)))


def optics_groups(
    values: Values, boxes: np.ndarray, pixel_sizes_angstrom: np.ndarray | None
) -> tuple[np.ndarray, tuple[str, ...]]:
    """(n,) each particle's optics group from 0, and the groups' names."""
    if values.optics:
        used, groups = np.unique(values.groups, return_inverse=True)
        if "rlnOpticsGroupName" in values.optics:
            names = _texts(values.optics["rlnOpticsGroupName"][used])
            if len(set(names)) == len(names):
                return groups, names
        numbers = values.optics.get("rlnOpticsGroup", np.array([b"1"]))[used]
        return groups, tuple(f"optics group {number}" for number in _texts(numbers))
    columns = {"box {:g}": boxes}
    if values.has("rlnOpticsGroup"):
        columns = {"optics group {:g}": values.get("rlnOpticsGroup")} | columns
    if pixel_sizes_angstrom is not None:
        # Old tables may refine the magnification of each micrograph.
        columns["{:g} A a pixel"] = pixel_sizes_angstrom.round(2)
    if values.has("rlnVoltage"):
        columns["{:g} kV"] = values.get("rlnVoltage")
    groups = by_first_use(*columns.values())
    return groups, tuple(
        ", ".join(form.format(column[row]) for form, column in columns.items())
        for row in np.unique(groups, return_index=True)[1]
    )


def micrographs(values: Values) -> np.ndarray | None:
    for label in ("rlnMicrographName", "rlnMicrographId"):
        if label in values.rows:
            return by_first_use(unquoted(values.rows[label]))
    return None


def filaments(values: Values, micrographs: np.ndarray) -> np.ndarray | None:
    """RELION numbers the tubes of each micrograph from 1."""
    if "rlnHelicalTubeID" not in values.rows:
        return None
    return by_first_use(micrographs, unquoted(values.rows["rlnHelicalTubeID"]))


def half_sets(values: Values, image_ids: np.ndarray, filaments: np.ndarray | None) -> np.ndarray:
    """(n,) 0 or 1: the table's half sets, unless they part particles that share pixels."""
    # A lone filament has to be parted, and is cut once, since its segments overlap.
    lone = filaments is not None and not filaments.any()
    units = image_ids if filaments is None or lone else filaments
    given = values.get("rlnRandomSubset", 0) - 1
    of_unit = np.empty(units.max() + 1)
    of_unit[units] = given
    if np.array_equal(np.unique(given), (0, 1)) and (of_unit[units] == given).all():
        return given.astype(np.int8)
    if filaments is None or lone:
        return (2 * units > units.max() if lone else units % 2).astype(np.int8)
    sizes, totals = np.bincount(filaments), [0, 0]
    for filament in np.argsort(-sizes, kind="stable").tolist():  # the longest to the smaller half
        of_unit[filament] = half = int(totals[1] < totals[0])
        totals[half] += sizes[filament]
    return of_unit[filaments].astype(np.int8)


def _texts(column: np.ndarray) -> tuple[str, ...]:
    return tuple(text.decode(errors="replace") for text in unquoted(column).tolist())
