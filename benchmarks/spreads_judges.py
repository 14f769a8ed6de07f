"""Fits the two small perceptrons that give a possible chromosome its odds of being real.

    python benchmarks/spreads_judges.py PASSAU_FOLDER TRUTH_FOLDER MODEL

They learn from the half of Passau's spreads that is not set aside, with a chromosome model that has
not seen those cases, and replace the package's judges.npz. Refit them after the network changes.
"""

import argparse
from pathlib import Path

import numpy as np
from sklearn.neural_network import MLPClassifier
from spreads_truth import Truth, is_set_aside, load_truth

from kindsort.chromosomes.io.images import read_grey
from kindsort.chromosomes.io.model_file import load_model
from kindsort.chromosomes.spreads.candidates import JUDGES, _judges, candidates_of, cut_among
from kindsort.chromosomes.spreads.carving import Carver, Cutout
from kindsort.chromosomes.spreads.choosing import clashes, greedy
from kindsort.chromosomes.spreads.network import maps_of
from kindsort.chromosomes.spreads.scene import scene_of
from kindsort.chromosomes.spreads.tracing import trace


def overlaps(cutouts: list[Cutout], truth: Truth) -> np.ndarray:
    """(cutouts, chromosomes) intersection over union."""
    common = np.array([truth.masks[:, *each.box][:, each.mask].sum(1) for each in cutouts])
    areas = np.array([each.mask.sum() for each in cutouts])
    return common / (areas[:, None] + np.count_nonzero(truth.masks, axis=(1, 2)) - common)


def are_real(overlap: np.ndarray, least: float) -> np.ndarray:
    """Which rows match some chromosome well, and about as well as any other row does."""
    return (overlap >= np.maximum(least, overlap.max(0) - 0.03)).any(1)


def fit(name: str, evidence: list[np.ndarray], real: list[np.ndarray], units: int) -> dict:
    """A judge's arrays, with the standardising of its inputs folded in."""
    table, truth = np.vstack(evidence), np.concatenate(real)
    mean, spread = table.mean(0), table.std(0) + 1e-6
    judge = MLPClassifier((units,), solver="lbfgs", alpha=4, max_iter=300, random_state=0)
    judge.fit((table - mean) / spread, truth)
    print(f"{name}: {len(truth)} rows, {truth.sum()} real, loss {judge.loss_:.3f}")
    inner = judge.coefs_[0] / spread[:, None]
    parts = inner, judge.intercepts_[0] - mean @ inner, judge.coefs_[1][:, 0], judge.intercepts_[1]
    return {f"{name}.{index}": part for index, part in enumerate(parts)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("passau", "truth", "model"):
        parser.add_argument(name, type=Path)
    arguments = parser.parse_args()
    model = load_model(arguments.model)
    paths = [path for path in sorted(arguments.truth.iterdir()) if not is_set_aside(path.stem)]
    spreads, evidence, real = [], [], []
    for path in paths:
        scene = scene_of(read_grey(arguments.passau / "spreads" / f"{path.stem}.tiff"), False)
        maps = maps_of(scene)
        tracks, carver = trace(maps), Carver(scene, maps)
        spreads.append((path, tracks, maps, carver))
        evidence.append(np.array([track.evidence for track in tracks]))
        axes = [track.axis for track in tracks]
        # There is no judge yet, so neighbours are picked by their path's cost and fainter tip.
        rough, clash = 1.5 + evidence[-1][:, 6] - evidence[-1][:, 1], clashes(axes)
        likely = greedy(rough, clash)
        cutouts = cut_among(carver, axes, np.arange(len(tracks)), likely[rough[likely] > -1], clash)
        real.append(are_real(overlaps(cutouts, load_truth(path)), 0.68))
    judges = fit("track", evidence, real, 12)
    np.savez(JUDGES, **judges)
    _judges.cache_clear()

    evidence, real = [], []
    for path, tracks, maps, carver in spreads:
        candidates = candidates_of(tracks, maps, carver, model)
        evidence.append(candidates.evidence)
        real.append(are_real(overlaps(candidates.cutouts, load_truth(path)), 0.7))
    np.savez(JUDGES, **judges | fit("candidate", evidence, real, 6))


if __name__ == "__main__":
    main()
