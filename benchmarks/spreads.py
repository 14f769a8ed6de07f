"""Scores karyotyping on whole spreads.

    python benchmarks/spreads.py passau PASSAU_FOLDER MODEL --truth TRUTH_FOLDER
    python benchmarks/spreads.py taichung TAICHUNG_FOLDER MODEL

MODEL must not have seen the spreads' cases. The half that is set aside is scored, or with --tuning
the other. For Taichung, the model is then updated on the tuning half and scored again.
"""

import argparse
import csv
import tempfile
import time
from pathlib import Path

import numpy as np
from scipy.ndimage import binary_dilation
from scipy.optimize import linear_sum_assignment
from spreads_truth import SURE_MATCH, Truth, box_overlaps, is_set_aside, load_truth

import kindsort
from kindsort.chromosomes.cases.corrections import landmarks
from kindsort.chromosomes.classes import LABELS
from kindsort.chromosomes.classifying.cell import Cell
from kindsort.chromosomes.io.corrections import REQUIRED
from kindsort.chromosomes.io.images import read_grey
from kindsort.chromosomes.io.labelled import read_classes
from kindsort.chromosomes.io.model_file import load_model
from kindsort.chromosomes.nomenclature import iscn
from kindsort.tables import read_table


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


def report(cells: list[Cell], classes: list[np.ndarray], pairs: list[dict[int, int]]) -> None:
    total, found = sum(map(len, classes)), sum(map(len, pairs))
    labelled = sum(
        cell.calls[call].label == LABELS[own[true]]
        for cell, own, pair in zip(cells, classes, pairs, strict=True)
        for call, true in pair.items()
    )
    truths = np.array([iscn(own) for own in classes])
    right = truths == [cell.karyotype for cell in cells]
    flagged = np.array([cell.needs_review for cell in cells])
    changed = ~np.isin(truths, ("46,XX", "46,XY"))
    print(f"{len(cells)} cells, {total} chromosomes, {sum(len(c.calls) for c in cells)} called")
    print(f"  found {found / total:.1%}, found and rightly labelled {labelled / total:.1%}")
    print(f"  karyotype right {right.sum()} ({right.mean():.1%}), flagged {flagged.sum()}")
    print(f"  of {changed.sum()} cells that are not 46,XX or 46,XY, right {right[changed].sum()}")
    print(f"  wrong and unflagged {(~right & ~flagged).sum()}")


def run(pictures: list[Path] | list[np.ndarray], model) -> list[Cell]:
    model = load_model(model)
    kindsort.karyotype(pictures[0], model=model)  # loads the compiled kernels
    cells, seconds = [], []
    for picture in pictures:
        start = time.process_time()
        cells += kindsort.karyotype(picture, model=model, threads=1).cells
        seconds.append(time.process_time() - start)
    print(f"CPU-seconds a spread: mean {np.mean(seconds):.2f}, most {max(seconds):.2f}")
    return cells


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


def passau(paths: list[Path], model: Path, folder: Path, alter: bool) -> None:
    pictures, truths = paths, [load_truth(folder / f"{path.stem}.npz") for path in paths]
    if alter:
        gains = np.arange(len(paths)) % 2 == 0
        pictures, truths = zip(*map(altered, paths, truths, gains), strict=True)
    cells = run(pictures, model)
    pairs = [matched(mask_overlaps(c, t.masks), 0.7) for c, t in zip(cells, truths, strict=True)]
    report(cells, [truth.classes for truth in truths], pairs)
    unsure = sum((truth.matches < SURE_MATCH).sum() for truth in truths)
    print(f"  {unsure} crops were not surely registered; they are scored all the same")


def taichung(paths: list[Path], others: list[Path], model: Path, folder: Path) -> None:
    table = read_table(folder / "boxes.csv", ["image", "label", "xmin", "ymin", "xmax", "ymax"])
    names, labels = np.array([Path(name).stem for name in table["image"]]), read_classes(table)
    boxes = np.column_stack([table.numbers(name) for name in ("xmin", "ymin", "xmax", "ymax")])

    def pair(cell: Cell, least: float) -> dict[int, int]:
        return matched(
            box_overlaps([call.piece.box for call in cell.calls], boxes[names == cell.name]), least
        )

    def score(cells: list[Cell]) -> None:
        report(cells, [labels[names == c.name] for c in cells], [pair(c, 0.5) for c in cells])

    score(run(paths, model))
    # The boxes stand in for a person at the review view, who relabels and discards.
    rows = [REQUIRED]
    for cell in kindsort.karyotype(others, model=model, threads=1).cells:
        known, own = pair(cell, 0.7), labels[names == cell.name]
        for index, call in enumerate(cell.calls):
            middle, *tips = landmarks(call.piece).round()
            label = LABELS[own[known[index]]] if index in known else "discard"
            rows.append((cell.name, call.piece.image, *middle, *tips[call.flipped], label, True))
    with tempfile.TemporaryDirectory() as scratch:
        corrections, output = Path(scratch, "corrections.csv"), Path(scratch, "run")
        with corrections.open("w", newline="") as file:
            csv.writer(file).writerows(rows)
        kindsort.karyotype(others, output, model=model, corrections=corrections, threads=1)
        updated = kindsort.train_chromosomes(output / "labelled", update=model, threads=1)
    print(f"After training on the {len(others)} other spreads:")
    score(run(paths, updated))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=("passau", "taichung"))
    parser.add_argument("folder", type=Path)
    parser.add_argument("model", type=Path)
    parser.add_argument("--truth", type=Path, help="from spreads_truth.py")
    parser.add_argument("--tuning", action="store_true")
    parser.add_argument("--alter", action="store_true", help="give each cell a gain or a loss")
    arguments = parser.parse_args()
    spreads = sorted((arguments.folder / "spreads").iterdir())
    paths = [path for path in spreads if is_set_aside(path.stem) != arguments.tuning]
    if arguments.name == "passau":
        passau(paths, arguments.model, arguments.truth, arguments.alter)
    else:
        # With --tuning, the spreads that are set aside stay unseen.
        others = paths[1::2] if arguments.tuning else [p for p in spreads if p not in paths]
        taichung([p for p in paths if p not in others], others, arguments.model, arguments.folder)


if __name__ == "__main__":
    main()
