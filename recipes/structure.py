"""Trains the weights that find structural changes, and replaces the package's.

    python -m recipes.structure DATA WORK

The locus finder and the scorers learn from different cases, so that the scorers meet the finder's
errors, and neither sees a case kept for testing. It ends by printing what each `CHANGE_PRICE`
would give on cells that the scorers have not seen.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.special import softmax

from benchmarks.spreads_truth import box_overlaps, read_boxes, taichung_parts
from kindsort.chromosomes.classes import CLASSES
from kindsort.chromosomes.classifying.classifier import LENGTH, Banding, ChromosomeModel, stack
from kindsort.chromosomes.classifying.denver import cell_scales
from kindsort.chromosomes.classifying.examples import Examples
from kindsort.chromosomes.io.cells import read_cells
from kindsort.chromosomes.io.labelled import read_examples
from kindsort.chromosomes.io.model_file import load_model
from kindsort.chromosomes.io.weights import save_structure_model
from kindsort.chromosomes.structure.features import alignments_of, in_cell
from kindsort.chromosomes.structure.loci import LocusFinder
from kindsort.chromosomes.structure.scoring import StructureModel, in_columns
from kindsort.engine import Engine
from kindsort.learn.adam import Adam
from kindsort.learn.perceptron import Perceptron
from recipes.banded_examples import crop_examples, track_examples
from recipes.spread_examples import NOT_WHOLE
from recipes.structure_loci import learn_loci
from recipes.structure_splices import CHANGED, NormalCell, joined, random_plan

_FOUND, _WHOLE = 0.2, 0.45  # overlaps with a true box
_SPLICES_PER_CELL, _SPREADS_FOR_FINDER = 120, 200
_HIDDEN, _ROUNDS, _BATCH, _RATE, _DECAY = (64, 32), 16, 128, 0.006, 0.03
_PRICES = 3, 4, 5, 6, 7


def upright_cells(examples: Examples, banding: Banding) -> list[NormalCell]:
    """The cells of examples that lie p arm first."""
    cells = []
    for cell in examples.by_cell():
        scale = cell_scales(cell.sizes, cell.classes, cell.cells, banding.usual_sizes)[0][0]
        contacts, whole = np.zeros((len(cell), 2)), np.ones(len(cell), bool)
        cells.append(NormalCell(cell.strips, cell.sizes, scale, cell.classes, contacts, whole))
    return cells


def spread_cells(folder: Path, model: ChromosomeModel) -> list[NormalCell]:
    """The normal tuning spreads as kindsort cuts them, bad cuts included, with the set's labels."""
    cells, parts = [], taichung_parts(folder)
    for path, (row, classes, boxes) in read_boxes(folder).items():
        normal = row["finding"] == "normal" and row["karyotype"] and not row["chromosomes"]
        if parts[row["case"]] != "tune" or not normal:
            continue
        pieces = [call.piece for call in read_cells(path, path.stem, model)[0].cell.calls]
        overlaps = box_overlaps([piece.box for piece in pieces], boxes)
        strips, sizes = stack([piece.chromosome for piece in pieces])
        context = model.context(strips, sizes)
        scores = context.score()
        # Chromosomes that cross may have nearly the same box.
        nearest = (overlaps + 0.02 * scores.log_probabilities[:, classes].clip(-10)).argmax(1)
        overlap = overlaps[np.arange(len(pieces)), nearest]
        own = np.where(overlap > _FOUND, classes[nearest], -1)
        flipped = scores.flipped[np.arange(len(own)), own]
        upright = np.where(flipped[:, None, None], strips[:, ::-1], strips)
        contacts = np.array([(piece.touches, piece.hidden) for piece in pieces])
        if (whole := overlap > _WHOLE).sum() >= 30:
            cells.append(NormalCell(upright, sizes, context.scale, own, contacts, whole))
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


def trained(made: list[list[np.ndarray]], rng) -> tuple[Perceptron, ...]:
    *tables, truth = map(np.concatenate, zip(*made, strict=True))
    return train_scorers(tables, truth, rng)


def print_false_alarms(cells: list[NormalCell], made: list[list[np.ndarray]], rng) -> None:
    """Cross-validated in alternate runs of twenty cells, so mostly by case."""
    order = np.arange(len(cells)) // 20 % 2
    leads = np.empty(len(cells))
    for half in range(2):
        scorers = trained([made[index] for index in np.flatnonzero(order != half)], rng)
        for index in np.flatnonzero(order == half):
            *tables, truth = (each[: (cells[index].classes >= 0).sum()] for each in made[index])
            scores = in_columns([s(np.float32(t)) for s, t in zip(scorers, tables, strict=True)])
            rows = np.arange(len(truth))
            leads[index] = (scores[rows, CHANGED + truth] - scores[rows, truth]).max()
    spread = np.array([cell.contacts.any() for cell in cells])
    for price in _PRICES:
        shares = (leads[~spread] > price).mean(), (leads[spread] > price).mean()
        print("At {}, a change in {:.1%} of normal cells, {:.1%} of spreads".format(price, *shares))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("data", "work"):
        parser.add_argument(name, type=Path)
    given, rng, model = parser.parse_args(), np.random.default_rng(0), load_model()
    banding, passau = model.bandings["G"], given.data / "passau"
    crops, tracks = crop_examples(passau, "train"), track_examples(given.work)
    with_spread = np.isin(
        crops.cases, [path.name.split(".")[0] for path in passau.glob("spreads/*")]
    )
    with Engine() as engine:
        quinacrine = read_examples(given.data / "bioimlab", engine)
    cut = upright_cells(tracks.take(tracks.classes != NOT_WHOLE), banding)
    for_finder = [
        *upright_cells(crops.take(~with_spread), banding),
        *upright_cells(replace(quinacrine, strips=quinacrine.upright()), banding),
        *cut[:_SPREADS_FOR_FINDER],  # Taichung's, which are numbered last
    ]
    finder = learn_loci(for_finder, banding.usual_sizes[:, LENGTH], rng)
    cells = [
        *upright_cells(crops.take(with_spread), banding),
        *upright_cells(crop_examples(passau, "tune"), banding),
        *spread_cells(given.data / "taichung_cases", model),
    ]
    made = [examples(cell, finder, banding, rng) for cell in cells]
    save_structure_model(StructureModel(finder, trained(made, rng)))
    print_false_alarms(cells, made, rng)


if __name__ == "__main__":
    main()
