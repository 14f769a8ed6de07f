"""Corrections files, as people keep and mix them."""

import csv
import shutil

import numpy as np
import pytest
from PIL import Image

import kindsort
from kindsort import InputError
from kindsort.chromosomes.cases.corrections import landmarks
from kindsort.chromosomes.io.cells import fingerprints_of
from kindsort.chromosomes.io.corrections import COLUMNS, REQUIRED
from kindsort.chromosomes.simulate import normal_classes, simulate_cell


@pytest.fixture(scope="module")
def singles(run):
    return run[2].parent / "singles"


@pytest.fixture
def rows(run, singles):
    """A checked cell, with its Y made an X."""
    fingerprints, rows = fingerprints_of(singles, ""), []
    for call in run[1].cells[1].calls:
        middle, *tips = landmarks(call.piece).round().astype(int)
        image, label = call.piece.image, call.label.replace("Y", "X")
        values = ["singles", image, *middle, *tips[call.flipped], label, "true"]
        rows.append(dict(zip(REQUIRED, values, strict=True)) | {"fingerprint": fingerprints[image]})
    return rows


def write(path, rows, columns=COLUMNS, separator=","):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, columns, delimiter=separator, extrasaction="ignore")
        writer.writeheader()
        writer.writerows(rows)
    return path


def verdict(source, *files):
    (cell,) = kindsort.karyotype(source, corrections=files).cells
    return cell.karyotype, cell.needs_review


@pytest.mark.parametrize("columns", [COLUMNS, REQUIRED])
def test_another_patients_corrections_are_refused(rows, tmp_path, columns):
    (other := tmp_path / "singles").mkdir()
    for index, image in enumerate(simulate_cell(normal_classes(True), np.random.default_rng(1))):
        Image.fromarray(image).save(other / f"{index:02}.png")
    with pytest.raises(InputError, match=r"other pictures|no such chromosome"):
        verdict(other, write(tmp_path / "corrections.csv", rows, columns))


def test_corrections_follow_their_pictures_to_new_names(rows, singles, tmp_path):
    renamed = shutil.copytree(singles, tmp_path / "renamed")
    (renamed / "45.png").rename(renamed / "00a.png")
    assert verdict(renamed, write(tmp_path / "corrections.csv", rows)) == ("46,XX", False)


def test_every_file_counts_and_the_last_wins(run, rows, singles, tmp_path, command):
    spread, (call, *_) = singles.with_name("spread.png"), run[1].cells[0].calls
    middle, tip, _ = landmarks(call.piece).round().astype(int)
    discarded = dict(
        zip(REQUIRED, ["spread", "spread.png", *middle, *tip, "discard", ""], strict=True)
    )
    slip = [rows[0] | {"label": "2"}, *rows[1:]]
    files = [write(tmp_path / f"{n}.csv", own) for n, own in enumerate([[discarded], slip, rows])]
    options = [part for file in files for part in ("--corrections", file)]
    done = command("karyotype", spread, singles, *options, "-o", tmp_path / "out")
    assert "spread: 45," in done.stdout and "singles: 46,XX\n" in done.stdout


def test_corrections_survive_a_spreadsheet(rows, singles, tmp_path):
    retyped = [row | {"label": f" {row['label'].lower()}", "checked": "TRUE"} for row in rows[::-1]]
    retyped[3] |= {"cell": "Singles\u200b", "centromere_index": "0,4"}
    path = write(tmp_path / "corrections.csv", [{}, *retyped, {}], separator=";")
    assert verdict(singles, path) == ("46,XX", False)


def test_a_cell_with_chromosomes_left_out_is_not_checked(rows, singles, tmp_path):
    assert verdict(singles, write(tmp_path / "corrections.csv", rows[1:])) == ("46,XX", True)


def test_overwriting_keeps_the_users_own_labelled_pictures(rows, singles, tmp_path):
    path, out = write(tmp_path / "corrections.csv", rows), tmp_path / "out"
    kindsort.karyotype(singles, out, corrections=path)
    (out / "labelled" / "mine.png").write_text("mine")
    kindsort.karyotype(singles, out, overwrite=True)
    assert [path.name for path in (out / "labelled").iterdir()] == ["mine.png"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"cell": "other", "fingerprint": "h0"}, "not among"),
        ({"x": 5000}, "no such"),
        ({"label": "25"}, "no label"),
        ({"checked": "?"}, "true or"),
        ({"state": "lost"}, "no state"),
        ({"change": "i(X)(q10)"}, "no change of 2"),
        ({"centromere_index": "40"}, "from 0 to 1"),
        ({"axis": "1 2 3"}, "not a line"),
        ({"axis": "1 2 9000 9000"}, "outside"),
    ],
)
def test_corrections_that_do_not_fit_are_refused(rows, singles, tmp_path, change, message):
    rows[1] |= change
    with pytest.raises(InputError, match=f"line 3.*{message}"):
        kindsort.karyotype(singles, tmp_path / "out", corrections=write(tmp_path / "c.csv", rows))
    assert not (tmp_path / "out").exists()
