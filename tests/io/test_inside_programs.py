"""As a RELION External job, and between cryosparc-tools' calls."""

import shlex
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
import starfile
import yaml
from cryosparc.dataset import Dataset

import kindsort
from kindsort.particles.io.mrc import write_mrc


def pipeline_after(relion, folder, command, options):
    """Add an External job to a new project, run it, and give the pipeline's tables."""
    (folder / "default_pipeline.star").write_text(
        "data_pipeline_general\n_rlnPipeLineJobCounter 1\n"
    )
    executable = f"{shlex.quote(sys.executable)} -m kindsort external {command}"
    options = {"fn_exe": executable, "in_part": "particles.star"} | options
    text = ";".join(f"{key} == {value}" for key, value in options.items())
    relion("pipeliner", "--addJob", "External", "--addJobOptions", text, cwd=folder)
    relion("pipeliner", "--RunJobs", "External/job001/", "--sec_wait_after", 1, cwd=folder)
    return starfile.read(folder / "default_pipeline.star")


def test_relions_pipeliner_runs_a_job_and_takes_its_outputs(project, relion):
    write_mrc(project.folder / "mask.mrc", np.pad(np.ones((24,) * 3), 4), 10)
    options = {"in_mask": "mask.mrc", "param1_label": "classes", "param1_value": 2, "nr_threads": 2}
    pipeline = pipeline_after(relion, project.folder, "classify3d", options)
    job = project.folder / "External/job001"
    assert pipeline["pipeline_processes"].rlnPipeLineProcessStatus.tolist() == [2]  # succeeded
    types = dict(pipeline["pipeline_nodes"].to_numpy()[:, :2])
    assert types["External/job001/class_002.star"] == types["External/job001/kept.star"] == 3
    assert types["External/job001/run/class_002.mrc"] == 6
    run = kindsort.output.run_record(job / "run")
    assert run["settings"]["threads"] == 2 and run["inputs"][1].endswith("mask.mrc")
    wanted = pd.read_csv(job / "run/particles.csv").query("`class` == 2").image.tolist()
    assert starfile.read(job / "class_002.star")["particles"].rlnImageName.tolist() == wanted
    relion("reconstruct", "--i", job / "class_002.star", "--o", "map.mrc", cwd=project.folder)


def test_relion_learns_of_a_wrong_option(project, relion):
    pipeline = pipeline_after(relion, project.folder, "classify3d", {"other_args": "--clases 2"})
    assert pipeline["pipeline_processes"].rlnPipeLineProcessStatus.tolist() == [3]  # failed
    errors = project.folder / "External/job001/run.err"
    for _ in range(300):  # the marker comes a moment before the message
        if "--clases" in errors.read_text():
            break
        time.sleep(0.1)
    assert "--clases" in errors.read_text()


def markers(job):
    return [path.name.rpartition("_")[2] for path in job.glob("RELION_JOB_*")]


def test_a_job_stops_when_asked_and_is_replaced_only_when_asked(project, command):
    job, line = project.folder / "job", ["external", "--o", "job/", "--in_parts", "particles.star"]
    first = [sys.executable, "-m", "kindsort", *line, "classify3d"]
    with subprocess.Popen(first, cwd=project.folder, stderr=subprocess.PIPE) as running:
        assert b"Reading" in running.stderr.readline()
        (job / "RELION_JOB_ABORT_NOW").touch()
        assert b"Traceback" not in running.stderr.read()
    assert markers(job) == ["ABORTED"] and not (job / "run").exists()
    command(*line, "classify3d", "--classes", 2, cwd=project.folder)
    assert markers(job) == ["SUCCESS"] and (job / "class_002.star").exists()
    again = *line, "classify2d", "--classes", 2, "--align", "none"
    assert "--overwrite" in command(*again, cwd=project.folder).stderr
    assert markers(job) == ["FAILURE"] and (job / "class_002.star").exists()
    command(*again, "--overwrite", cwd=project.folder)
    assert markers(job) == ["SUCCESS"] and not (job / "class_002.star").exists()
    assert (job / "good.star").exists()


def test_a_dataset_goes_in_and_comes_back(project, tmp_path):
    source = project.write_cs()
    rest = Dataset.load(source.with_name("J7_passthrough_particles.cs"))
    given = Dataset.load(source).innerjoin(rest)
    with pytest.raises(kindsort.InputError, match=r"J7/stack\.mrc is missing"):
        kindsort.read_particles(given)
    particles = kindsort.read_particles(given, project_folder=project.folder)
    states = kindsort.classify3d(particles, tmp_path / "run", classes=2)
    np.testing.assert_array_equal(particles.read(), project.images[given["blob/idx"]])
    wanted = project.rows.rlnAngleTilt[given["blob/idx"]]
    np.testing.assert_allclose(particles.angles_degrees[:, 1], wanted, atol=0.01)
    back = kindsort.select(tmp_path / "run", classes=2).to_dataset()
    assert back == given.mask(states.classes == 2)
    kindsort.select(tmp_path / "run", tmp_path / "subset.cs", classes=2)
    assert len(kindsort.read_particles(tmp_path / "subset.cs")) == len(back)


def test_a_cs_subset_has_its_result_group_beside_it(project, run_of, tmp_path):
    path = tmp_path / 'it\'s: "a" #1 é.cs'
    chosen = kindsort.select(run_of(project.write_cs()), path, classes=1)
    assert chosen.files == (path, path.with_suffix(".csg")) and not chosen.for_relion
    group = yaml.safe_load(chosen.files[1].read_bytes())
    assert group["group"]["type"] == "particle"
    assert group["results"] == {
        slot: {"metafile": f">{path.name}", "num_items": 100, "type": f"particle.{slot}"}
        for slot in ("alignments3D", "blob", "ctf")
    }
    with pytest.raises(kindsort.InputError, match=r"no \.cs file"):
        kindsort.select(run_of(project.star, "other")).to_dataset()
