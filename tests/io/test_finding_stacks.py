"""The right stacks are read, the user can see which, and subsets keep their way to them."""

import json
import ntpath
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import kindsort
from kindsort import InputError, read_particles
from kindsort.particles.io.for_relion import name_for_relion


def test_a_lost_stack_is_not_taken_from_another_folder(project, tmp_path):
    names = [name for n in "abc" for name in project.write_stack(f"{n}.mrcs", project.images[:100])]
    star = project.write_star(rows=project.rows.assign(rlnImageName=names))
    (project.folder / "c.mrcs").rename(tmp_path / "c.mrcs")
    with pytest.raises(InputError, match=r"c\.mrcs is missing"):
        read_particles(star)


def test_the_stack_that_was_read_is_shown_and_recorded(project, tmp_path):
    stack = project.stack.rename(tmp_path / "particles.mrcs")
    assert kindsort.describe(project.star).facts["Stacks"] == f"1, all found: {stack}"
    kindsort.classify2d(project.star, tmp_path / "run", classes=1, align="none")
    assert json.loads((tmp_path / "run" / "run.json").read_text())["stacks"] == [str(stack)]


SOURCES = {
    "star": lambda one: one.star,
    "old.star": lambda one: one.write_star30(),
    "downloaded.star": lambda one: one.write_star(
        rows=one.rows.assign(rlnImageName=one.rows.rlnImageName.str.replace("@", "@/gone/"))
    ),
    "cs": lambda one: one.write_cs(),
    "xmd": lambda one: one.write_xmipp(),
}


@pytest.mark.parametrize("kind", SOURCES)
def test_a_subset_finds_its_stack_from_anywhere(project, run_of, tmp_path, kind):
    run, far = run_of(SOURCES[kind](project)), tmp_path / "far"
    far.mkdir()
    project.write_stack("../far/particles.mrcs", -project.images)  # another set's
    files = kindsort.select(run, far / f"subset.{kind}", classes=[2]).files
    subsets = [path for path in files if path.suffix != ".csg"]
    if kind.endswith("star"):
        subsets += kindsort.select(subsets[0], tmp_path / "again.star").files
        copy = shutil.copy(run / "particles.star", far)
        assert np.array_equal(read_particles(copy).read(), project.images)
    for subset in subsets:
        assert np.array_equal(read_particles(subset).read(), project.images[1::3])


def test_a_subset_within_the_project_states_no_path(project, run_of):
    subset = kindsort.select(run_of(project.star), project.folder / "Select" / "a.star").files[0]
    assert project.folder.name not in subset.read_text()


def test_relion_reads_past_the_stated_folder(project, relion, tmp_path):
    name = project.write_star30().name
    folder = project.folder.rename(tmp_path / "data_2 é")
    kindsort.select(folder / name, subset := tmp_path / "a.star")
    assert read_particles(subset).project_folder == folder
    relion("reconstruct", "--i", subset, "--o", "map.mrc", "--pad", 1, cwd=folder)
    assert (folder / "map.mrc").is_file()


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
@pytest.mark.parametrize("given", ["table", "stack"])
def test_latin_1_names(project, command, tmp_path, given):
    name = os.fsdecode(b"caf\xe9")
    project.star.write_bytes(project.star.read_bytes().replace(b"@particles.", b"@caf\xe9."))
    for path in (project.star, project.stack):
        path.rename(path.with_stem(name))
    folder = project.folder.rename(tmp_path / name)
    source, run = folder / f"{name}.{'star' if given == 'table' else 'mrcs'}", folder / name
    kindsort.classify2d(source, run, classes=1, align="none")
    assert r"caf\xe9.mrcs" in (run / "particles.csv").read_text(encoding="utf-8")
    assert r"caf\xe9" in (run / "report.html").read_text(encoding="utf-8")
    assert json.loads((run / "run.json").read_bytes())["inputs"] == [str(source)]
    assert command("select", run, "-o", subset := tmp_path / f"{name}.star").returncode == 0
    assert np.array_equal(read_particles(subset).read(), project.images)


def test_a_stack_on_another_drive_keeps_its_full_name(monkeypatch):
    monkeypatch.setattr(os.path, "relpath", lambda path: ntpath.relpath(path, "C:\\work"))
    monkeypatch.setattr(Path, "absolute", lambda path: path)
    assert name_for_relion(Path("D:\\data\\a.mrcs")) == "D:\\data\\a.mrcs"
