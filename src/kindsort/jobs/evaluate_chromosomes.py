"""Measures the error of the chromosome classifier on labelled pictures."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from kindsort.arguments import checked_arguments
from kindsort.chromosomes.classes import CLASSES, LABELS
from kindsort.chromosomes.classifying.classifier import ChromosomeModel
from kindsort.chromosomes.classifying.evaluation import Predictions, confusion, predict_cell
from kindsort.chromosomes.classifying.examples import Examples
from kindsort.chromosomes.classifying.examples import folds as case_folds
from kindsort.chromosomes.classifying.training import train_banding
from kindsort.chromosomes.io.labelled import labels_file, read_examples
from kindsort.chromosomes.io.model_file import load_model, shipped_encoder
from kindsort.engine import Engine, Progress, no_progress
from kindsort.errors import InputError
from kindsort.jobs.train_chromosomes import check_enough
from kindsort.output import PathArg, check_folder, legible, new_folder
from kindsort.report.chromosome_errors import write_errors

_BYTES_PER_CHROMOSOME = 75_000


@dataclass(frozen=True)
class Evaluation:
    """The answers for each cell, and its case."""

    cells: list[Predictions]
    cases: list[str]

    def figures(self) -> dict[str, tuple[int, int]]:
        """Each figure as a count and the number that it is out of."""
        return Predictions.join(self.cells).figures()

    def confusions(self) -> dict[str, np.ndarray]:
        """(24, 24) counts, a row for each true class."""
        answers = Predictions.join(self.cells)
        ways = {"Assigned within the cell": answers.in_cell, "Each alone": answers.alone}
        return {name: confusion(answers.truth, way, CLASSES) for name, way in ways.items()}


@checked_arguments
def evaluate_chromosomes(
    labels: PathArg,
    output: PathArg | None = None,
    *,
    model: PathArg | ChromosomeModel | None = None,
    folds: int = 5,
    turn: bool = True,
    seed: int = 0,
    threads: int | None = None,
    overwrite: bool = False,
    progress: Progress = no_progress,
) -> Evaluation:
    """Test a `model` (a file, or "shipped") on a labels.csv; without one, cross-validate by case.

    With `turn`, every picture is first rotated at random, so that upright ones give nothing away.
    """
    table = labels_file(Path(labels))
    model_name = os.fspath(model) if isinstance(model, str | os.PathLike) else None
    if output is not None:
        check_folder(output, overwrite=overwrite, inputs=[table, model_name or table])
    given = None if model is None else load_model(model)
    with Engine(threads, progress) as engine:
        with engine.stage("Measuring"):
            examples = read_examples(table, engine, seed if turn else None)
        trials = [(given, examples)] if given else _cross(examples, table, folds, seed, engine)
        cells = [(trained, cell) for trained, held in trials for cell in held.by_cell()]
        with engine.stage("Testing"):
            answers = engine.map(predict_cell, [cell for _, cell in cells], [m for m, _ in cells])
    result = Evaluation(answers, [str(cell.cases[0]) for _, cell in cells])
    if output is not None:
        record = {
            "command": "evaluate-chromosomes",
            "inputs": [table],
            "settings": {"model": model_name, "folds": len(trials), "turn": turn, "seed": seed},
            "seconds": engine.seconds,
        }
        method = f"Cross-validated in {folds} folds by case"
        if given:
            method = "A trained model, whose figures hold only if it has not seen these cases"
        method += f"; {legible(table.name)}, pictures {'turned at random' if turn else 'as given'}."
        with new_folder(output, record, overwrite=overwrite) as folder:
            figures, confusions = result.figures(), result.confusions()
            write_errors(folder, "Chromosome errors", method, figures, confusions, LABELS)
    return result


def _cross(
    examples: Examples, table: Path, count: int, seed: int, engine: Engine
) -> list[tuple[ChromosomeModel, Examples]]:
    """For each fold, the model trained on the others, and the fold."""
    cases = len(set(examples.cases))
    if not 2 <= count <= cases:
        cause = f"{cases} cases cannot fill {count} folds"
        raise InputError(table, cause, "Give --folds from 2 to the number of cases, or a --model")
    rng = np.random.default_rng(seed)
    fold = case_folds(examples.cases, count, rng)
    parts = [examples.take(fold != index) for index in range(count)]
    for part in parts:
        check_enough(part, f"{table}, less one fold")
    with (
        engine.stage("Training"),
        engine.using(bytes_per_call=_BYTES_PER_CHROMOSOME * len(examples)),
    ):
        bandings = engine.map(train_banding, parts, [shipped_encoder()] * count, rng.spawn(count))
    return [
        (ChromosomeModel({"own": one}), examples.take(fold == at))
        for at, one in enumerate(bandings)
    ]
