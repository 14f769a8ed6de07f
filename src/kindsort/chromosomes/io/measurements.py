"""Reads a table of measured chromosomes."""

from dataclasses import dataclass

import numpy as np

from kindsort.chromosomes.classes import GROUP_OF, GROUPS
from kindsort.chromosomes.io.labelled import read_classes
from kindsort.errors import InputError
from kindsort.output import PathArg
from kindsort.tables import Table, read_table

COLUMNS = ("length", "centromere_index", "density")
_FEWEST_ROWS = 5


@dataclass(frozen=True)
class Measurements:
    """One row a chromosome."""

    source: Table
    values: np.ndarray
    """(chromosomes, 3) log length, the short arm's share of it, and log density."""
    cells: np.ndarray
    cases: np.ndarray
    """Rows that must stay on one side of a split: a case, else a cell, else each row alone."""

    def groups(self) -> np.ndarray:
        """(chromosomes,) Denver group indices, from a `group` or a `label` column."""
        table = self.source
        if "group" not in table:
            if "label" not in table:
                raise InputError(table.path, "it has no group or label column", "Add one")
            return GROUP_OF[read_classes(table)]
        names = [name.upper() for name in table.filled("group")]
        for row, name in enumerate(names):
            if name not in GROUPS:
                raise table.error(row, f"{name!r} is no Denver group", "Use A to G")
        return np.searchsorted(GROUPS, names)


def read_measurements(path: PathArg) -> Measurements:
    """Length and density may be in any units, and the index a share or a percentage of either arm.

    Without a `cell` column all rows are one cell.
    """
    table = read_table(path, COLUMNS)
    if len(table) < _FEWEST_ROWS:
        cause = f"sizes cannot be compared among only {len(table)} chromosomes"
        raise InputError(path, cause, f"Give at least {_FEWEST_ROWS}")
    length, index, density = (np.array(table.numbers(name)) for name in COLUMNS)
    index /= 100 if np.median(index) > 1 else 1
    for name, wrong, remedy in (
        ("length", length <= 0, "Give a positive length"),
        ("density", density <= 0, "Give a positive density, not one less its mean"),
        ("centromere_index", (index < 0) | (index > 1), "Use 0 to 1, or percent, in every row"),
    ):
        if wrong.any():
            row = int(wrong.argmax())
            raise table.error(row, f"{name} is {table[name][row]}", remedy)
    values = np.column_stack([np.log(length), np.minimum(index, 1 - index), np.log(density)])
    keys = [table.keys(name) for name in ("case", "cell") if name in table]
    cells = np.zeros(len(table), int)
    if "cell" in table:
        cells = np.unique(np.transpose(keys), axis=0, return_inverse=True)[1]
    return Measurements(table, values, cells, np.array(keys[0]) if keys else np.arange(len(table)))
