"""Reads the corrections.csv that the report's review view saves."""

import numpy as np

from kindsort.chromosomes.cases.corrections import DISCARD, Corrections
from kindsort.chromosomes.classes import LABELS, class_index
from kindsort.output import PathArg
from kindsort.tables import read_table

COLUMNS = ("cell", "image", "x", "y", "p_x", "p_y", "label", "checked")
"""x, y is the middle of a chromosome's axis and p_x, p_y the tip of its p arm, in its image."""
_YES, _NO = ("true", "yes", "1"), ("false", "no", "0", "")


def read_corrections(path: PathArg) -> Corrections:
    """The corrections in a CSV file. Raises InputError for a row that makes no sense."""
    table = read_table(path, COLUMNS)
    table.filled("cell")
    labels = []
    for row, text in enumerate(table.filled("label")):
        if (index := class_index(text)) is None and text.casefold() != DISCARD:
            raise table.error(row, f"{text!r} is no label", f"Use 1 to 22, X, Y or {DISCARD}")
        labels.append(DISCARD if index is None else LABELS[index])
        if table["checked"][row].casefold() not in _YES + _NO:
            raise table.error(row, f"checked is {table['checked'][row]!r}", "Use true or false")
    checked = np.array([text.casefold() in _YES for text in table["checked"]])
    places = np.column_stack([table.numbers(name) for name in ("x", "y", "p_x", "p_y")])
    return Corrections(table, labels, checked, places[:, :2], places[:, 2:])
