"""Every job on small and large simulated inputs, through the command and the Python API.

    python benchmarks/sizes.py [3d] [2d] [cells] [others]

The particle jobs are set beside their floor: reading each image and transforming it once.
"""

import sys
import tempfile
import time
from pathlib import Path

import mrcfile
import numpy as np
import pandas as pd
from classify2d import purity
from PIL import Image
from scipy import fft
from timing import kindsort as command

import kindsort
from kindsort.chromosomes.simulate import normal_classes, simulate_cell

# Particles, box, classes; the signal per particle is the same in every box.
SETS_3D = [(300, 48, 2), (5000, 96, 3), (3000, 256, 2), (10_000, 64, 100), (100_000, 48, 3)]
SETS_2D = [(300, 48, 2), (5000, 96, 25), (1000, 256, 10), (10_000, 64, 100), (100_000, 48, 25)]


def seconds(function, *arguments, **options):
    start = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - start


def transform_all(stack):
    with mrcfile.mmap(stack) as mrc:
        for start in range(0, len(mrc.data), 200):
            fft.rfft2(mrc.data[start : start + 200], workers=-1)


def particle_job(job, sets, folder):
    for count, box, classes in sets:
        states = {"phantom": "two-state" if classes == 2 else "three-state"}
        kind = (
            states if job == "classify3d" else {"phantom": "one-state", "views": -(-classes // 2)}
        )
        snr = (0.5 if count < 1000 else 0.15) * (64 / box) ** 2
        options = {"particles": count, "box": box, "snr": snr, "seed": 21, "overwrite": True}
        truth = kindsort.simulate(folder / "set", **kind, **options)
        floor = seconds(transform_all, truth.star.with_suffix(".mrcs"))
        line = (truth.star, "-o", folder / "out", "--classes", classes, "--cache", "none")
        usage = command(job, *line, "--overwrite")
        found = pd.read_csv(folder / "out" / "particles.csv")["class"]
        impurity = purity(found, truth.states if truth.views is None else truth.views)[0]
        api = ""
        if usage.seconds < 8:  # beyond that, start-up makes no difference
            run = getattr(kindsort, job)
            api = min(seconds(run, truth.star, classes=classes, cache="none") for _ in range(2))
            api = f", Python {api:.1f} s"
        print(
            f"{job}, {count:,} of {box} px, {classes} classes: {usage.seconds:.1f} s{api},"
            f" floor {floor:.2f} s; impurity {impurity:.1%}",
            flush=True,
        )


def cells(folder):
    rng = np.random.default_rng(21)
    for number in range(20):
        (folder / f"{number}").mkdir()
        for index, image in enumerate(simulate_cell(normal_classes(number % 2 == 1), rng)):
            Image.fromarray(image).save(folder / f"{number}" / f"{index:02}.png")
    for number in range(20, 500):  # drawing takes longer than classifying
        (folder / f"{number}").symlink_to(folder / f"{number % 20}")
    for count in (1, 500):
        paths = [folder / f"{number}" for number in range(count)]
        usage = command("karyotype", *paths, "-o", folder / "out", "--overwrite")
        right = pd.read_csv(folder / "out" / "cells.csv").karyotype.isin(["46,XX", "46,XY"]).mean()
        print(f"{count} cells: {usage.seconds:.1f} s; {right:.0%} right")


def others(folder):
    print(f"--help: {min(command('--help').seconds for _ in range(5)):.2f} s")
    for count in (300, 30_000):
        made, run, model = (folder / f"{name}{count}" for name in ("set", "run", "model"))
        star = made / "particles.star"
        lines = [
            ("simulate", "-o", made, "--particles", count, "--box", 48, "--snr", 0.5),
            ("describe", star),
            ("classify3d", star, "-o", run, "--classes", 2, "--cache", "none"),
            ("select", run, "--classes", 1, "-o", folder / f"{count}.star"),
            ("train-lvq", run / "particles.star", "-o", model),
            ("apply-lvq", star, "--model", model, "-o", folder / f"labelled{count}"),
        ]
        times = [
            f"{line[0]} {command(*line, cwd=made if made.exists() else folder).seconds:.1f} s"
            for line in lines
        ]
        print(f"{count:,} particles of 48 px:", ", ".join(times), flush=True)


if __name__ == "__main__":
    parts = {
        "3d": lambda folder: particle_job("classify3d", SETS_3D, folder),
        "2d": lambda folder: particle_job("classify2d", SETS_2D, folder),
        "cells": cells,
        "others": others,
    }
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[name](Path(scratch))
