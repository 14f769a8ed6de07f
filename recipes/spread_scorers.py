"""Fits the two small perceptrons that give a possible chromosome its odds of being real.

    python -m recipes.spread_scorers PASSAU_FOLDER TRUTH_FOLDER MODEL

They learn from the half of Passau's spreads that is not set aside, with a chromosome model that has
not seen those cases, and replace the package's scorers.npz. Refit them when the network changes.
"""

import argparse
from pathlib import Path

import numpy as np
from sklearn.neural_network import MLPClassifier

from benchmarks.spreads_truth import Truth, is_set_aside, load_truth
from kindsort.chromosomes.io.images import read_grey
from kindsort.chromosomes.io.model_file import load_model
from kindsort.chromosomes.io.weights import SCORERS, shipped_spread_model
from kindsort.chromosomes.spreads.candidates import candidates_of, cut_among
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


def fit(name: str, features: list[np.ndarray], real: list[np.ndarray], units: int) -> dict:
    """A scorer's arrays, with the standardising of its inputs folded in."""
    table, truth = np.vstack(features), np.concatenate(real)
    mean, sigma = table.mean(0), table.std(0) + 1e-6
    scorer = MLPClassifier((units,), solver="lbfgs", alpha=4, max_iter=300, random_state=0)
    scorer.fit((table - mean) / sigma, truth)
    print(f"{name}: {len(truth)} rows, {truth.sum()} real, loss {scorer.loss_:.3f}")
    inner = scorer.coefs_[0] / sigma[:, None]
    parts = (
        inner,
        scorer.intercepts_[0] - mean @ inner,
        scorer.coefs_[1][:, 0],
        scorer.intercepts_[1],
    )
    return {f"{name}.{index}": part for index, part in enumerate(parts)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("passau", "truth", "model"):
        parser.add_argument(name, type=Path)
    arguments = parser.parse_args()
    model = load_model(arguments.model)
    paths = [path for path in sorted(arguments.truth.iterdir()) if not is_set_aside(path.stem)]
    spreads, features, real = [], [], []
    for path in paths:
        scene = scene_of(read_grey(arguments.passau / "spreads" / f"{path.stem}.tiff"), False)
        maps = maps_of(scene, shipped_spread_model().network)
        tracks, carver = trace(maps), Carver(scene, maps)
        spreads.append((path, tracks, maps, carver))
        features.append(np.array([track.features for track in tracks]))
        axes = [track.axis for track in tracks]
        # There is no scorer yet, so neighbours are picked by their path's cost and fainter tip.
        rough, clash = 1.5 + features[-1][:, 6] - features[-1][:, 1], clashes(axes)
        likely = greedy(rough, clash)
        cutouts = cut_among(carver, axes, np.arange(len(tracks)), likely[rough[likely] > -1], clash)
        real.append(are_real(overlaps(cutouts, load_truth(path)), 0.68))
    scorers = fit("track", features, real, 12)

    features, real = [], []
    for path, tracks, maps, carver in spreads:
        candidates = candidates_of(tracks, maps, carver, model, scorers)
        features.append(candidates.features)
        real.append(are_real(overlaps(candidates.cutouts, load_truth(path)), 0.7))
    np.savez(SCORERS, **scorers | fit("candidate", features, real, 6))


if __name__ == "__main__":
    main()
