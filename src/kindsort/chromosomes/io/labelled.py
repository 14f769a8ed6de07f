"""Reads a laboratory's labelled chromosomes: a labels.csv and the pictures that it names."""

from pathlib import Path

import numpy as np

from kindsort.chromosomes.classes import class_index
from kindsort.chromosomes.classifying.examples import Examples, summarise
from kindsort.chromosomes.io.images import read_grey
from kindsort.chromosomes.measuring.single import are_light, measure_single, rotated
from kindsort.chromosomes.sharing import over_cells
from kindsort.engine import Engine
from kindsort.tables import Table, read_table


def labels_file(path: Path) -> Path:
    """The table itself, given it or its folder."""
    return path / "labels.csv" if path.is_dir() else path


def read_examples(path: Path, engine: Engine, rotation_seed: int | None = None) -> Examples:
    """Measure the pictures in a table with `image` and `label`, and perhaps `cell` and `case`.

    A cell is by default a picture's folder, and a case a cell. With `rotation_seed`, each picture
    is first rotated at random.
    """
    table = read_table(labels_file(path), ["image", "label"])
    classes = read_classes(table)
    files = [table.path.parent / name.replace("\\", "/") for name in table.filled("image")]
    if len(set(files)) < len(files):
        last = {file: row for row, file in enumerate(files)}
        row = next(row for row, file in enumerate(files) if last[file] != row)
        raise table.error(last[files[row]], f"{files[row]} is listed twice", "Drop one row")
    cells = np.array(table.keys("cell") if "cell" in table else [str(f.parent) for f in files])
    cases = np.array(table.keys("case")) if "case" in table else cells
    angles = np.zeros(len(files))
    if rotation_seed is not None:
        angles = np.random.default_rng(rotation_seed).uniform(0, 360, len(files))
    # Laboratories number the cells of each case from 1.
    _, cells = np.unique(np.stack([cases, cells], 1), axis=0, return_inverse=True)
    members = np.split(np.argsort(cells, kind="stable"), np.bincount(cells).cumsum()[:-1])
    # Measuring is about half of karyotyping.
    measured = over_cells(engine, len(files) / 46 / 2)(
        _measure_cell,
        [[files[row] for row in rows] for rows in members],
        [angles[r] for r in members],
    )
    rows = np.concatenate(members)
    strips, sizes, descent = map(np.concatenate, zip(*measured, strict=True))
    return Examples(strips, sizes, descent, classes[rows], cells[rows], cases[rows])


def read_classes(table: Table) -> np.ndarray:
    """The `label` column as class indices."""
    classes = [class_index(text) for text in table.filled("label")]
    if None in classes:
        row = classes.index(None)
        raise table.error(row, f"{table['label'][row]!r} is no label", "Use 1 to 22, X or Y")
    return np.array(classes)


def _measure_cell(files: list[Path], angles: np.ndarray) -> tuple[np.ndarray, ...]:
    images = [read_grey(file) for file in files]
    light = are_light(images)
    return summarise(
        [
            measure_single(rotated(image, angle, light) if angle else image, light, file)[0]
            for image, angle, file in zip(images, angles, files, strict=True)
        ]
    )
