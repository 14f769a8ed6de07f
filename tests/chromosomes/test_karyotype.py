import csv
import io
import json
import tarfile

import numpy as np
import pytest
from PIL import Image
from skimage import data

import kindsort
from kindsort import InputError
from kindsort.chromosomes.classes import LABELS, X
from kindsort.chromosomes.io.model_file import SHIPPED, load_model
from kindsort.chromosomes.io.weights import NETWORK, SCORERS, STRUCTURE
from kindsort.chromosomes.simulate import normal_classes, simulate_cell, simulate_chromosome
from kindsort.report.karyogram import karyogram_png, uprights

TRISOMY = [*normal_classes(male=True), 20]


@pytest.fixture(scope="module")
def images():
    return simulate_cell(TRISOMY, np.random.default_rng(0))


def save(folder, images):
    folder.mkdir()
    for index, image in enumerate(images):
        Image.fromarray(image).save(folder / f"{index:02}.png")
    return folder


def on_one_sheet(images):
    step = 8 + max(max(image.shape) for image in images)
    sheet = np.full((7 * step, 7 * step), 255, np.uint8)
    for index, image in enumerate(images):
        y, x = 4 + step * (index // 7), 4 + step * (index % 7)
        sheet[y : y + image.shape[0], x : x + image.shape[1]] = image
    return sheet


def rows_of(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def labels_of(cell):
    return [LABELS.index(call.label) for call in cell.calls]


def test_the_command_keeps_good_cells_beside_bad_ones(tmp_path, images, command):
    save(tmp_path / "good.1", images)
    save(tmp_path / "holed", images)
    (tmp_path / "holed" / "46.png").write_text("not a picture")
    Image.fromarray(255 - on_one_sheet(images)).save(tmp_path / "<b>sheet.png")
    Image.new("L", (300, 300), 200).save(tmp_path / "blank.png")
    done = command(
        "karyotype", "good.1/", "holed", "<b>sheet.png", "blank.png", "-o", "out", cwd=tmp_path
    )
    assert done.returncode == 1
    out = tmp_path / "out"
    cells = rows_of(out / "cells.csv")
    assert [(row["cell"], row["karyotype"]) for row in cells] == [
        ("good.1", "47,XY,+21"),
        ("holed", ""),
        ("<b>sheet", "47,XY,+21"),
        ("blank", ""),
    ]
    assert all(float(row["confidence"]) > 0.95 for row in cells[::2])
    assert all(row["needs_review"] == "true" for row in cells[1::2])
    assert "46.png" in cells[1]["reason"]
    assert "blank.png" in cells[3]["reason"]
    rows = rows_of(out / "chromosomes.csv")[:47]
    assert [row["label"] for row in rows] == [LABELS[index] for index in TRISOMY]
    assert "".join(row["group"] for row in rows[:22]) == "AAABBCCCCCCCDDDEEEFFGG"
    assert sum(row["measured_group"] == row["group"] for row in rows) >= 40
    assert (out / "karyogram_good.1.png").is_file()
    page = (out / "report.html").read_text()
    assert "<b>sheet" not in page
    assert "not for diagnosis" in page


@pytest.mark.parametrize("pixels_per_megabase", [0.35, 2.0])
def test_any_magnification(pixels_per_megabase):
    classes = [*normal_classes(male=True), X]
    images = simulate_cell(classes, np.random.default_rng(1), pixels_per_megabase)
    (cell,) = kindsort.karyotype([images]).cells
    assert (labels_of(cell), cell.karyotype) == (classes, "47,XXY")


@pytest.mark.parametrize("kept", [[6], [0, 20], [12, 13, 15, 17, 18, 19, 20, 21]])
def test_incomplete_cells_get_classes_but_no_karyotype(images, kept):
    (cell,) = kindsort.karyotype([[images[index] for index in kept]]).cells
    assert (labels_of(cell), cell.karyotype, cell.needs_review) == (kept, "", True)


def test_a_second_chromosome_in_one_picture_is_not_dropped_silently(images):
    both = on_one_sheet([images[0], images[-1]])[:200, :400]
    (cell,) = kindsort.karyotype([[both, *images[1:-1]]]).cells
    assert cell.karyotype == "46,XY"
    assert cell.reasons == ["picture 1 holds a second object, which was left out"]


def test_other_pictures_get_no_karyotype():
    rng = np.random.default_rng(0)
    photo = data.camera()
    cells = {
        "photo": photo,
        "coins": data.coins(),
        "patches": [photo[y : y + 60, x : x + 40] for y, x in rng.integers(100, 440, (46, 2))],
        "noise": list(rng.random((46, 60, 30))),
    }
    for cell in kindsort.karyotype(cells).cells:
        assert (cell.karyotype, cell.needs_review) == ("", True), cell.name


@pytest.mark.parametrize("degrees", [0, 100, 180, 290])
def test_the_karyogram_turns_the_p_arm_up(degrees):
    image = simulate_chromosome(3, np.random.default_rng(0), degrees=degrees)
    (call,) = kindsort.karyotype([[image]]).cells[0].calls
    ((tile, centromere),) = uprights([call])
    widths = (tile > 0.15).sum(1)
    assert len(tile) > 4 * tile.shape[1]
    assert abs(10 + widths[10:-10].argmin() - centromere) <= 4
    assert centromere / len(tile) == pytest.approx(0.29, abs=0.04)


def test_only_doubtful_chromosomes_are_marked(images):
    def coloured(images):
        (cell,) = kindsort.karyotype([images]).cells
        png = karyogram_png(cell, uprights(cell.calls))
        return np.ptp(np.asarray(Image.open(io.BytesIO(png)).convert("RGB"))[50:], axis=2).any()

    assert not coloured(images)
    assert coloured([*images[:-1], np.where(images[11] < 230, 120, 255)])


def test_a_damaged_model_is_refused(tmp_path):
    whole, arrays = SHIPPED.read_bytes(), dict(np.load(SHIPPED))
    assert sum(path.stat().st_size for path in (SHIPPED, NETWORK, SCORERS, STRUCTURE)) < 15e6
    (tmp_path / "cut.npz").write_bytes(whole[:100_000])
    (tmp_path / "flipped.npz").write_bytes(whole[:500_000] + b"1234" + whole[500_004:])
    (tmp_path / "empty.npz").touch()
    np.savez(tmp_path / "other.npz", values=[1])
    np.savez(tmp_path / "shape.npz", **arrays | {"0.denver.metric": np.eye(2)})
    np.savez(tmp_path / "nan.npz", **arrays | {"1.in_cell.temperature": np.nan})
    np.savez(tmp_path / "encoder.npz", **arrays | {"encoder.0": arrays["encoder.0"][:9999]})
    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match="damaged"):
            load_model(path)
    settings = json.dumps(json.loads(str(arrays["settings"])) | {"format": 99})
    np.savez(tmp_path / "new.npz", **arrays | {"settings": settings})
    with pytest.raises(InputError, match="newer"):
        load_model(tmp_path / "new.npz")


def test_real_q_banded_cells(shared_data, tmp_path):
    # The shipped model has seen these: this checks the wiring, not the accuracy.
    with tarfile.open(shared_data / "chromosomes" / "bioimlab.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    rows = rows_of(tmp_path / "bioimlab" / "labels.csv")[:92]
    folders = dict.fromkeys((tmp_path / "bioimlab" / row["image"]).parent for row in rows)
    cells = kindsort.karyotype(list(folders)).cells
    assert [cell.banding for cell in cells] == ["Q", "Q"]
    assert [call.label for cell in cells for call in cell.calls] == [row["label"] for row in rows]


def test_processes_give_what_threads_give(images, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cells = [save(tmp_path / "cell", images).name, "missing.png"]
    threads = kindsort.karyotype(cells, threads=2)
    monkeypatch.setattr("kindsort.chromosomes.sharing._WORTH_PROCESSES", 0)
    processes = kindsort.karyotype(cells, "out", threads=2)
    assert processes.cell_table() == threads.cell_table()
    assert processes.chromosome_table()["label"] == threads.chromosome_table()["label"]
