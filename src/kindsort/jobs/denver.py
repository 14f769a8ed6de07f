"""Denver groups from three measurements, and the paper's comparison of classifiers."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from kindsort.arguments import checked_arguments
from kindsort.chromosomes.classes import GROUP_OF, GROUPS
from kindsort.chromosomes.classifying.classifier import ChromosomeModel, three_features
from kindsort.chromosomes.classifying.denver import DenverClassifier
from kindsort.chromosomes.classifying.evaluation import confusion
from kindsort.chromosomes.classifying.examples import Examples, folds
from kindsort.chromosomes.io.labelled import labels_file, read_examples
from kindsort.chromosomes.io.measurements import COLUMNS, read_measurements
from kindsort.chromosomes.io.model_file import load_model
from kindsort.chromosomes.measuring.centromere import learn_finder
from kindsort.engine import Engine, Progress, no_progress
from kindsort.errors import InputError
from kindsort.output import PathArg, check_folder, legible, new_folder, write_csv
from kindsort.report.chromosome_errors import write_errors
from kindsort.tables import read_table

if TYPE_CHECKING:
    from kindsort.chromosomes.classifying.protocol import ClassifierOutcome

_FEWEST_PER_GROUP = 12


@dataclass(frozen=True)
class DenverGroups:
    """For each row of the table."""

    groups: list[str]
    probabilities: np.ndarray
    """(rows, 7) for groups A to G."""


@dataclass(frozen=True)
class DenverComparison:
    """The true group indices, and each classifier's outcome by its name."""

    truth: np.ndarray
    outcomes: "dict[str, ClassifierOutcome]"

    def figures(self) -> dict[str, tuple[int, int]]:
        """Each classifier's errors, and the number of chromosomes."""
        return {
            f"Wrong group, {name}": (int((outcome.groups != self.truth).sum()), len(self.truth))
            for name, outcome in self.outcomes.items()
        }

    def confusions(self) -> dict[str, np.ndarray]:
        """Each classifier's (7, 7) counts, a row for each true group."""
        pairs = self.outcomes.items()
        return {name: confusion(self.truth, each.groups, len(GROUPS)) for name, each in pairs}


@checked_arguments
def denver(
    table: PathArg,
    output: PathArg | None = None,
    *,
    train: PathArg | None = None,
    model: PathArg | ChromosomeModel | None = None,
    seed: int = 0,
    overwrite: bool = False,
) -> DenverGroups:
    """The Denver group of each row of a CSV table of length, centromere_index and density.

    The network is that of the model's first banding, or is trained on the labelled table `train`.
    """
    if train and model:
        raise InputError("--train", "it replaces the network of --model", "Give only one of them")
    model_path = None if isinstance(model, ChromosomeModel) else model
    if output is not None:
        inputs = [path for path in (table, train, model_path) if path]
        check_folder(output, overwrite=overwrite, inputs=inputs)
    rows = read_measurements(table)
    values = rows.values
    if train:
        known = read_measurements(train)
        _check_groups(truth := known.groups(), train)
        rng = np.random.default_rng(seed)
        classifier = DenverClassifier.train(known.values, truth, known.cells, rng)
    else:
        classifier = DenverClassifier.of(next(iter(load_model(model).bandings.values())))
        values = classifier.limit_density_range(values, rows.cells)
    probabilities = classifier.network.probabilities(classifier.normalise(values, rows.cells))
    result = DenverGroups([GROUPS[index] for index in probabilities.argmax(1)], probabilities)
    if output is not None:
        found = {"group": result.groups, "probability": probabilities.max(1).astype(float).round(4)}
        given = {
            f"given_{name}" if name in found else name: values
            for name, values in rows.source.columns.items()
        }
        settings = {"train": train, "model": model_path, "seed": seed}
        record = {"command": "denver", "inputs": [table], "settings": settings}
        with new_folder(output, record, overwrite=overwrite) as folder:
            write_csv(folder / "chromosomes.csv", given | found)
    return result


@checked_arguments
def denver_protocol(
    labels: PathArg,
    output: PathArg | None = None,
    *,
    seed: int = 0,
    threads: int | None = None,
    overwrite: bool = False,
    progress: Progress = no_progress,
) -> DenverComparison:
    """Compare the RBF network, a multilayer perceptron and a Gaussian classifier as published.

    `labels` is a labelled table of measurements, or a labels.csv of pictures.
    """
    from kindsort.chromosomes.classifying.protocol import compare

    path, rng = labels_file(Path(labels)), np.random.default_rng(seed)
    if output is not None:
        check_folder(output, overwrite=overwrite, inputs=[path])
    with Engine(threads, progress) as engine:
        with engine.stage("Measuring"):
            table_for, groups, cells, cases = _read_labelled(path, engine, rng)
        half = folds(cases, 2, rng) == 0
        for rows in (half, ~half):
            _check_groups(groups[rows], f"one half of {path}")
            if len(set(cases[rows])) < 2:
                raise InputError(path, "it has too few cases to split", "Give at least 4")
        with engine.stage("Comparing"):
            result = DenverComparison(groups, compare(table_for, groups, cells, cases, half, rng))
    if output is not None:
        found = {
            name: {"settings": each.settings, "training_seconds": each.training_seconds}
            for name, each in result.outcomes.items()
        }
        record = {"command": "denver-protocol", "inputs": [path], "settings": {"seed": seed}}
        record |= {"found": found, "seconds": engine.seconds}
        method = (
            f"Length, centromere index and density of {legible(path.name)}. Each half of the cases"
            " is tested on classifiers trained on the other half, with settings chosen on a split"
            " of that half."
        )
        with new_folder(output, record, overwrite=overwrite) as folder:
            write_errors(
                folder, "Denver groups", method, result.figures(), result.confusions(), GROUPS
            )
    return result


def _read_labelled(
    path: Path, engine: Engine, rng: np.random.Generator
) -> tuple[Callable[[np.ndarray], np.ndarray], np.ndarray, np.ndarray, np.ndarray]:
    try:
        pictures = not any(name in read_table(path, ["image"]) for name in COLUMNS)
    except InputError:
        pictures = False
    if pictures:
        examples = read_examples(path, engine)
        table_for = partial(_measure_three, examples, rng)
        return table_for, GROUP_OF[examples.classes], examples.cells, examples.cases
    rows = read_measurements(path)
    return lambda _: rows.values, rows.groups(), rows.cells, rows.cases


def _measure_three(examples: Examples, rng: np.random.Generator, known: np.ndarray) -> np.ndarray:
    training = examples.take(known)
    finder = learn_finder(training.upright(), training.classes, rng)
    return three_features(examples.sizes, finder.locate(examples.strips))


def _check_groups(groups: np.ndarray, source: PathArg) -> None:
    if len(rare := np.flatnonzero(np.bincount(groups, minlength=len(GROUPS)) < _FEWEST_PER_GROUP)):
        cause = f"it has too few of group {', '.join(GROUPS[index] for index in rare)}"
        raise InputError(source, cause, f"Give at least {_FEWEST_PER_GROUP} of each to train on")
