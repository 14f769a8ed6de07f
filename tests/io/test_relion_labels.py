"""What we take RELION's labels and files to mean is what RELION does."""

import re
import subprocess
from pathlib import Path

import mrcfile
import numpy as np
import pytest
import tifffile

import kindsort
from kindsort import read_particles


def test_every_label_in_the_code_and_manual_is_one_of_relions(relion):
    listing = subprocess.check_output(["relion_refine", "--print_metadata_labels"], text=True)
    root = Path(__file__).parents[2]
    pages = [*root.glob("src/**/*.py"), *root.glob("src/**/*.html"), *root.glob("docs/*.md")]
    ours = {one for page in pages for one in re.findall(r"\brln[A-Z]\w+", page.read_text("utf-8"))}
    from_version_4 = {
        "rlnPipeLineNodeTypeLabel",
        "rlnTomoName",
        "rlnTomoParticleName",
        "rlnTomoVisibleFrames",
    }
    only_read = {"rlnCtfDataAreCtfPhaseFlipped"}  # from the runs of our version 0.1.0
    assert len(ours) > 40
    assert ours - set(re.findall(r"rln\w+", listing)) <= from_version_4 | only_read


@pytest.mark.parametrize("layout", ["3.0", "3.1", "denied"])
def test_phase_flipping_is_written_under_relions_label(project, run_of, layout):
    star = project.write_star30() if layout == "3.0" else project.star
    if layout == "denied":
        star = project.write_star(optics=project.optics.assign(rlnCtfDataArePhaseFlipped=0))
    written = run_of(star, phase_flipped=True) / "particles.star"
    assert "_rlnCtfDataArePhaseFlipped" in written.read_text()
    assert read_particles(written).ctf.phase_flipped.all()
    written.write_text(written.read_text().replace("ArePhase", "AreCtfPhase"))
    assert read_particles(written).ctf.phase_flipped.all()


@pytest.mark.parametrize("flipped", [True, False])
def test_phase_flipping_is_read_from_the_refinements_optimiser(project, relion, flipped):
    star = project.write_star(rows=project.rows[:20])
    options = "--o ./run --iter 1 --K 1 --particle_diameter 240 --psi_step 90 --offset_range 1"
    options += " --oversampling 0 --dont_check_norm --ctf" + " --ctf_phase_flipped" * flipped
    relion("refine", "--i", star, *options.split(), cwd=project.folder)
    final = (project.folder / "run_it001_data.star").rename(project.folder / "run_data.star")
    assert read_particles(final).ctf.phase_flipped.all() == flipped
    assert ("phase-flipped" in kindsort.describe(final).facts["CTF"]) == flipped


def test_a_star_files_tiff_is_the_way_up_that_relion_reads_it(project, relion):
    tifffile.imwrite(project.folder / "a.tif", project.images[:2])
    star = project.write_star(rows=project.rows[:2].assign(rlnImageName=["1@a.tif", "2@a.tif"]))
    relion("stack_create", "--i", star, "--o", "seen", cwd=project.folder)
    assert np.array_equal(read_particles(star).read(), mrcfile.read(project.folder / "seen.mrcs"))
