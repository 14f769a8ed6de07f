import csv
import gzip
import pickle
import shutil

import mrcfile
import numpy as np
import pytest
import starfile
import tifffile

import kindsort
from kindsort import InputError
from kindsort.particles.io.read import read_particles

ROWS = np.arange(300)


@pytest.mark.parametrize(
    ("options", "wanted"),
    [
        ("--classes 1,3", ROWS % 3 != 1),
        ("--classes 2-3 --invert", ROWS % 3 == 0),
        ("--classes 1 --min-probability 0.5", (ROWS % 3 == 0) & (ROWS >= 150)),
        ("--range z1=-4:20 --range probability=0.03:", (ROWS >= 9) & (ROWS <= 20)),
    ],
)
def test_command(project, run_of, command, by_gemmi, options, wanted):
    files = "-o", "a.star", "--index", "a.pkl"
    done = command("select", run_of(project.star), *options.split(), *files, cwd=project.folder)
    assert done.stdout.startswith(f"{wanted.sum()} of 300 particles")
    given, written = by_gemmi(project.star), by_gemmi(project.folder / "a.star")
    assert written["optics"] == given["optics"]
    assert written["particles"] == {
        k: list(np.array(v)[wanted]) for k, v in given["particles"].items()
    }
    index = pickle.loads((project.folder / "a.pkl").read_bytes())
    assert index.dtype.kind == "i" and index.tolist() == ROWS[wanted].tolist()


def test_results_are_added_only_if_asked(project, run_of, by_gemmi):
    run, subset = run_of(project.star), project.folder / "a.star"
    kindsort.select(run, subset, classes=[2], with_results=True)
    assert by_gemmi(subset)["particles"]["rlnClassNumber"] == ["2"] * 100
    far = kindsort.select(run, ranges={"rlnDefocusU": (20000, None)})
    assert far.rows.tolist() == ROWS[project.rows.rlnDefocusU >= 20000].tolist()
    assert kindsort.select(run / "particles.star", classes=[2]).rows.tolist() == [*range(1, 300, 3)]


def test_moved_run_gives_cs_and_xmipp_rows_without_the_input(project, run_of, by_gemmi, tmp_path):
    cs, xmd = project.write_cs(), project.write_xmipp(note="'a b'")
    poses, rest = np.load(cs), np.load(cs.with_name("J7_passthrough_particles.cs"))
    rest, table = rest[rest["blob/idx"].argsort()], by_gemmi(xmd)
    runs = [
        run_of(path, path.suffix).rename(tmp_path / f"moved{path.suffix}") for path in (cs, xmd)
    ]
    shutil.rmtree(project.folder)
    kindsort.select(runs[0], tmp_path / "a.cs", classes=[1])
    subset = np.load(tmp_path / "a.cs")
    for records in (poses, rest):
        for name in records.dtype.names:
            np.testing.assert_array_equal(subset[name], records[name][::3], strict=True)
    kindsort.select(runs[1], tmp_path / "a.xmd")
    assert by_gemmi(tmp_path / "a.xmd") == table


@pytest.mark.parametrize(
    ("output", "options", "message"),
    [
        ("a.star", {"classes": [4]}, "no class 4"),
        ("a.star", {"ranges": {"z9": (0, 1)}}, "no column z9"),
        ("a.star", {"ranges": {"z1": (2, 1)}}, "LOW:HIGH"),
        ("a.star", {"min_probability": 90}, "0 to 1"),
        ("a.star", {"invert": True}, "no particle meets"),
        ("a.star", {"index": "a.star"}, ".pkl or .txt"),
        ("a.cs", {}, "End the name in .star"),
        ("particles.star", {"overwrite": True}, "one of the inputs"),
    ],
)
def test_refusal_writes_nothing(project, run_of, output, options, message):
    with pytest.raises(InputError, match=message):
        kindsort.select(run_of(project.star), project.folder / output, **options)
    assert sorted(project.folder.iterdir()) == [project.stack, project.star]


def _listed(project, name, write):
    write(project.folder / name)
    names = [f"{n}@{name}" for n in ROWS + 1]
    return project.write_star(rows=project.rows.assign(rlnImageName=names))


def _gzipped(project):
    data = gzip.compress(project.stack.read_bytes(), 1)
    return _listed(project, "a.mrcs.gz", lambda path: path.write_bytes(data))


INPUTS = {
    "STAR 3.0": lambda one: one.write_star30(),
    "cs": lambda one: one.write_cs(),
    "Xmipp": lambda one: one.write_xmipp(),
    "mrc": lambda one: _listed(one, "a.mrc", one.stack.rename),
    "hash": lambda one: _listed(one, "a #1.mrcs", one.stack.rename),
    "gzip": _gzipped,
    "downloaded": lambda one: one.write_star(
        rows=one.rows.assign(rlnImageName=one.rows.rlnImageName.str.replace("@", "@Extract/"))
    ),
    "sparse optics": lambda one: one.write_star(
        rows=one.rows.drop(columns="rlnOpticsGroup"),
        optics=one.optics.drop(columns=["rlnOpticsGroup", "rlnImageSize"]),
    ),
}


@pytest.mark.parametrize("kind", INPUTS)
def test_relion_reconstructs_the_same_map_from_any_input(project, run_of, relion, kind, tmp_path):
    def reconstruct(star):
        relion(
            "reconstruct", "--i", star, "--o", "map.mrc", "--ctf", "--pad", 1, cwd=project.folder
        )
        return mrcfile.read(project.folder / "map.mrc").ravel()

    wanted = reconstruct(project.write_star("third.star", project.rows[::3]))
    run = run_of(INPUTS[kind](project)).rename(tmp_path / "moved")
    chosen = kindsort.select(run, tmp_path / "a.star", classes=[1])
    # Rounding an angle moves samples across the edge of the sphere that RELION fills.
    assert np.corrcoef(reconstruct(chosen.files[-1]), wanted)[0, 1] > 0.99


@pytest.mark.parametrize("kind", ["STAR 3.0", "cs", "Xmipp", "tiff", "float16", "array"])
def test_relion_refines_what_a_run_writes(project, run_of, relion, kind):
    if kind in INPUTS:
        source = INPUTS[kind](project)
    elif kind == "tiff":
        tifffile.imwrite(source := project.folder / "a.tif", project.images)
    elif kind == "float16":
        mrcfile.write(source := project.folder / "a.mrcs", project.images.astype("f2"))
    else:
        source = project.images
    star = run_of(source) / "particles.star"
    options = "--o ./out --iter 1 --K 1 --particle_diameter 24 --psi_step 90 --offset_range 1"
    relion(
        "refine",
        "--i",
        star,
        *options.split(),
        "--oversampling",
        0,
        "--dont_check_norm",
        cwd=project.folder,
    )
    refined = read_particles(project.folder / "out_it001_data.star")
    np.testing.assert_allclose(
        np.sort(refined.read()[:, 9, 9]), np.sort(project.images[:, 9, 9]), atol=0.01
    )


def test_given_pixel_size_goes_to_relion_but_not_into_the_users_rows(project, run_of, by_gemmi):
    run = run_of(project.star, pixel_size=3.0)
    chosen = kindsort.select(run, project.folder / "a.star")
    assert by_gemmi(chosen.files[0]) == by_gemmi(project.star)
    for star in (chosen.for_relion, run / "particles.star"):
        assert read_particles(star, missing=[]).pixel_size_angstrom == 3


def test_an_unknown_pixel_size_stays_unknown_until_it_is_filled_in(project):
    views = kindsort.classify2d(project.images[:40], run := project.folder / "run", classes=1)
    again = read_particles(star := run / "particles.star")
    assert again.pixel_size_angstrom is None
    np.testing.assert_allclose(again.origins_pixels, views.origins_pixels, atol=1e-5)
    blocks = starfile.read(star)
    starfile.write(blocks | {"optics": blocks["optics"].assign(rlnImagePixelSize=2.5)}, star)
    assert read_particles(star).pixel_size_angstrom == 2.5
    np.testing.assert_allclose(read_particles(star).origins_pixels, views.origins_pixels, atol=1e-5)


@pytest.mark.parametrize("name", ["a b", "it's", 'say "x" ', "#1", "<script>", "=1+1", "é_$(x)"])
def test_awkward_names_stay_text(project, run_of, by_gemmi, name):
    mrcfile.write(project.folder / f"{name}.mrc", project.images[0])
    quote = "'" if '"' in name else '"'
    header = "data_particles\nloop_\n_rlnImageName\n_rlnMicrographName\n"
    project.star.write_text(f"{header}{quote}{name}.mrc{quote} {quote}{name}{quote}\n", "utf-8")
    run = run_of(project.star)
    kindsort.select(run, project.folder / "a.star")
    for star in (project.folder / "a.star", run / "particles.star"):
        rows = by_gemmi(star)["particles"]
        assert rows["rlnMicrographName"] == [name]
        assert rows.get("rlnImageOriginalName", rows["rlnImageName"]) == [f"{name}.mrc"]
    with (run / "particles.csv").open(encoding="utf-8") as file:
        assert next(csv.DictReader(file))["image"] == "'" * (name[0] == "=") + f"{name}.mrc"


def test_describe(project, command):
    found = kindsort.describe(project.star)
    assert (found.particles, found.box, found.pixel_size_angstrom) == (300, 32, project.pixel)
    assert found.contrast == "bright" and not any(found.obstacles.values())
    dark = kindsort.describe(-project.images)
    assert dark.contrast == "dark" and "no pixel size" in dark.obstacles["classify3d"]
    assert dark.obstacles["classify2d"] is None
    project.stack.unlink()
    text = command("describe", project.star).stdout
    assert "1 of 1 missing: particles.mrcs" in text and "32 pixels" in text
    assert "can run" not in text


def test_a_polygon_keeps_what_scikit_image_finds_inside(project, command):
    from skimage.measure import points_in_poly

    corners = [(-170.5, 20), (160, 40.5), (-20, 90), (170, 160), (-100, 170)]
    wanted = points_in_poly(project.rows[["rlnAngleRot", "rlnAngleTilt"]].to_numpy(), corners)
    line = "select", project.star, "--axes", "rlnAngleRot,rlnAngleTilt", "--polygon"
    command(*line, " ".join(f"{x},{y}" for x, y in corners), "--index", project.folder / "in.txt")
    assert np.loadtxt(project.folder / "in.txt").tolist() == np.flatnonzero(wanted).tolist()
    for wrong in ("0,0 1,1", "0,0 1,1 2", "0,0 1,1 a,b"):
        assert "--polygon" in command(*line, wrong).stderr
