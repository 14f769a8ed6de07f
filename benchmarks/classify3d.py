"""Accuracy and speed of 3D classification, beside RELION.

    python benchmarks/classify3d.py accuracy FOLDER... [--seeds 10] [--method bootstrap]
    python benchmarks/classify3d.py speed FOLDER...

A FOLDER holds particles.star, and truth.csv with each row's `state` or `label`; `kindsort simulate`
writes one.
"""

import argparse
import json
import statistics
import tempfile
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import relion
from scipy.optimize import linear_sum_assignment
from timing import kindsort

from kindsort import classify3d

THREADS = 2


def true_states(folder):
    """From 0, and -1 for junk."""
    truth = pd.read_csv(folder / "truth.csv")
    return truth["label"] if "label" in truth else truth["state"] - 1


def error_and_recall(classes, states):
    """The share in a wrong class, and the least share found of any state.

    Class 0 is right for junk, whose state is -1, and for nothing else.
    """
    table = pd.crosstab(np.asarray(classes), np.asarray(states))
    junk_aside = table.reindex(index=[0], columns=[-1], fill_value=0).to_numpy().sum()
    real = table.drop(columns=-1, errors="ignore")
    sorted_ = real.drop(index=0, errors="ignore").to_numpy()
    rows, columns = linear_sum_assignment(sorted_, maximize=True)
    hits = sorted_[rows, columns]
    return 1 - (hits.sum() + junk_aside) / len(states), (hits / real.sum().iloc[columns]).min()


def accuracy(folder, options):
    states, star = true_states(folder), folder / "particles.star"
    free = classify3d(star, method=options.method, cache="none")
    print(f"{free.kind}, {len(free.maps)} classes", end="")
    if free.kind == "continuous":
        rank = pd.Series(free.coordinates[:, 0])[free.kept].corr(states, method="spearman")
        print(f", rank correlation {abs(rank):.3f}", end="")
    elif (count := states[states >= 0].nunique()) > 1:
        # Asking for the number that was found changes nothing.
        runs = [free] * (len(free.maps) == count)
        for seed in range(len(runs), options.seeds):
            runs += [
                classify3d(star, classes=count, method=options.method, seed=seed, cache="none")
            ]
        error, recall = error_and_recall(runs[0].classes, states)
        expected = runs[0].expected_error
        print(f"; error {error:.2%}, expected {expected:.2%}, least recall {recall:.1%}", end="")
        if differences := [
            error_and_recall(a.classes, b.classes - 1)[0] for a, b in combinations(runs, 2)
        ]:
            print(f"; {len(runs)} seeds agree on {1 - max(differences):.2%} or more", end="")
    if (folder / "case.json").exists():
        print(
            "; oracle", json.loads((folder / "case.json").read_text()).get("oracle_error"), end=""
        )
    print()


def speed(folder, options):
    states = true_states(folder)
    theirs, classes = relion.whole_3d(folder, states.nunique(), THREADS)

    def ours(*more, **environment):
        with tempfile.TemporaryDirectory() as scratch:  # with a cache that starts empty
            line = (
                "classify3d",
                folder / "particles.star",
                "-o",
                f"{scratch}/out",
                "--cache",
                scratch,
            )
            return kindsort(
                *line, "--threads", THREADS, "--poses", "keep", *more, **environment
            ).seconds

    told = statistics.median(ours("--classes", states.nunique()) for _ in range(3))
    error = error_and_recall(classes, states)[0]
    print(
        f"RELION {theirs:.0f} s, error {error:.1%}; ours {told:.2f} s,"
        f" {theirs / told:.0f} times faster; choosing the number of classes {ours():.2f} s"
    )
    if folder == options.folders[0].resolve():
        with tempfile.TemporaryDirectory() as empty:
            print(f"  a first run, which compiles the kernels: {ours(NUMBA_CACHE_DIR=empty):.1f} s")


if __name__ == "__main__":
    jobs = {"accuracy": accuracy, "speed": speed}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--method", default="default")
    options = parser.parse_args()
    for folder in options.folders:
        print(folder.name, end=": ", flush=True)
        jobs[options.job](folder.resolve(), options)
