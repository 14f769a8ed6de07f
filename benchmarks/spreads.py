"""Scores karyotyping on whole spreads.

    python benchmarks/spreads.py taichung DATA/taichung_cases
    python benchmarks/spreads.py passau DATA/passau --truth TRUTH_FOLDER [--alter]

The cases kept for testing are scored, or with --part others.
"""

import argparse
import time
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
from cases import taichung_cases, tell
from scipy.ndimage import binary_dilation
from scipy.optimize import linear_sum_assignment
from spreads_truth import Truth, box_overlaps, load_truth, passau_parts, read_boxes, taichung_parts

import kindsort
from kindsort.chromosomes.classes import LABELS, Y
from kindsort.chromosomes.classifying.cell import Cell
from kindsort.chromosomes.io.images import read_grey
from kindsort.chromosomes.io.model_file import load_model
from kindsort.chromosomes.nomenclature import NORMAL, iscn

BOX_OVERLAP, MASK_OVERLAP = 0.4, 0.7
CONFIDENCES = 0, 0.5, 0.8, 0.95, 0.99, 1.01


@dataclass(frozen=True)
class Outcome:
    cell: Cell
    classes: np.ndarray
    pairs: dict[int, int]
    """Each call's true chromosome."""
    seconds: float


def mask_overlaps(cell: Cell, masks: np.ndarray) -> np.ndarray:
    """(calls, chromosomes) intersection over union of pixels."""
    areas, rows = np.count_nonzero(masks, axis=(1, 2)), []
    for call in cell.calls:
        (xmin, ymin, xmax, ymax), own = call.piece.box, call.piece.chromosome.stain != 0
        common = masks[:, ymin:ymax, xmin:xmax][:, own].sum(1)
        rows.append(common / (own.sum() + areas - common))
    return np.reshape(rows, (-1, len(masks)))


def matched(overlaps: np.ndarray, least: float) -> dict[int, int]:
    """Each call's true chromosome, one to one, where they overlap enough."""
    pairs = zip(*linear_sum_assignment(-overlaps * (overlaps >= least)), strict=True)
    return {call: true for call, true in pairs if overlaps[call, true] >= least}


def report(outcomes: list[Outcome]) -> None:
    total = sum(len(each.classes) for each in outcomes)
    labelled = [
        each.cell.calls[call].label == LABELS[each.classes[true]]
        for each in outcomes
        for call, true in each.pairs.items()
    ]
    print(f"Found {len(labelled) / total:.1%}, and rightly labelled {sum(labelled) / total:.1%}")
    truths = np.array([iscn(each.classes) for each in outcomes])
    right = truths == [each.cell.karyotype for each in outcomes]
    flagged, normal = (
        np.array([each.cell.needs_review for each in outcomes]),
        np.isin(truths, NORMAL),
    )
    tell("Karyotype right", right)
    tell(
        "  always normal, of the right sex",
        truths == [NORMAL[int(Y in o.classes)] for o in outcomes],
    )
    tell("  normal cells", right[normal])
    tell("  cells with a gain or loss", right[~normal])
    tell("  those read as normal", np.isin([o.cell.karyotype for o in outcomes], NORMAL)[~normal])
    tell("Normal cells flagged", flagged[normal])
    tell("Wrong and unflagged", ~right & ~flagged)
    confidences = np.array([each.cell.confidence or 0 for each in outcomes])
    for low, high in pairwise(CONFIDENCES):
        if (own := (low <= confidences) & (confidences < high)).any():
            tell(
                f"Right, at a confidence from {low} (mean {confidences[own].mean():.3f})",
                right[own],
            )
    seconds = [each.seconds for each in outcomes[1:]]  # the first loads the kernels
    print(f"CPU-seconds a spread: mean {np.mean(seconds):.2f}, most {max(seconds):.2f}")


def timed(picture: Path | np.ndarray, model) -> tuple[Cell, float]:
    start = time.process_time()
    cells = kindsort.karyotype(picture, model=model, threads=1).cells
    return max(cells, key=lambda cell: len(cell.calls)), time.process_time() - start


def altered(path: Path, truth: Truth, gain: bool) -> tuple[np.ndarray, Truth]:
    """The spread with a third 13, 18 or 21 dropped anywhere in it, or one chromosome erased."""
    image, rng = read_grey(path).copy(), np.random.default_rng(list(path.stem.encode()))
    crossed = (truth.masks & (truth.masks.sum(0) > 1)).any((1, 2))
    order = rng.permutation(len(crossed))
    unfit = crossed + 2 * gain * ~np.isin(truth.classes, (12, 17, 20))
    index = order[unfit[order].argmin()]
    if gain:
        y, x = np.nonzero(truth.masks[index])
        middle = np.quantile(np.argwhere(truth.masks.any(0)), rng.uniform(0.1, 0.9, 2), axis=0)
        rows, columns = x - x.mean() + middle[0, 0], y - y.mean() + middle[1, 1]
        there = tuple(np.int64([rows, columns]).clip(0, np.subtract(image.shape, 1)[:, None]))
        masks = np.concatenate([truth.masks, np.zeros_like(truth.masks[:1])])
        image[there], masks[-1][there] = np.minimum(image[there], image[y, x]), True
        rows = np.r_[: len(order), index]
        return image, Truth(truth.classes[rows], masks, truth.matches[rows])
    rows = np.delete(np.arange(len(order)), index)
    image[binary_dilation(truth.masks[index], iterations=2) & ~truth.masks[rows].any(0)] = 255
    return image, Truth(truth.classes[rows], truth.masks[rows], truth.matches[rows])


def passau(folder: Path, truths: Path, model, part: str, alter: bool) -> list[Outcome]:
    parts, outcomes, hidden = passau_parts(folder), [], 0
    paths = [p for p in sorted(folder.glob("spreads/*")) if parts[p.name.split(".")[0]] == part]
    for number, path in enumerate(paths):
        picture, truth = path, load_truth(truths / f"{path.stem}.npz")
        if alter:
            picture, truth = altered(path, truth, gain := number % 2 == 0)
            if gain and truth.masks[:-1].any(0)[truth.masks[-1]].mean() > 0.5:
                hidden += 1
                continue
        cell, seconds = timed(picture, model)
        pairs = matched(mask_overlaps(cell, truth.masks), MASK_OVERLAP)
        outcomes.append(Outcome(cell, truth.classes, pairs, seconds))
    print(f"Left out, as the copy is over half hidden: {hidden}\n" * alter, end="")
    report(outcomes)
    return outcomes


def taichung(folder: Path, model, part: str) -> list[Outcome]:
    """Cells whose boxes disagree with their makers' count are scored only for structure."""
    parts, outcomes, cells = taichung_parts(folder), [], []
    for path, (row, classes, boxes) in read_boxes(folder).items():
        if parts[row["case"]] == part:
            cell, seconds = timed(path, model)
            cells.append((row, cell))
            overlaps = box_overlaps([call.piece.box for call in cell.calls], boxes)
            if row["karyotype"]:
                outcomes.append(Outcome(cell, classes, matched(overlaps, BOX_OVERLAP), seconds))
    report(outcomes)
    taichung_cases(cells)
    return outcomes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=("passau", "taichung"))
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", type=Path)
    parser.add_argument("--truth", type=Path, help="from spreads_truth.py")
    parser.add_argument("--part", choices=("train", "tune", "test"), default="test")
    parser.add_argument("--alter", action="store_true", help="give each cell a gain or a loss")
    given = parser.parse_args()
    if given.name == "passau":
        passau(given.folder, given.truth, load_model(given.model), given.part, given.alter)
    else:
        taichung(given.folder, load_model(given.model), given.part)


if __name__ == "__main__":
    main()
