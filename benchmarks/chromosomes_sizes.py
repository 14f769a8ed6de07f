"""The chromosome jobs and the estimators on small and large simulated inputs, each beside a floor.

    python benchmarks/chromosomes_sizes.py [cells] [spreads] [training] [tables] [estimators]

A picture job's floor is to decode its pictures and form its largest matrix products, shared ideally
among the cores. Start-up is left out of it, and has a floor of its own.
"""

import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from sklearn.base import is_classifier
from sklearn.cluster import KMeans
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from threadpoolctl import threadpool_limits
from timing import kindsort as command
from timing import measured, seconds

import kindsort
from kindsort.chromosomes.classes import CENTROMERE_INDEX, LABELS
from kindsort.chromosomes.classifying.classifier import stack
from kindsort.chromosomes.io.images import read_grey
from kindsort.chromosomes.io.model_file import load_model
from kindsort.chromosomes.io.weights import shipped_spread_model
from kindsort.chromosomes.measuring.bands import PLACES
from kindsort.chromosomes.measuring.measure import ROWS
from kindsort.chromosomes.simulate import normal_classes, simulate_cell
from kindsort.chromosomes.spreads.network import maps_of
from kindsort.chromosomes.spreads.scene import scene_of
from kindsort.chromosomes.spreads.simulate import simulate_spread
from kindsort.engine.resources import available_cores
from kindsort.learn import LVQ, RBFNetwork, SelfOrganizingMap
from kindsort.output import run_record

DRAWN = 20  # further cells are links to these, since drawing takes longer than classifying
TABLES = [(150, 4, 3), (200, 20_000, 2), (100_000, 50, 10)]  # rows, columns, classes


def timed(job, source, output, **options):
    """The times through the command and, where start-up makes a difference, from Python."""
    sources = source if isinstance(source, list) else [source]
    flags = [part for name, value in options.items() for part in (f"--{name}", value)]
    whole = command(job, *sources, "-o", output, "--overwrite", *flags).seconds
    if whole > 6:
        return f"{whole:.1f} s"
    run = getattr(kindsort, job.replace("-", "_"))
    return f"{whole:.1f} s, Python {seconds(run, source, output, overwrite=True, **options):.2f} s"


def draw_cells(folder, count, scale=1):
    """The cells' folders, and a labels.csv of them."""
    rng, rows = np.random.default_rng(21), []
    folder.mkdir(exist_ok=True)
    for number in range(count):
        cell, classes = folder / f"{number}", normal_classes(male=number % 2 == 0)
        rows += [(f"{number}/{at:02}.png", LABELS[index]) for at, index in enumerate(classes)]
        if number >= DRAWN:
            cell.symlink_to(folder / f"{number % DRAWN}")
            continue
        cell.mkdir()
        for at, image in enumerate(simulate_cell(classes, rng, 0.55 * scale)):
            Image.fromarray(image).save(cell / f"{at:02}.png")
    labels = pd.DataFrame(rows, columns=["image", "label"])
    return [folder / f"{number}" for number in range(count)], labels


def floor(cells, training=False):
    """One cell's decoding and band filters, and in training its scatter matrices, times all."""
    files = list(cells[0].iterdir())

    def work():
        for file in files:
            np.asarray(Image.open(file))
        for patterns, sides in zip(load_model().bandings["G"].patterns, (2, 1), strict=True):
            filters = patterns.filters.reshape(-1, len(patterns.biases))
            np.ones((2 * sides * ROWS * len(files), len(filters)), np.float32) @ filters
            if training:
                features = np.ones((2 * len(files), PLACES * len(patterns.biases)), np.float32)
                features.T @ features

    with threadpool_limits(1):
        one = min(seconds(work) for _ in range(5))
    return f"floor {one * len(cells) / min(available_cores(), len(cells)):.2f} s"


def errors(output, labels):
    wrong = pd.read_csv(output / "chromosomes.csv", dtype=str).label != labels.label
    return f"{wrong.mean():.2%} of classes wrong"


def cells(folder):
    imports = "import numba, PIL.Image, scipy.ndimage, scipy.optimize, typer"
    print(f"floor of start-up: {measured(sys.executable, '-c', imports).seconds:.1f} s")
    for count, scale in ((1, 1), (500, 1), (10, 0.5), (10, 2)):
        paths, labels = draw_cells(folder / f"{count}-{scale}", count, scale)
        kindsort.karyotype(paths[0])  # compiles and loads the kernels
        times = timed("karyotype", paths, folder / "out")
        name = f"karyotype, {count} cells at scale {scale}"
        print(f"{name}: {times}, {floor(paths)}; {errors(folder / 'out', labels)}", flush=True)


def spreads(folder):
    network = shipped_spread_model().network
    picture = simulate_spread([*normal_classes(male=True), 20], np.random.default_rng(21))[0]
    kindsort.karyotype(picture, folder / "out")
    for scale in (0.5, 1, 2):
        side, path = round(scale * len(picture)), folder / "spread.png"
        Image.fromarray(picture).resize((side, side), Image.Resampling.BICUBIC).save(path)
        times = timed("karyotype", path, folder / "out")
        with threadpool_limits(1):
            scene = scene_of(read_grey(path), False)
            least = seconds(read_grey, path) + seconds(maps_of, scene, network)
        found = pd.read_csv(folder / "out" / "cells.csv").karyotype[0]
        print(f"karyotype, a 47,XY,+21 spread of {side} px: {times}, floor {least:.2f} s; {found}")


def training(folder):
    paths, labels = draw_cells(folder, 200)
    table, out = folder / "labels.csv", folder / "out"
    for count in (6, 200):
        labels[: 46 * count].to_csv(table, index=False)
        times = timed("train-chromosomes", table, folder / "model.npz")
        print(f"train-chromosomes, {count} cells: {times}, {floor(paths[:count], True)}")
        times = timed("evaluate-chromosomes", table, out, model="shipped")
        wrong = pd.read_csv(out / "figures.csv").percent[0]
        name = f"evaluate-chromosomes --model, {count} cells"
        print(f"{name}: {times}, {floor(paths[:count])}; {wrong}% of classes wrong", flush=True)


def tables(folder):
    """Each row is a simulated chromosome's measurements, changed a little at random."""
    rng, classes = np.random.default_rng(21), normal_classes(male=True)
    calls = kindsort.karyotype([simulate_cell(classes, rng)]).cells[0].calls
    length, *_, density = np.exp(stack([call.piece.chromosome for call in calls])[1].T)
    usual = np.column_stack([length, CENTROMERE_INDEX[classes], density])
    table, out = folder / "table.csv", folder / "out"
    for job, count in (
        ("denver", 1),
        ("denver", 5000),
        ("denver-protocol", 20),
        ("denver-protocol", 200),
    ):
        values = np.tile(usual, (count, 1)) * rng.lognormal(0, 0.04, (46 * count, 3))
        rows = pd.DataFrame(values.round(3), columns=["length", "centromere_index", "density"])
        rows["cell"], rows["label"] = rows.index // 46, [call.label for call in calls] * count
        rows.to_csv(table, index=False)
        times = timed(job, table, out)
        if job == "denver":
            copying = seconds(lambda: pd.read_csv(table).to_csv(folder / "copy.csv"))
            wrong = pd.read_csv(out / "chromosomes.csv").group != [c.group for c in calls] * count
            beside = f"pandas copies the table in {copying:.2f} s; {wrong.mean():.1%} wrong"
        else:
            found = run_record(out)["found"]["Multilayer perceptron"]["training_seconds"]
            wrong = pd.read_csv(out / "figures.csv").percent[0]
            beside = f"2 of its 8 perceptrons take {found:.2f} s; {wrong}% wrong"
        print(f"{job}, {len(rows):,} rows: {times}, {beside}", flush=True)


def estimators(_):
    """Each is followed by its peer from scikit-learn."""
    learners = {
        "RBFNetwork": RBFNetwork(),
        "MLPClassifier, 20 epochs": MLPClassifier(max_iter=20, random_state=0),
        "LVQ": LVQ(),
        "LogisticRegression": LogisticRegression(),
        "SelfOrganizingMap, batch": SelfOrganizingMap(rule="batch"),
        "KMeans": KMeans(25, random_state=0),
    }
    for warm, (rows, columns, classes) in enumerate([TABLES[0], *TABLES]):
        rng = np.random.default_rng(21)
        blobs = rng.integers(2 * classes, size=2 * rows)  # two for each class
        table = rng.normal(size=(2 * classes, columns))[blobs] * 2 / columns**0.3
        table, labels = table + rng.normal(size=table.shape), blobs % classes
        for name, learner in learners.items():
            with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
                line = f"{seconds(learner.fit, table[:rows], labels[:rows]):.2f} s"
            if is_classifier(learner):
                line += f"; {1 - learner.score(table[rows:], labels[rows:]):.1%} wrong"
            if warm:
                print(f"{name}, {rows:,} x {columns:,}: {line}", flush=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (cells, spreads, training, tables, estimators)}
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[name](Path(scratch))
