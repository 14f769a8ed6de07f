"""CPU time of karyotyping, and of training the RBF network beside scikit-learn's perceptron.

    python benchmarks/chromosomes_speed.py DATA/passau cells|training

Everything runs on one thread. Both networks get the same features and the same split by case.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

import kindsort
from kindsort.chromosomes.classes import GROUP_OF
from kindsort.chromosomes.classifying.classifier import three_features
from kindsort.chromosomes.classifying.examples import folds
from kindsort.chromosomes.io.labelled import read_examples
from kindsort.chromosomes.measuring.bands import learn_patterns, whole_strip
from kindsort.chromosomes.measuring.centromere import learn_finder
from kindsort.engine import Engine
from kindsort.learn import RBFNetwork


def command_seconds(cells):
    before = os.times()
    with tempfile.TemporaryDirectory() as folder:
        line = [
            sys.executable,
            "-m",
            "kindsort",
            "karyotype",
            *cells,
            "--threads",
            "1",
            "-o",
            folder,
        ]
        subprocess.run(line, check=True, capture_output=True)
    return sum(os.times()[2:4]) - sum(before[2:4])


def time_cells(folder, count):
    cells = sorted((folder / "cells").iterdir())[:count]
    kindsort.karyotype(cells[0])  # compiles the kernels once
    print(f"command, 1 cell: {command_seconds(cells[:1]):.2f} s")
    print(f"command, {len(cells)} cells: {command_seconds(cells) / len(cells):.3f} s a cell")
    print(f"its peak memory: {resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> 10} MB")
    start = time.process_time()
    kindsort.karyotype(cells, threads=1)
    print(f"Python, no files written: {(time.process_time() - start) / len(cells):.3f} s a cell")


def race(task, table, labels, held, rbf):
    seconds = {}
    for name, network in (("RBF", rbf), ("MLP", MLPClassifier(random_state=0))):
        pipeline = make_pipeline(StandardScaler(), network)
        scaled = pipeline[0].fit_transform(table[~held])
        start = time.process_time()
        network.fit(scaled, labels[~held])
        seconds[name] = time.process_time() - start
        error = 1 - pipeline.score(table[held], labels[held])
        print(f"{task}, {name}: {seconds[name]:.2f} s, error {error:.2%}")
    print(f"{task}: the RBF network trains {seconds['MLP'] / seconds['RBF']:.1f} times faster")


def time_training(folder):
    with Engine(1) as engine:
        examples = read_examples(folder, engine, rotation_seed=0)
    rng = np.random.default_rng(0)
    held, strips = folds(examples.cases, 2, rng) == 0, examples.upright()
    sizes = examples.sizes.copy()
    for cell in np.unique(examples.cells):
        sizes[examples.cells == cell] -= sizes[examples.cells == cell].mean(0)
    located = learn_finder(strips[~held], examples.classes[~held], rng).locate(strips)
    three = three_features(sizes, located).astype(np.float32)
    race("Denver", three, GROUP_OF[examples.classes], held, RBFNetwork(metric="discriminant"))
    bands = learn_patterns(strips[~held], 9, rng).describe(whole_strip(strips))[:, 0]
    table = np.hstack([bands, sizes], dtype=np.float32)
    race("24 classes", table, examples.classes, held, RBFNetwork(metric="discriminant"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("part", choices=["cells", "training"])
    parser.add_argument("--cells", type=int, default=100)
    options = parser.parse_args()
    with threadpool_limits(1):
        if options.part == "cells":
            time_cells(options.folder, options.cells)
        else:
            time_training(options.folder)
