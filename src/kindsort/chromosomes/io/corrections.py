"""Reads the corrections.csv that the report's review page saves."""

from contextlib import suppress

import numpy as np

from kindsort.chromosomes.cases.corrections import (
    DISCARDED,
    KEPT,
    STATES,
    CellCorrections,
    Correction,
)
from kindsort.chromosomes.classes import LABELS, class_index
from kindsort.chromosomes.classifying.cell import CHANGED
from kindsort.chromosomes.io.cells import MAX_OBJECTS
from kindsort.chromosomes.nomenclature import KINDS, MARKER
from kindsort.output import PathArg
from kindsort.tables import Table, read_table

REQUIRED = ("cell", "image", "x", "y", "p_x", "p_y", "label", "checked")
"""x, y is the middle of a chromosome's axis and p_x, p_y the tip of its p arm."""
COLUMNS = (*REQUIRED, "state", "change", "centromere_index", "axis", "karyotype", "fingerprint")
_YES, _NO = ("true", "yes", "1"), ("false", "no", "0", "")
_DISCARD = "discard"  # as a label, short for the state
_MOST_POINTS = 1000


def read_corrections(path: PathArg) -> list[CellCorrections]:
    """Each cell's corrections in a CSV file. Raises InputError for a row that makes no sense."""
    table = read_table(path, REQUIRED)
    for name in COLUMNS:
        table.columns.setdefault(name, [""] * len(table))
    places = np.column_stack([table.numbers(name) for name in ("x", "y", "p_x", "p_y")])
    members: dict[str, list[int]] = {}
    for row, name in enumerate(table.keys("cell")):
        members.setdefault(name, []).append(row)
        if table["checked"][row].casefold() not in _YES + _NO:
            raise table.error(row, f"checked is {table['checked'][row]!r}", "Use true or false")
    cells = []
    for rows in members.values():
        if len(rows) > 2 * MAX_OBJECTS:
            raise table.error(rows[0], f"its cell has {len(rows)} rows", "Give one a chromosome")
        if len(lines := {table["karyotype"][row] for row in rows} - {""}) > 1:
            raise table.error(rows[0], "its cell has two karyotypes", "Keep one")
        checked = all(table["checked"][row].casefold() in _YES for row in rows)
        own = [_correction(table, row, places[row]) for row in rows]
        cells.append(CellCorrections(table["cell"][rows[0]], own, checked, "".join(lines)))
    return cells


def _correction(table: Table, row: int, places: np.ndarray) -> Correction:
    text, state = table["label"][row], table["state"][row].casefold() or KEPT
    if state not in STATES:
        raise table.error(row, f"{state!r} is no state", f"Use {' or '.join(STATES)}")
    index, label = class_index(text), KINDS[MARKER].name
    changes = {""}
    if index is not None:
        label = LABELS[index]
        changes |= {CHANGED, *(k.name for k in KINDS if k.arm and k.classes[0] == index)}
    elif text.casefold() == _DISCARD:
        label, state = "", DISCARDED
    elif text.casefold() != label:
        raise table.error(row, f"{text!r} is no label", f"Use 1 to 22, X, Y, mar or {_DISCARD}")
    change = {name.casefold(): name for name in changes}.get(table["change"][row].casefold())
    if change is None and label:
        cause = f"{table['change'][row]!r} is no change of {label}"
        raise table.error(row, cause, f"Use {' or '.join(sorted(changes - {''})) or 'none'}")
    return Correction(
        source=table.place(row),
        image=table["image"][row],
        fingerprint=table["fingerprint"][row].casefold(),
        middle=places[:2],
        p_tip=places[2:],
        label=label,
        change=change or "",
        centromere_index=_share(table, row),
        state=state,
        drawn=_axis(table, row),
    )


def _share(table: Table, row: int) -> float | None:
    if not (text := table["centromere_index"][row]):
        return None
    with suppress(ValueError):
        if 0 <= (share := float(text.replace(",", "."))) <= 1:
            return share
    raise table.error(row, f"centromere_index is {text!r}", "Give a number from 0 to 1")


def _axis(table: Table, row: int) -> np.ndarray | None:
    if not (text := table["axis"][row]):
        return None
    with suppress(ValueError):
        points = np.asarray_chkfinite(text.split(), float).reshape(-1, 2)
        if len(points) <= _MOST_POINTS and np.ptp(points, axis=0).max() >= 1:
            return points
    raise table.error(row, "its axis is not a line", "Give x and y of two or more points, or none")
