"""Cells in; classes, karyotypes and karyograms out."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import isnan
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from kindsort.chromosomes.cases.corrections import CorrectedCell, Corrections
from kindsort.chromosomes.classifying.cell import Call, Cell
from kindsort.chromosomes.classifying.classifier import ChromosomeModel
from kindsort.chromosomes.io.cells import Source, read_cell
from kindsort.chromosomes.io.corrections import read_corrections
from kindsort.chromosomes.io.model_file import load_model
from kindsort.chromosomes.sharing import over_cells
from kindsort.engine import Engine, Progress, no_progress
from kindsort.errors import InputError
from kindsort.output import PathArg, check_folder, new_folder, write_csv
from kindsort.report.karyogram import uprights
from kindsort.report.karyotype import View, view_of, write_report

CellArg = PathArg | np.ndarray | Sequence[np.ndarray]


@dataclass(frozen=True)
class Karyotypes:
    """The cells in the order given. One that could not be read has no calls, and says why."""

    cells: list[Cell]

    def cell_table(self) -> dict[str, list]:
        """The columns of cells.csv."""
        return {
            "cell": [cell.name for cell in self.cells],
            "count": [len(cell.calls) for cell in self.cells],
            "karyotype": [cell.karyotype for cell in self.cells],
            "needs_review": [str(cell.needs_review).lower() for cell in self.cells],
            "reason": ["; ".join(cell.reasons) for cell in self.cells],
        }

    def chromosome_table(self) -> dict[str, list]:
        """The columns of chromosomes.csv."""
        rows = [_row(cell, call) for cell in self.cells for call in cell.calls]
        return {name: [row[name] for row in rows] for name in rows[0]} if rows else {"cell": []}


@dataclass(frozen=True)
class _Outcome:
    cell: Cell
    view: View | None = None
    error: InputError | None = None


def karyotype(
    cells: PathArg | np.ndarray | Sequence[CellArg] | Mapping[str, CellArg],
    output: PathArg | None = None,
    *,
    model: PathArg | ChromosomeModel | None = None,
    corrections: PathArg | None = None,
    threads: int | None = None,
    overwrite: bool = False,
    progress: Progress = no_progress,
) -> Karyotypes:
    """Classify each cell's chromosomes and find its karyotype.

    A cell is a folder of single chromosomes or one picture, such as a metaphase spread, or the same
    as a list of arrays or one array. A mapping names the cells. `corrections` is a file saved from
    the report of an earlier run on these cells. Raises InputError if no cell can be read.
    """
    sources = _named(cells)
    paths = [source for source in sources.values() if isinstance(source, Path)]
    model_paths = [model] if isinstance(model, str | os.PathLike) else []
    if output is not None:
        inputs = [*paths, *model_paths, *([corrections] if corrections else [])]
        check_folder(output, overwrite=overwrite, inputs=inputs)
    reviewed = None if corrections is None else read_corrections(corrections)
    if reviewed:
        reviewed.check_cells(list(sources))
    loaded = load_model(model)
    with Engine(threads, progress) as engine, engine.stage("Classifying"):
        # A picture may be a whole spread, which takes as long as several folders.
        load = sum(1 if path.is_dir() else 6 for path in paths)
        outcomes = over_cells(engine, load)(
            _run_cell,
            list(sources),
            list(sources.values()),
            model=loaded,
            corrections=reviewed,
            draw=output is not None,
        )
    result = Karyotypes([outcome.cell for outcome in outcomes])
    errors = [outcome.error for outcome in outcomes if outcome.error]
    if len(errors) == len(outcomes):
        raise errors[0]
    if output is not None:
        record = {
            "command": "karyotype",
            "inputs": paths,
            "settings": {
                "model": model_paths[0] if model_paths else None,
                "corrections": corrections,
            },
            "found": {"banding": {cell.name: cell.banding for cell in result.cells}},
            "seconds": engine.seconds,
        }
        with new_folder(output, record, overwrite=overwrite) as folder:
            _write(folder, result, [outcome.view for outcome in outcomes])
    return result


def _named(cells: Any) -> dict[str, Source]:
    if isinstance(cells, str | os.PathLike | np.ndarray):
        cells = [cells]
    if not cells:
        raise InputError("cells", "there are none", "Give a folder or a picture for each cell")
    pairs = cells.items() if isinstance(cells, Mapping) else ((None, cell) for cell in cells)
    sources: dict[str, Source] = {}
    taken = set()
    for given, cell in pairs:
        source = Path(cell) if isinstance(cell, str | os.PathLike) else cell
        stem = f"cell_{len(sources) + 1}"
        if isinstance(source, Path):
            stem = Path(os.path.abspath(source)).name if source.is_dir() else source.stem  # noqa: PTH100
        name = stem = str(given or stem)
        copy = 1
        while name.casefold() in taken:
            copy += 1
            name = f"{stem}-{copy}"
        taken.add(name.casefold())
        sources[name] = source
    return sources


def _run_cell(
    name: str, source: Source, model: ChromosomeModel, corrections: Corrections | None, draw: bool
) -> _Outcome:
    try:
        analysed = read_cell(source, name, model)
    except (OSError, ValueError, ArithmeticError, LookupError) as fault:  # the batch goes on
        unforeseen = InputError(name, f"it could not be analysed ({fault})", "Check its pictures")
        error = fault if isinstance(fault, InputError) else unforeseen
        return _Outcome(Cell(name, [], "", [str(error).rstrip(".")]), error=error)
    cell = corrections.apply(analysed.cell) if corrections else analysed.cell
    return _Outcome(cell, view_of(replace(analysed, cell=cell)) if draw else None)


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
    }
    return {name: _rounded(value) for name, value in row.items()}


def _rounded(value: Any) -> Any:
    if isinstance(value, float):
        return "" if isnan(value) else float(f"{value:.5g}")
    return value


def _write(folder: Path, result: Karyotypes, views: list[View | None]) -> None:
    write_csv(folder / "chromosomes.csv", result.chromosome_table())
    write_csv(folder / "cells.csv", result.cell_table())
    for cell, view in zip(result.cells, views, strict=True):
        if view and view.karyogram:
            (folder / f"karyogram_{_file_name(cell)}.png").write_bytes(view.karyogram)
    write_report(folder / "report.html", result.cells, views)
    corrected = [cell for cell in result.cells if isinstance(cell, CorrectedCell) and cell.calls]
    if corrected:
        _write_labelled(folder / "labelled", corrected)


def _write_labelled(folder: Path, cells: Sequence[Cell]) -> None:
    """Each chromosome alone and p arm up, with the labels.csv that training reads."""
    folder.mkdir()
    rows = []
    for cell in cells:
        drawn = zip(cell.calls, uprights(cell.calls, zoom=1), strict=True)
        for number, (call, (tile, _)) in enumerate(drawn, 1):
            stain = np.pad(tile, 4)
            grey = 255 * (stain if cell.light else 1 - stain)
            rows.append((f"{_file_name(cell)}_{number:02}.png", cell.name, call.label))
            Image.fromarray(grey.round().astype(np.uint8)).save(folder / rows[-1][0])
    columns = zip(("image", "cell", "label"), zip(*rows, strict=True), strict=True)
    write_csv(folder / "labels.csv", dict(columns))


def _file_name(cell: Cell) -> str:
    return cell.name.replace("/", "%2F").replace("\\", "%5C")
