import csv
from dataclasses import asdict, replace

import numpy as np
import pytest
from PIL import Image

import kindsort
from kindsort import InputError
from kindsort.chromosomes.classes import CENTROMERE_INDEX, GROUP_OF, GROUPS, LABELS
from kindsort.chromosomes.classifying import training
from kindsort.chromosomes.measuring import centromere
from kindsort.chromosomes.simulate import normal_classes, simulate_cell
from kindsort.output import write_csv


def reverse_banded(classes, rng):
    """Dark and pale bands exchanged, which the shipped model has never seen."""
    images = [image.astype(int) for image in simulate_cell(classes, rng, 0.45)]
    return [np.where(each < 200, 200 - each, 255).astype(np.uint8) for each in images]


@pytest.fixture(scope="module", autouse=True)
def short_training():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(training, "_MOST_COPIES", 2)
        patch.setattr(centromere, "_STEPS", 150)
        yield


@pytest.fixture(scope="module")
def labels(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("laboratory"), np.random.default_rng(0)
    lines = ["Our cells", "Image;Label"]
    for cell in range(8):
        (folder / str(cell)).mkdir()
        classes = normal_classes(male=cell > 0)
        for index, image in enumerate(reverse_banded(classes, rng)):
            Image.fromarray(image).save(folder / f"{cell}/{index}.png")
            lines.append(f"{cell}\\{index}.png;{LABELS[classes[index]].lower()}")
    (folder / "labels.csv").write_text("\n".join(lines))
    return folder / "labels.csv"


def right_of_46(model, draw):
    classes = normal_classes(male=True)
    (cell,) = kindsort.karyotype([draw(classes, np.random.default_rng(9))], model=model).cells
    return sum(call.label == LABELS[index] for call, index in zip(cell.calls, classes, strict=True))


def test_a_new_model_learns_another_banding(labels, tmp_path):
    assert right_of_46(None, reverse_banded) < 35
    kindsort.train_chromosomes(labels, tmp_path / "own.npz")
    assert right_of_46(tmp_path / "own.npz", reverse_banded) == 46
    with pytest.raises(InputError, match="exists"):
        kindsort.train_chromosomes(labels, tmp_path / "own.npz")


def test_the_number_of_threads_changes_no_bit_of_a_model(labels):
    few = labels.with_name("few.csv")
    few.write_text("\n".join(labels.read_text().splitlines()[:48]))
    one, two = (kindsort.train_chromosomes(few, update="shipped", threads=n) for n in (1, 2))
    np.testing.assert_equal(asdict(one), asdict(two))


def test_an_updated_model_learns_the_new_and_keeps_the_old(labels):
    model = kindsort.train_chromosomes(labels, update="shipped")
    assert list(model.bandings) == ["G", "Q"]
    assert right_of_46(model, reverse_banded) >= 44
    assert right_of_46(model, simulate_cell) >= 44


def test_cross_validation_answers_each_chromosome_once(labels, tmp_path):
    result = kindsort.evaluate_chromosomes(labels, tmp_path / "out", folds=2)
    wrong, total = result.figures()["Wrong class, assigned within the cell"]
    assert total == 8 * 46
    assert wrong <= 8
    assert result.confusions()["Assigned within the cell"].trace() == total - wrong
    assert "Each alone" in (tmp_path / "out" / "report.html").read_text()


def test_figures_count_a_wrong_cell_that_is_not_flagged(labels):
    result = kindsort.evaluate_chromosomes(labels, model="shipped")
    assert result.figures()["Cells wrong and not flagged"] == (0, 8)
    result.cells[0] = replace(result.cells[0], right=np.array([False]), flagged=np.array([False]))
    assert result.figures()["Cells wrong and not flagged"] == (1, 8)


def test_a_case_is_never_split():
    cases = np.random.default_rng(0).integers(20, size=500)
    fold = training.folds(cases, 5, np.random.default_rng(0))
    assert len(set(zip(cases, fold, strict=True))) == 20
    assert set(fold) == set(range(5))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("0/0.png,1\n0/1.png,2", "too few examples of 1, 2, 3"),
        ("0/0.png,1\n0/1.png,mar", "line 3: 'mar' is no label"),
        ("0/0.png,1\n0/0.png,2", "line 3: .* listed twice"),
        ("0/none.png,1", "none.png: there is no such file"),
    ],
)
def test_unusable_labels_say_why(labels, rows, message):
    labels.with_name("bad.csv").write_text(f"image,label\n{rows}")
    with pytest.raises(InputError, match=message):
        kindsort.train_chromosomes(labels.with_name("bad.csv"))


def measurements(path, seed, cells=12, share=0.7):
    """Incomplete cells, each at its own magnification, with textbook lengths."""
    lengths = np.array([84, 80, 68, 63, 61, 59, 54, 49, 48, 46, 46, 47, 37, 36, 35, 34, 33, 29, 27,
                        26, 19, 20, 51, 22])  # fmt: skip
    rng = np.random.default_rng(seed)
    classes, cell = np.tile(normal_classes(male=True), cells), np.repeat(np.arange(cells), 46)
    classes, cell = np.array([classes, cell])[:, rng.random(len(cell)) < share]
    noise = rng.normal(0, 0.015, (3, len(cell)))
    columns = {
        "cell": cell,
        "label": np.take(LABELS, classes),
        "Length": lengths[classes] * np.exp(noise[0]) * rng.uniform(0.5, 2, cells)[cell],
        "Centromere index": 100 * (CENTROMERE_INDEX[classes] + noise[1]),
        "Density": 80 * np.exp(noise[2]),
    }
    write_csv(path, {name: values.tolist() for name, values in columns.items()})
    return np.take(GROUPS, GROUP_OF[classes])


def test_denver_groups_from_a_table(tmp_path):
    truth = measurements(tmp_path / "new.csv", 0)
    measurements(tmp_path / "known.csv", 1)
    assert (kindsort.denver(tmp_path / "new.csv").groups == truth).mean() > 0.9
    kindsort.denver(tmp_path / "new.csv", tmp_path / "out", train=tmp_path / "known.csv")
    rows = csv.DictReader((tmp_path / "out" / "chromosomes.csv").read_text().splitlines())
    assert ([row["group"] for row in rows] == truth).mean() > 0.98


def test_the_protocol_compares_three_classifiers(tmp_path, command):
    truth = measurements(tmp_path / "known.csv", 1)
    assert command("denver-protocol", "known.csv", "-o", "out", cwd=tmp_path).returncode == 0
    figures = list(csv.DictReader((tmp_path / "out" / "figures.csv").read_text().splitlines()))
    assert [(float(row["percent"]) < 5, int(row["of"])) for row in figures] == [
        (True, len(truth))
    ] * 3
    assert len((tmp_path / "out" / "confusion.csv").read_text().splitlines()) == 1 + 3 * 7


def test_the_protocol_measures_pictures(labels):
    wrong, total = kindsort.denver_protocol(labels).figures()["Wrong group, RBF network"]
    assert wrong < 0.15 * total
