"""What a run says of junk, copies and doubts, in each place that a user looks."""

import json
from dataclasses import replace

import mrcfile
import numpy as np
import pandas as pd
import pytest
import starfile

import kindsort
from kindsort.jobs.classify3d import _findings
from kindsort.particles.class3d.selection import ModelSelection
from kindsort.particles.io.mrc import write_mrc
from kindsort.report.states import write_report

BLANK, NOISE, UNALIGNED, COPIED = np.r_[0:10], np.r_[10:70], np.r_[70:90], np.r_[100:120]


@pytest.fixture(scope="module")
def spoilt(tmp_path_factory, command):
    """A run on 600 particles, of which 90 are useless, and on 20 copies in the other half set."""
    folder = tmp_path_factory.mktemp("spoilt") / "set"
    made = kindsort.simulate(folder, particles=600, box=32, snr=1.5, seed=3)
    with mrcfile.mmap(folder / "particles.mrcs", "r+") as mrc:
        mrc.data[BLANK] = 0
        mrc.data[NOISE] = np.random.default_rng(0).normal(size=(len(NOISE), 32, 32))
    tables = starfile.read(made.star)
    rows = tables["particles"].assign(rlnRandomSubset=np.arange(600) % 2 + 1)
    rows.loc[UNALIGNED, rows.filter(regex="rlnAngle|rlnOrigin").columns] = 0
    copies = rows.loc[COPIED].assign(rlnRandomSubset=lambda own: 3 - own.rlnRandomSubset)
    starfile.write(tables | {"particles": pd.concat([rows, copies])}, made.star)
    write_mrc(folder / "mask.mrc", np.pad(np.ones((24,) * 3), 4), 10)
    options = "--mask", folder / "mask.mrc", "--poses", "keep"
    done = command("classify3d", made.star, "-o", folder / "run", *options)
    return folder / "run", done.stdout


def test_tables_record_and_terminal_agree_with_the_truth(spoilt):
    run, printed = spoilt
    table = pd.read_csv(run / "particles.csv", keep_default_na=False)
    truth = ["blank"] * 10 + ["misfit"] * 60 + ["unaligned"] * 20 + [""] * 530
    assert (table.aside.replace("empty", "misfit") == truth).mean() > 0.99
    assert ((table["class"] == 0) == (table.aside != "")).all()
    assert abs(table.fit[NOISE].mean()) < 0.1 and abs(table.fit[90:].mean() - 1) < 0.1
    found = json.loads((run / "run.json").read_text())["found"]
    assert found["aside"] == table.aside[table.aside != ""].value_counts().to_dict()
    assert (found["kind"], found["states"], found["copies"]) == ("discrete", 2, 20)
    assert "10 blank, 20 unaligned" in printed
    assert len(found["warnings"]) == 1 and f"Warning: {found['warnings'][0]}" in printed


def test_relion_reads_class_0_and_copies_share_a_half(spoilt, relion, tmp_path):
    run, _ = spoilt
    kindsort.select(run, tmp_path / "all.star", classes="0-2", with_results=True)
    for path in (run / "particles.star", tmp_path / "all.star"):
        rows = starfile.read(path)["particles"]
        assert not rows.rlnClassNumber[:10].any() and len(rows) == 620
        assert (rows.groupby("rlnImageName").rlnRandomSubset.nunique() == 1).all()
    line = "--i", run / "particles.star", "--o", tmp_path / "map.mrc", "--ctf", "--class", 1
    relion("reconstruct", *line, cwd=run.parent)
    theirs, ours = mrcfile.read(tmp_path / "map.mrc"), mrcfile.read(run / "class_001.mrc")
    assert np.corrcoef(theirs.ravel(), ours.ravel())[0, 1] > 0.9


@pytest.mark.parametrize("inside", ["", "particles.star"])
def test_select_gives_class_0_only_when_it_is_named(spoilt, inside):
    classes = pd.read_csv(spoilt[0] / "particles.csv")["class"].to_numpy()

    def chosen(**options):
        return set(classes[kindsort.select(spoilt[0] / inside, **options).rows])

    assert chosen() == chosen(min_probability=0.9) == chosen(classes=0, invert=True) == {1, 2}
    assert chosen(classes=1, invert=True) == {2}
    assert chosen(classes="0,2") == {0, 2}
    assert inside or chosen(ranges={"z1": (-9, 9)}) == {1, 2}


def test_class_0_of_another_program_is_a_class_like_any(spoilt, tmp_path):
    (tmp_path / "theirs.star").write_bytes((spoilt[0] / "particles.star").read_bytes())
    assert len(kindsort.select(tmp_path / "theirs.star")) == 620


def test_the_report_shows_each_reason_and_the_mask(spoilt, browser):
    browser.get((spoilt[0] / "report.html").as_uri())
    rows = browser.find_elements("css selector", ".gallery")
    assert [row.get_attribute("data-reason") for row in rows][:4] == [
        *("kept", "blank", "unaligned", "empty")
    ]
    assert "20 rows show a molecule" in browser.find_element("css selector", ".warning").text
    assert "does not go with view" in browser.find_element("id", "checks").text
    assert len(browser.find_elements("css selector", "#mask img")) == 6
    dots = "return document.querySelector('.chart').data.reduce((n, t) => n + t.x.length, 0)"
    assert browser.execute_script(dots) == len(kindsort.select(spoilt[0]))
    assert browser.get_log("browser") == []


def test_an_undecided_run_gives_its_cause_and_no_count(sorted_two, tmp_path):
    doubt = ModelSelection("undecided", 1, [], "it is too faint")
    states = replace(sorted_two, sorting=replace(sorted_two.sorting, selection=doubt))
    found = _findings(states)
    assert (found["states"], found["cause"], found["smallest_part"]) == (None, doubt.doubt, None)
    write_report(tmp_path, states)
    assert "undecided: it is too faint" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_limits_and_a_majority_aside_are_warned_of(sorted_two):
    rows = np.where(np.arange(1500) < 900, -1, np.arange(1500))
    full = {"selection": ModelSelection("discrete", 100, [])}
    states = replace(sorted_two, sorting=replace(sorted_two.sorting.for_rows(rows), **full))
    assert not sorted_two.warnings
    assert [text.split()[:2] for text in states.warnings] == [*(["60%", "of"], ["100", "states"])]
