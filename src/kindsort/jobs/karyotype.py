"""Cells and cases in; classes, karyotypes and karyograms out."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from kindsort.arguments import checked_arguments
from kindsort.chromosomes.cases.analysis import doubt_from
from kindsort.chromosomes.cases.clones import Case, pool
from kindsort.chromosomes.cases.corrections import CellCorrections, corrected, corrections_by_cell
from kindsort.chromosomes.classifying.cell import Cell
from kindsort.chromosomes.classifying.classifier import ChromosomeModel
from kindsort.chromosomes.io.cells import fingerprints_of, read_cells
from kindsort.chromosomes.io.corrections import read_corrections
from kindsort.chromosomes.io.inputs import CellInput, cell_inputs
from kindsort.chromosomes.io.model_file import load_model
from kindsort.chromosomes.sharing import over_cells
from kindsort.engine import Engine, Progress, no_progress
from kindsort.errors import InputError
from kindsort.output import PathArg, check_folder, new_folder
from kindsort.report import karyotype_tables
from kindsort.report.karyotype import write_run
from kindsort.report.review_data import CellView, view_of

CellArg = PathArg | np.ndarray | Sequence[np.ndarray]
CaseArg = PathArg | Mapping[str, CellArg]


@dataclass(frozen=True)
class Karyotypes:
    """The cells in the order given. One that could not be read has no calls, and says why."""

    cells: list[Cell]
    cases: list[Case] = field(default_factory=list)

    def case_table(self) -> dict[str, list]:
        """The columns of cases.csv."""
        return karyotype_tables.case_table(self.cases)

    def cell_table(self) -> dict[str, list]:
        """The columns of cells.csv."""
        return karyotype_tables.cell_table(self.cells, self.cases)

    def chromosome_table(self) -> dict[str, list]:
        """The columns of chromosomes.csv."""
        return karyotype_tables.chromosome_table(self.cells)


@dataclass(frozen=True)
class _Outcome:
    cell: Cell
    view: CellView | None = None
    error: InputError | None = None


@checked_arguments
def karyotype(
    cells: PathArg | np.ndarray | Sequence[CellArg | CaseArg] | Mapping[str, CellArg | CaseArg],
    output: PathArg | None = None,
    *,
    model: PathArg | ChromosomeModel | None = None,
    corrections: PathArg | Sequence[PathArg] | None = None,
    threads: int | None = None,
    overwrite: bool = False,
    progress: Progress = no_progress,
) -> Karyotypes:
    """Classify each cell's chromosomes, and find the karyotype of each cell and case.

    A cell is a folder of single chromosomes or one picture, such as a metaphase spread, or the same
    as a list of arrays or one array. A picture of several metaphases gives a cell for each.
    A case is a folder of cells, or a mapping of names to cells.
    An outer mapping names the cells and cases. `corrections` are files saved from reports on these
    cells; for a cell in several, the last counts. Raises InputError if no cell can be read.
    """
    inputs = cell_inputs(cells)
    paths = [cell.source for cell in inputs if isinstance(cell.source, Path)]
    model_path = Path(model) if isinstance(model, str | os.PathLike) else None
    given = [corrections] if isinstance(corrections, str | os.PathLike) else corrections or []
    files = [Path(path) for path in given]
    if output is not None:
        check_folder(output, overwrite=overwrite, inputs=filter(None, [*paths, model_path, *files]))
    reviewed = [own for path in files for own in read_corrections(path)]
    fingerprints = {}
    if reviewed or output is not None:
        fingerprints = {cell.name: fingerprints_of(cell.source, cell.name) for cell in inputs}
    by_cell = corrections_by_cell(reviewed, fingerprints)
    loaded = load_model(model)
    with Engine(threads, progress) as engine:
        with engine.stage("Classifying"):
            # A picture may be a whole spread, which takes as long as several folders.
            load = sum(1 if path.is_dir() else 6 for path in paths)
            by_input = over_cells(engine, load)(
                _run_input,
                inputs,
                [by_cell.get(cell.name, {}) for cell in inputs],
                [fingerprints.get(cell.name, {}) for cell in inputs],
                model=loaded,
                draw=output is not None,
            )
        outcomes = [outcome for own in by_input for outcome in own]
        errors = [outcome.error for outcome in outcomes if outcome.error]
        if len(errors) == len(outcomes):
            raise errors[0]
        found = [outcome.cell for outcome in outcomes]
        names = list(dict.fromkeys(cell.case for cell in found if cell.case))
        with engine.stage("Pooling"):
            members = [[cell for cell in found if cell.case == name] for name in names]
            result = Karyotypes(found, engine.map(pool, names, members) if names else [])
    if output is not None:
        record = {
            "command": "karyotype",
            "inputs": paths,
            "settings": {"model": model_path, "corrections": files},
            "found": {"banding": {cell.name: cell.banding for cell in found}},
            "seconds": engine.seconds,
        }
        with new_folder(output, record, overwrite=overwrite) as folder:
            write_run(folder, found, result.cases, [outcome.view for outcome in outcomes])
    return result


def _run_input(
    given: CellInput,
    corrections: Mapping[str, CellCorrections],
    fingerprints: dict[str, str],
    model: ChromosomeModel,
    draw: bool,
) -> list[_Outcome]:
    name = given.name
    try:
        found = read_cells(given.source, name, model)
    except (OSError, ValueError, ArithmeticError, LookupError) as fault:  # the batch goes on
        cause = f"it could not be analysed ({getattr(fault, 'strerror', None) or fault})"
        error = fault if isinstance(fault, InputError) else InputError(name, cause, "Check it")
        return [_Outcome(Cell(name, [], "", [doubt_from(error)], case=given.case), error=error)]
    numbers, outcomes = [each.cell.name.removeprefix(name) for each in found], []
    for number in corrections.keys() - numbers:
        own = corrections[number]
        cause = f"the picture {name} shows no cell {own.name}"
        raise InputError(own.rows[0].source, cause, "Drop that cell's rows")
    for number, analysed in zip(numbers, found, strict=True):
        cell = replace(analysed.cell, case=given.case)
        if number in corrections:
            cell = corrected(replace(analysed, cell=cell), corrections[number], fingerprints, model)
        view = view_of(replace(analysed, cell=cell), fingerprints) if draw else None
        outcomes.append(_Outcome(cell, view))
    return outcomes
