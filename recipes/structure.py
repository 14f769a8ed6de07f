"""Trains the weights that find structural changes.

    python -m recipes.structure DATA MODEL src/kindsort/chromosomes/structure/weights.npz

DATA holds passau, bioimlab and taichung_cases. MODEL must not have seen the Passau cases that have
a spread. The locus finder and the scorers learn from different cases, so that the scorers meet the
finder's errors, and neither sees a case that the benchmarks set aside.
"""

import argparse
import zlib
from pathlib import Path

import numpy as np
from scipy.special import softmax

from benchmarks.spreads_truth import box_overlaps, is_set_aside, read_boxes
from kindsort.chromosomes.classes import CLASSES
from kindsort.chromosomes.classifying.classifier import LENGTH, Banding, ChromosomeModel, stack
from kindsort.chromosomes.io.cells import read_cell
from kindsort.chromosomes.io.labelled import read_examples
from kindsort.chromosomes.io.model_file import load_model
from kindsort.chromosomes.io.weights import save_structure_model
from kindsort.chromosomes.structure.features import alignments_of, in_cell
from kindsort.chromosomes.structure.loci import LocusFinder
from kindsort.chromosomes.structure.scoring import StructureModel, in_columns
from kindsort.engine import Engine
from kindsort.learn.adam import Adam
from kindsort.learn.perceptron import Perceptron
from recipes.structure_loci import learn_loci
from recipes.structure_splices import CHANGED, NormalCell, joined, random_plan

_FOUND, _WHOLE = 0.2, 0.5  # overlaps with a true box
_SPLICES_PER_CELL = 200
_HIDDEN, _ROUNDS, _BATCH, _RATE, _DECAY = (64, 32), 16, 128, 0.006, 0.03


def normal_cell(model, strips, sizes, classes, contacts, whole) -> NormalCell:
    context = model.context(strips, sizes)
    flipped = context.score().flipped[np.arange(len(classes)), classes]
    upright = np.where(flipped[:, None, None], strips[:, ::-1], strips)
    return NormalCell(upright, sizes, context.scale, classes, contacts, whole)


def single_cells(folder: Path, model: ChromosomeModel) -> list[tuple[str, NormalCell]]:
    """Each cell of a labels.csv, with its case."""
    with Engine() as engine:
        cells = read_examples(folder / "labels.csv", engine, rotation_seed=0).by_cell()
    return [
        (
            c.cases[0],
            normal_cell(model, c.strips, c.sizes, c.classes, np.zeros((len(c), 2)), c.classes >= 0),
        )
        for c in cells
    ]


def spread_cells(folder: Path, model: ChromosomeModel) -> list[tuple[str, NormalCell]]:
    """The normal spreads as kindsort cuts them, bad cuts included, with the set's own labels."""
    cells = []
    for path, (row, classes, boxes) in read_boxes(folder).items():
        if is_set_aside(row["case"]) or row["finding"] != "normal" or row["chromosomes"]:
            continue
        pieces = [call.piece for call in read_cell(path, path.stem, model).cell.calls]
        overlaps = box_overlaps([piece.box for piece in pieces], boxes)
        own = np.where(overlaps.max(1) > _FOUND, classes[overlaps.argmax(1)], -1)
        contacts = np.array([(piece.touches, piece.hidden) for piece in pieces])
        measured = stack([piece.chromosome for piece in pieces])
        if (whole := overlaps.max(1) > _WHOLE).sum() >= 30:
            cells.append((row["case"], normal_cell(model, *measured, own, contacts, whole)))
    return cells


def examples(cell: NormalCell, finder: LocusFinder, banding: Banding, rng) -> list[np.ndarray]:
    """The scorers' three inputs for a cell's chromosomes and for splices of them, and the truth."""

    def aligned(strips, sizes, contacts):
        scores = banding.score(banding.describe(strips, sizes), cell.scale)
        return alignments_of(
            finder, strips, sizes - cell.scale, banding.usual_sizes, scores, contacts
        )

    plans, partners = [], []
    while len(plans) < _SPLICES_PER_CELL:
        made = random_plan(cell, rng)
        partners += [len(plans) + 1, len(plans)] if len(made) == 2 else [-1]
        plans += made
    places, columns = np.array([(stretches[0][0], column) for stretches, column in plans]).T
    strips, sizes = map(np.array, zip(*(joined(cell, each, rng) for each, _ in plans), strict=True))
    own, known = aligned(cell.strips, cell.sizes, cell.contacts), cell.classes >= 0
    normal = in_cell(own, own, np.arange(len(known)))
    spliced = in_cell(
        aligned(strips, sizes, cell.contacts[places]), own, places, np.array(partners)
    )
    tables = [
        np.vstack([a[known], b]).astype(np.float16) for a, b in zip(normal, spliced, strict=True)
    ]
    return [*tables, np.r_[cell.classes[known], columns]]


def train_scorers(tables: list[np.ndarray], truth: np.ndarray, rng) -> tuple[Perceptron, ...]:
    """One softmax over all of a chromosome's hypotheses.

    Each one's share of the examples is added to its score in training only, so that the scores are
    log likelihoods.
    """
    scorers = [
        Perceptron.random((table.shape[2], *_HIDDEN, outputs), rng)
        for table, outputs in zip(tables, (2, 1, 1), strict=True)
    ]
    adam = Adam([weights for scorer in scorers for weights in scorer.weights])
    log_shares = np.log(np.bincount(truth, minlength=CHANGED + CLASSES) + 20, dtype=np.float32)
    order = np.concatenate([rng.permutation(len(truth)) for _ in range(_ROUNDS)])
    batches = np.array_split(order, len(order) // _BATCH)
    for batch in batches:
        layers = [
            scorer.activations(table[batch].reshape(-1, table.shape[2]).astype(np.float32))
            for scorer, table in zip(scorers, tables, strict=True)
        ]
        outputs = [own[-1].reshape(len(batch), -1, own[-1].shape[1]) for own in layers]
        errors = softmax(in_columns(outputs) + log_shares, axis=1) + np.float32(1e-12)
        errors[np.arange(len(batch)), truth[batch]] -= 1
        normal, derivative, marker, changed = np.split(errors, [CLASSES, CHANGED - 1, CHANGED], 1)
        parts = np.dstack([normal, changed]).reshape(-1, 2), derivative.reshape(-1, 1), marker
        rate = _RATE * min((adam.steps + 1) / 50, 1 - adam.steps / len(batches))
        gradients = map(Perceptron.gradients, scorers, layers, parts)
        adam.step([each for own in gradients for each in own], rate)
        for weights in adam.values:
            weights *= 1 - _DECAY * rate
    return tuple(scorers)


def split(data: Path, model: ChromosomeModel) -> tuple[list[NormalCell], list[NormalCell]]:
    """The cells for the finder, and those for the scorers."""
    with_spread = {path.name.split(".")[0] for path in (data / "passau" / "spreads").iterdir()}
    halves: tuple[list, list] = [], []
    for case, cell in single_cells(data / "passau", model):
        if case not in with_spread or not is_set_aside(case):
            halves[case in with_spread].append(cell)
    halves[0].extend(cell for _, cell in single_cells(data / "bioimlab", load_model()))
    for case, cell in spread_cells(data / "taichung_cases", load_model()):
        halves[zlib.crc32(case.encode()) // 2 % 2].append(cell)
    return halves


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("data", "model", "output"):
        parser.add_argument(name, type=Path)
    arguments, rng = parser.parse_args(), np.random.default_rng(0)
    model = load_model(arguments.model)
    (banding,) = model.bandings.values()
    for_finder, for_scorers = split(arguments.data, model)
    finder = learn_loci(for_finder, banding.usual_sizes[:, LENGTH], rng)
    made = [examples(cell, finder, banding, rng) for cell in for_scorers]
    *tables, truth = map(np.concatenate, zip(*made, strict=True))
    save_structure_model(
        arguments.output, StructureModel(finder, train_scorers(tables, truth, rng))
    )


if __name__ == "__main__":
    main()
