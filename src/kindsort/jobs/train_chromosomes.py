"""Trains a chromosome model on labelled pictures, or updates one."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from kindsort.arguments import checked_arguments
from kindsort.chromosomes.classes import CLASSES, LABELS, X
from kindsort.chromosomes.classifying.classifier import ChromosomeModel
from kindsort.chromosomes.classifying.examples import Examples
from kindsort.chromosomes.classifying.training import train_banding
from kindsort.chromosomes.io.labelled import labels_file, read_examples
from kindsort.chromosomes.io.model_file import load_model, save_model, shipped_encoder
from kindsort.engine import Engine, Progress, no_progress
from kindsort.errors import InputError
from kindsort.output import PathArg, check_file, new_file

FEWEST_PER_CLASS = 6
FEWEST_TO_UPDATE = 20


@checked_arguments
def train_chromosomes(
    labels: PathArg | Sequence[PathArg],
    output: PathArg | None = None,
    *,
    bandings: Sequence[str] | None = None,
    update: PathArg | ChromosomeModel | None = None,
    seed: int = 0,
    threads: int | None = None,
    overwrite: bool = False,
    progress: Progress = no_progress,
) -> ChromosomeModel:
    """Train on one or more labels.csv, and write the model to `output`.

    `bandings` names each table's staining; tables of one name train one classifier. `update` is a
    model, or "shipped", that goes on learning: without `bandings`, in its classifier that fits
    the new cells best.
    """
    given = [labels] if isinstance(labels, str | os.PathLike) else labels
    tables = [labels_file(Path(path)) for path in given]
    if bandings and len(bandings) != len(tables):
        cause = f"it is given {len(bandings)} times for {len(tables)} tables"
        raise InputError("--banding", cause, "Give it once for each table, or not at all")
    if output is not None:
        check_file(output, overwrite=overwrite, inputs=tables)
    start = ChromosomeModel({}) if update is None else load_model(update)

    with Engine(threads, progress) as engine:
        sets: dict[str, list[Examples]] = {}
        with engine.stage("Measuring", len(tables)):
            for index, table in enumerate(tables):
                examples = read_examples(table, engine)
                name = bandings[index] if bandings else _closest_banding(start, examples)
                cells = examples.cells * len(tables) + index
                sets.setdefault(name, []).append(replace(examples, cells=cells))
        joined = {name: Examples.join(parts) for name, parts in sets.items()}
        for name, examples in joined.items():
            check_enough(examples, ", ".join(map(str, tables)), updating=name in start.bandings)
        with engine.stage("Training"):
            rngs = np.random.default_rng(seed).spawn(len(joined))
            trained = {
                name: train_banding(
                    examples, shipped_encoder(), rng, start.bandings.get(name), engine.map_threads
                )
                for (name, examples), rng in zip(joined.items(), rngs, strict=True)
            }
    model = ChromosomeModel(start.bandings | trained)
    if output is not None:
        with new_file(output, overwrite=overwrite) as draft:
            save_model(draft, model)
    return model


def check_enough(examples: Examples, source: PathArg, updating: bool = False) -> None:
    """Refuse examples from which a classifier would learn some class badly or not at all."""
    if updating:
        if len(examples) < FEWEST_TO_UPDATE:
            cause = f"{len(examples)} chromosomes are too few to learn from"
            raise InputError(source, cause, f"Give at least {FEWEST_TO_UPDATE}")
        return
    counts = np.bincount(examples.classes, minlength=CLASSES)
    wanted = np.where(np.arange(CLASSES) >= X, 2, FEWEST_PER_CLASS)
    if len(rare := np.flatnonzero(counts < wanted)):
        raise InputError(
            source,
            f"there are too few examples of {', '.join(LABELS[index] for index in rare)}",
            f"Train on at least {FEWEST_PER_CLASS} of each class (2 of X and Y), or update a model",
        )


def _closest_banding(model: ChromosomeModel, examples: Examples) -> str:
    if not model.bandings:
        return "own"
    votes = (model.context(cell.strips, cell.sizes).name for cell in examples.by_cell()[:20])
    return Counter(votes).most_common(1)[0][0]
