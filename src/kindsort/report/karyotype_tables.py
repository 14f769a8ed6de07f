"""The columns of cases.csv, cells.csv and chromosomes.csv."""

from collections.abc import Sequence
from math import isnan
from typing import Any

import numpy as np

from kindsort.chromosomes.cases.clones import Case
from kindsort.chromosomes.classifying.cell import Call, Cell


def case_table(cases: Sequence[Case]) -> dict[str, list]:
    """One row a case."""
    limits = [case.mosaicism_ruled_out for case in cases]
    return {
        "case": [case.name for case in cases],
        "cells": [len(case.cells) for case in cases],
        **_verdicts(cases),
        "mosaicism_ruled_out": ["" if limit is None else round(limit, 3) for limit in limits],
    }


def cell_table(cells: Sequence[Cell], cases: Sequence[Case]) -> dict[str, list]:
    """One row a cell."""
    clones = clones_by_cell(cases)
    return {
        "cell": [cell.name for cell in cells],
        "case": [cell.case for cell in cells],
        "count": [len(cell.calls) for cell in cells],
        **_verdicts(cells),
        "reason": [cell.reasons[0] if cell.doubts else "" for cell in cells],
        "clone": [clones.get(cell.name, "") for cell in cells],
        "confidence": ["" if c.confidence is None else round(c.confidence, 4) for c in cells],
        "rank": (np.argsort(review_order(cells)) + 1).tolist(),
    }


def chromosome_table(cells: Sequence[Cell]) -> dict[str, list]:
    """One row a chromosome."""
    rows = [_row(cell, call) for cell in cells for call in cell.calls]
    return {name: [row[name] for row in rows] for name in rows[0]} if rows else {"cell": []}


def review_order(cells: Sequence[Cell]) -> list[int]:
    """The cells' indices, from the least confident up."""
    return sorted(range(len(cells)), key=lambda index: cells[index].confidence or 0)


def clones_by_cell(cases: Sequence[Case]) -> dict[str, str]:
    """The karyotype that each cell is counted as in its case's line."""
    pairs = (pair for case in cases for pair in zip(case.cells, case.clones, strict=True))
    return {cell.name: clone for cell, clone in pairs}


def _verdicts(results: Sequence[Cell] | Sequence[Case]) -> dict[str, list]:
    return {
        "karyotype": [each.karyotype for each in results],
        "structure": [";".join(each.structure) for each in results],
        "needs_review": [str(each.needs_review).lower() for each in results],
        "reason": ["; ".join(each.reasons) for each in results],
    }


def _row(cell: Cell, call: Call) -> dict[str, Any]:
    chromosome = call.piece.chromosome
    row = {
        "cell": cell.name,
        "image": call.piece.image,
        "label": call.label,
        "group": call.group,
        "probability": call.probability,
        "second_label": call.second_label,
        "second_probability": call.second_probability,
        "measured_group": call.measured_group,
        "length": chromosome.length,
        "width": chromosome.width,
        "area": chromosome.area,
        "density": chromosome.density,
        "centromere_index": call.centromere_index,
        "relative_length": call.relative_length,
        "relative_density": call.relative_density,
        "unlikeness": call.unlikeness,
        **dict(zip(("xmin", "ymin", "xmax", "ymax"), call.piece.box or [""] * 4, strict=True)),
        "change": call.change,
        **dict(zip(("changed_from", "changed_to"), call.changed_span or [""] * 2, strict=True)),
    }
    return {name: _rounded(value) for name, value in row.items()}


def _rounded(value: Any) -> Any:
    if isinstance(value, float):
        return "" if isnan(value) else float(f"{value:.5g}")
    return value
