"""Errors on the Passau, BioImLab and Copenhagen chromosomes.

    python benchmarks/chromosomes_accuracy.py DATA [passau] [left_out] [bioimlab] [copenhagen]

DATA holds a folder for each set. `passau` is the shipped model on the cases kept for testing.
`left_out` is its G classifier on BioImLab, a laboratory and a stain that it has not seen. The last
two are cross-validated, and also given for the two fifths of the cases that chose no setting.
"""

import argparse
import zlib
from pathlib import Path

import numpy as np
from spreads_truth import passau_parts

import kindsort
from kindsort.chromosomes.classes import GROUP_OF
from kindsort.chromosomes.classifying.classifier import ChromosomeModel
from kindsort.chromosomes.classifying.denver import DenverClassifier
from kindsort.chromosomes.classifying.evaluation import Predictions, predict_cell
from kindsort.chromosomes.classifying.examples import folds
from kindsort.chromosomes.io.labelled import read_examples
from kindsort.chromosomes.io.model_file import load_model
from kindsort.chromosomes.measuring.bands import learn_patterns
from kindsort.chromosomes.measuring.centromere import ROW_PLACES
from kindsort.engine import Engine
from kindsort.learn import RBFNetwork

STEPS = {"=": 0} | dict(zip("ABCDEabcdef", (1, 2, 3, 4, 5, -1, -2, -3, -4, -5, -6), strict=True))


def set_aside(case):
    return zlib.crc32(str(case).encode()) % 5 < 2


def passau(data, seed, threads):
    with Engine(threads) as engine:
        cells, parts = read_examples(data / "passau", engine, seed), passau_parts(data / "passau")
    tested = [cell for cell in cells.by_cell() if parts[cell.cases[0]] == "test"]
    return [Predictions.join([predict_cell(cell, load_model()) for cell in tested]).figures()]


def left_out(data, seed, threads):
    options = {"model": ChromosomeModel({"G": load_model().bandings["G"]}), "seed": seed}
    return [kindsort.evaluate_chromosomes(data / "bioimlab", threads=threads, **options).figures()]


def bioimlab(data, seed, threads):
    result = kindsort.evaluate_chromosomes(data / "bioimlab", seed=seed, threads=threads)
    pairs = zip(result.cells, result.cases, strict=True)
    return result.figures(), Predictions.join(
        [cell for cell, case in pairs if set_aside(case)]
    ).figures()


def read_copenhagen(folder):
    """Cells, classes, the three features, and strips of density and centromere place."""
    lines = [
        line for path in sorted(folder.glob("*.txt")) for line in path.read_text().splitlines()
    ]
    fields = [line.split() for line in lines]
    cells, labels, lengths, centromeres = np.array([row[2:6] for row in fields], int).T
    densities = [np.cumsum([STEPS[step] for step in row[-1]]) for row in fields]
    index = centromeres / lengths
    table = np.c_[np.log(lengths), index, np.log([density.mean() for density in densities])]
    bands = [np.interp(ROW_PLACES * len(row) - 0.5, np.arange(len(row)), row) for row in densities]
    marks = np.exp(-0.5 * ((ROW_PLACES - index[:, None]) / 0.03) ** 2)
    return cells, labels - 1, table, np.stack([np.divide(bands, 3), marks], axis=2)


def copenhagen(data, seed, _):
    """The set holds profiles, not pictures, so it enters the classifier after the measuring."""
    cells, classes, table, strips = read_copenhagen(data / "copenhagen")
    rng = np.random.default_rng(seed)
    fold = folds(cells, 5, rng)
    groups, answers = np.empty_like(classes), np.empty_like(classes)
    for held in (fold == index for index in range(5)):
        denver = DenverClassifier.train(table[~held], GROUP_OF[classes[~held]], cells[~held], rng)
        three = denver.normalise(table, cells)
        outputs = denver.network.probabilities(three)
        bands = learn_patterns(strips[~held], 9, rng).describe([strips])[:, 0]
        features = np.c_[bands, three, 0.002 * outputs]
        network = RBFNetwork(metric="discriminant", shrinkage=0.1, random_state=seed)
        answers[held] = network.fit(features[~held], classes[~held]).predict(features[held])
        groups[held] = outputs[held].argmax(1)
    wrong = {
        "Wrong class, each alone": answers != classes,
        "Wrong Denver group, from three features": groups != GROUP_OF[classes],
    }
    return (
        {name: (each[rows].sum(), rows.sum()) for name, each in wrong.items()}
        for rows in (np.ones(len(cells), bool), np.array([set_aside(cell) for cell in cells]))
    )


def main():
    sets = {each.__name__: each for each in (passau, left_out, bioimlab, copenhagen)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("sets", nargs="*", default=list(sets))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--threads", type=int)
    options = parser.parse_args()
    for name in options.sets:
        columns = list(sets[name](options.data, options.seed, options.threads))
        print(name)
        for figure in columns[0]:
            shown = (f"{n / of:.2%} ({n}/{of})" for n, of in (each[figure] for each in columns))
            print(f"  {figure:<44}" + "".join(f"{text:>24}" for text in shown))


if __name__ == "__main__":
    main()
