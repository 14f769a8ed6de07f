"""Accuracy and CPU time of 2D classification and LVQ.

    python benchmarks/classify2d.py views FOLDER... [--relion]
    python benchmarks/classify2d.py cleaning FOLDER... [--seeds 0 1]
    python benchmarks/classify2d.py rare MAPS [--seeds 0]
    python benchmarks/classify2d.py angles FOLDER... --folds 7
    python benchmarks/classify2d.py ligand FOLDER...
    python benchmarks/classify2d.py real FOLDER

A simulated FOLDER holds particles.star and truth.csv, with each row's rlnImageName, rlnAnglePsi and
label (-1 for junk). The real one holds apoferritin_64.mrcs and stain_tiltpair_64.mrcs,
and MAPS holds 70s_classical_trna.mrc.
"""

import argparse
import tempfile
from pathlib import Path

import mrcfile
import numpy as np
import pandas as pd
import relion
from scipy import ndimage, signal
from timing import kindsort as command

import kindsort
from kindsort.particles.data.geometry import distance_from_centre, soft_edge
from kindsort.particles.fourier.disc import half_disc
from kindsort.particles.io.read import read_particles

RELION_PARTICLES = 200


def purity(classes, labels):
    """The share of real particles not in their class's majority, and of junk in junk classes."""
    wins = pd.crosstab(classes, labels).idxmax(axis=1)[classes].to_numpy() == labels
    return 1 - wins[labels >= 0].mean(), wins[labels < 0].sum() / max((labels < 0).sum(), 1)


def angle_error(found, true, groups, folds=1):
    """The median error in degrees, up to one offset in each group."""
    turns = pd.Series(np.exp(1j * folds * np.radians(np.asarray(found) - np.asarray(true))))
    offsets = turns.groupby(np.asarray(groups)).transform("sum")
    return np.median(np.abs(np.angle(turns / offsets, deg=True))) / folds


def views(folder, options):
    truth = pd.read_csv(folder / "truth.csv")
    with tempfile.TemporaryDirectory() as scratch:
        line = ["classify2d", folder / "particles.star", "-o", scratch, "--classes", 25]
        seconds = command(*line, "--threads", 1, "--cache", "none").cpu_seconds
        found = pd.read_csv(Path(scratch, "particles.csv"))
    impurity, junk = purity(found["class"], truth.label.to_numpy())
    real, groups = truth.label >= 0, found["class"] * 1000 + truth.label
    error = angle_error(found.psi_degrees[real], truth.rlnAnglePsi[real], groups[real])
    print(f"impurity {impurity:.2%}, junk caught {junk:.1%}, {error:.2f} degrees, {seconds:.1f} s")
    if options.relion:
        theirs = relion.scaled_cpu_seconds(folder, "classify2d", 25, RELION_PARTICLES)
        print(f"RELION, scaled and not measured: {theirs:.0f} s, {theirs / seconds:.0f} times ours")


def cleaning(folder, options):
    """What the good classes keep. A row whose label is empty counts as neither kind."""
    labels, before = pd.read_csv(folder / "truth.csv").label.to_numpy(), None
    for seed in options.seeds:
        found = kindsort.classify2d(folder / "particles.star", seed=seed, threads=1)
        keep, diameter = found.kept, found.diameter_pixels * found.pixel_size_angstrom
        text = f"kept: particles {keep[labels >= 0].mean():.1%}, junk {keep[labels < 0].mean():.1%}"
        text += "" if before is None else f"; as the last seed {(keep == before).mean():.1%}"
        print(f"{text}; diameter {diameter:.0f}")
        before = keep


def rare(folder, options):
    """Twelve views of a ribosome and junk, 100,000 images in all, of which one view has 500."""
    ribosome = mrcfile.read(folder / "70s_classical_trna.mrc")
    for axis in range(3):  # a small box is cheap
        ribosome = signal.resample(ribosome, 32, axis=axis)
    for seed in options.seeds:
        with tempfile.TemporaryDirectory() as scratch:
            settings = {"views": 12, "pixel_size": 10.4, "snr": 0.4, "blemishes": "junk"}
            made = kindsort.simulate(scratch, [ribosome], particles=115_000, seed=seed, **settings)
            is_rare = made.views == 1 + seed % 12
            rows = np.r_[np.flatnonzero(is_rare)[:500], np.flatnonzero(~is_rare)[:99_500]]
            rows.sort()
            found = kindsort.classify2d(read_particles(made.star)[rows], seed=seed, threads=1)
        table = pd.crosstab(found.classes, is_rare[rows]).drop(0, errors="ignore")
        own = table[table[True] > table[False]]
        print(
            f"{own[True].sum()} of 500 are in {len(own)} classes of their own, with "
            f"{own[False].sum()} others; {found.kept[is_rare[rows]].mean():.1%} are kept"
        )


def angles(folder, options):
    true = pd.read_csv(folder / "truth.csv").rlnAnglePsi
    for method in ("default", "kohonen"):
        found = kindsort.classify2d(folder / "particles.star", method=method, threads=1)
        groups = found.classes * (method == "default")  # the published map has one offset
        error = angle_error(found.psi_degrees, true, groups, options.folds)
        folds = found.symmetries[found.counts.argmax()]
        print(f"{method}: {error:.2f} degrees, {folds}-fold", end="; ")
    print()


def ligand(folder, _):
    star, labels = folder / "particles.star", pd.read_csv(folder / "truth.csv").label.to_numpy()
    for method, classes in (("default", 2), ("kohonen", 25)):
        found = kindsort.classify2d(star, classes=classes, align="none", method=method, threads=1)
        print(f"{method}: impurity {purity(found.classes, labels)[0]:.1%}", end="; ")
    for rule in ("margin", "lvq1"):
        shared = {"labels": labels, "train_per_label": 50, "rule": rule, "threads": 1}
        right = [kindsort.train_lvq(star, seed=seed, **shared).accuracy for seed in range(10)]
        print(f"{rule}: {np.mean(right):.1%} right", end="; ")
    print()


def best_match(average, others):
    """The highest correlation of an average with any other at any angle, and that one, turned."""
    mask = soft_edge(distance_from_centre(64, 2), 22, 5)
    turned = [ndimage.rotate(np.pad(others, ((0, 0), (0, 1), (0, 1))), degrees, (1, 2), False)
              for degrees in range(0, 360, 5)]  # fmt: skip
    turned = np.concatenate(turned)[:, :64, :64] * mask
    fits = np.corrcoef((average * mask).ravel(), turned.reshape(len(turned), -1))[0, 1:]
    return fits.max(), average * mask, turned[fits.argmax()]


def real(folder, _):
    stain = kindsort.classify2d(folder / "stain_tiltpair_64.mrcs", threads=1)
    mixed = purity(stain.classes, (np.arange(218) >= 110).astype(int))[0]
    print(f"stain: {1 - mixed:.1%} are in a class of their own tilt, of {stain.grid.nodes} classes")
    particles, disc = read_particles(folder / "apoferritin_64.mrcs"), half_disc(64, 31)
    first, second = (
        kindsort.classify2d(particles[np.arange(half, len(particles), 2)], classes=6, threads=1)
        for half in (0, 1)
    )
    for average, count in zip(first.averages[first.good], first.counts[first.good], strict=True):
        fit, *pair = best_match(average, second.averages[second.good])
        one, other = disc.transform(np.array(pair))
        rings = disc.shell_means((one * other.conj()).real)
        rings /= np.sqrt(disc.shell_means(abs(one) ** 2) * disc.shell_means(abs(other) ** 2))
        shell = np.argmax(np.append(ndimage.uniform_filter1d(rings, 3), 0) < 0.5)
        centre = np.subtract(ndimage.center_of_mass(average > average.max() / 3), 32)
        print(
            f"apoferritin, {count} particles: correlation {fit:.3f} with the other half, rings "
            f"agree to {64 / shell:.1f} px, {np.hypot(*centre):.1f} px off centre"
        )


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (views, cleaning, rare, angles, ligand, real)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--folds", type=int, default=1, help="the view's symmetry")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0], help="for cleaning and rare")
    parser.add_argument("--relion", action="store_true", help="time relion_refine too")
    options = parser.parse_args()
    for folder in options.folders:
        print(folder.name, end=": ", flush=True)
        jobs[options.job](folder.resolve(), options)
