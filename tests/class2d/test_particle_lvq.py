import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from kindsort import InputError, apply_lvq, train_lvq
from kindsort.jobs.lvq_labels import labels_of
from kindsort.particles.io.mrc import write_mrc
from kindsort.particles.io.read import read_particles

NAMES = np.array(["=apo", "<b>bound</b>"])


def ligand_stack(flat, seed):
    beads = flat.beads(0)
    return flat.stack([beads, np.append(beads, [0.1j] * 3)], 200, shift=0, spin=False, seed=seed)


@pytest.fixture(scope="module")
def trained(flat, tmp_path_factory):
    stack, folder = ligand_stack(flat, 0), tmp_path_factory.mktemp("lvq") / "run"
    return folder, train_lvq(stack.images, folder, labels=NAMES[stack.labels], pixel_size=4)


def test_held_out_accuracy_and_names_that_stay_text(trained):
    folder, result = trained
    assert result.accuracy > 0.95 and 48 <= result.confusion.sum() <= 50
    assert result.model.features.sorter is None
    assert "<b>bound" not in (folder / "report.html").read_text()
    assert pd.read_csv(folder / "confusion.csv")["label"].tolist() == ["<b>bound</b>", "'=apo"]


def test_saved_model_labels_new_particles_of_other_contrast(trained, flat, tmp_path):
    folder, result = trained
    stack = ligand_stack(flat, 1)
    found = apply_lvq(500 - 20 * stack.images, folder, tmp_path / "out")
    assert (found.labels == NAMES[stack.labels]).mean() > 0.96
    same = apply_lvq(stack.images, result.model)
    assert found.probabilities == pytest.approx(same.probabilities, abs=1e-3)
    assert len(pd.read_csv(tmp_path / "out" / "particles.csv")) == 200


@pytest.mark.parametrize("rule", ["margin", "lvq1"])
def test_fixed_training_size_tests_on_all_the_rest(flat, rule):
    stack = ligand_stack(flat, 2)
    result = train_lvq(stack.images, labels=stack.labels, train_per_label=30, rule=rule)
    assert result.confusion.sum() == 140 and result.accuracy > 0.95


def test_random_labels_are_not_learned(flat):
    labels = np.random.default_rng(5).integers(2, size=200)
    assert (
        train_lvq(ligand_stack(flat, 3).images, labels=labels, train_per_label=40).accuracy < 0.65
    )


def test_model_of_the_first_format_still_works(flat):
    """The file was trained, with alignment, on other images of these two molecules."""
    stack = flat.stack([flat.beads(0), flat.beads(1)], 40, seed=1)
    found = apply_lvq(stack.images, Path(__file__).parents[1] / "stored" / "lvq_aligned.npz")
    assert found.labels.astype(int).tolist() == stack.labels.tolist()


def test_unlike_particles_are_refused(trained):
    with pytest.raises(InputError, match="box is 32 pixels, and the model's 40"):
        apply_lvq(np.zeros((3, 32, 32)), trained[0])
    with pytest.raises(InputError, match="pixels are 2 Angstrom"):
        apply_lvq(np.zeros((3, 40, 40)), trained[0], pixel_size=2)


def test_damaged_and_newer_models_are_refused(trained, tmp_path):
    whole, path = trained[0] / "model.npz", tmp_path / "model.npz"
    arrays = dict(np.load(whole))
    newer = json.dumps(json.loads(str(arrays["settings"])) | {"format": 99})
    for change, message in (({"scales": np.ones(3)}, "damaged"), ({"settings": newer}, "newer")):
        np.savez(path, **arrays | change)
        with pytest.raises(InputError, match=message):
            apply_lvq(np.zeros((3, 40, 40)), path)
    path.write_bytes(whole.read_bytes()[:2000])
    with pytest.raises(InputError, match="damaged"):
        apply_lvq(np.zeros((3, 40, 40)), path)


@pytest.fixture
def read_labels(tmp_path):
    write_mrc(tmp_path / "p.mrcs", np.zeros((9, 16, 16)), 2.0)

    def read(text):
        (tmp_path / "labels.csv").write_text(text)
        return labels_of(read_particles(tmp_path / "p.mrcs"), tmp_path / "labels.csv", "")

    return read


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("image,label", "{},{}"),
        ("image,label", "{}.0,{}"),
        ("My labels\nrlnImageName;Class", "{:06d}@elsewhere/p.mrcs;{}"),
    ],
)
def test_label_files_as_people_write_them(read_labels, header, row):
    labels = ["b", "a", "B", "A", "b", "a", "NaN", "b", "a"]
    rows = [row.format(number, label) for number, label in enumerate(labels, 1)]
    names, indices, left_out = read_labels("\n".join([header, *reversed(rows)]))
    assert left_out == {"with no label": 1}
    assert names == ("a", "b") and indices.tolist() == [1, 0, 1, 0, 1, 0, -1, 1, 0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("image,label\n10,a", "line 2: 10 names no image"),
        ("image,label\n0,a", "line 2: 0 names no image"),
        ("image,label\n1,a\n1,b", "line 3: 1 is already 'a'"),
        ("image,label\n1,a\n2,a", "1 different label"),
        ("image,label\n1,a\n2,b", "Label at least 4"),
        ("image,kind\n1,a", "no column named label"),
    ],
)
def test_bad_label_file_is_explained(read_labels, text, message):
    with pytest.raises(InputError, match=message):
        read_labels(text)


def test_na_is_a_label_and_every_particle_left_out_is_counted(flat, tmp_path):
    write_mrc(tmp_path / "p.mrcs", ligand_stack(flat, 1).images[:50], 2.0)
    labels = ["HA", "NA"] * 20 + ["Na", "", "N/A"]
    rows = "".join(f"{number},{label}\n" for number, label in enumerate(labels, 1))
    (table := tmp_path / "labels.csv").write_text(f"image,label\n{rows}")
    found = train_lvq(tmp_path / "p.mrcs", tmp_path / "model", labels=table, align="none")
    assert found.model.labels == ("HA", "NA")
    assert found.left_out == {"not in the label file": 7, "with no label": 2}
    page = (tmp_path / "model" / "report.html").read_text(encoding="utf-8")
    assert "Left out: 7 not in the label file, 2 with no label." in page


def test_class_0_and_nearly_empty_classes_are_no_labels():
    particles = read_particles(np.zeros((20, 16, 16)))
    table = particles.table.with_columns({"rlnClassNumber": [0] * 5 + [1] * 6 + [2] * 6 + [3] * 3})
    names, _, left_out = labels_of(replace(particles, table=table), None, "rlnClassNumber")
    assert names == ("1", "2")
    assert left_out == {"set aside in class 0": 5, "in classes of under 4": 3}


def test_copies_of_an_image_stay_on_one_side_of_the_test(flat):
    particles = read_particles(ligand_stack(flat, 1).images[:120])[np.repeat(np.arange(120), 4)]
    labels = np.repeat(np.random.default_rng(0).integers(1, 3, 120), 4)
    assert train_lvq(particles, labels=labels, align="none").accuracy < 0.75
