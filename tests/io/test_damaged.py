"""Cut and damaged files give an InputError, in little time and memory."""

import gzip
import subprocess
import sys
import tracemalloc

import mrcfile
import numpy as np
import pytest
import tifffile
from PIL import Image

from kindsort import InputError
from kindsort.particles.io import star_parser
from kindsort.particles.io.read import read_particles

STACKS = ["a.mrcs", "a.mrcs.gz", "a.stk", "a.hed", "a.npy", "a.tif", "zlib.tif", "a.png"]
TABLES = [
    "new.star",
    "images.xmd",
    "J7_004_particles.cs",
    "J7_passthrough_particles.cs",
    "packed.cs",
]
TRIALS = 60
FALSE_WORDS = [
    b"\xff\xff\xff\x7f",
    b"\xff\xff\xff\xff",
    b"\0\0\0\0",
    b"\0\0\0\x4f",
    b"9999",
    b"'#\n_",
]


def write(project, name):
    """A small file of this kind, and the path to read it by."""
    path, images = project.folder / name, project.images[:3, :16, :16]
    project.rows = project.rows[:3]
    if name.endswith(".cs"):
        source = project.write_cs()
        if name != "packed.cs":
            return source.with_name(name), source
        dataset = pytest.importorskip("cryosparc.dataset")
        dataset.Dataset.load(source).save(source, format=dataset.CSDAT_FORMAT)
        return source, source
    writers = {
        "a.mrcs": lambda: mrcfile.write(path, images),
        "a.mrcs.gz": lambda: mrcfile.write(path, images),
        "a.stk": lambda: project.write_spider(path, images),
        "a.hed": lambda: project.write_imagic(path, images),
        "a.npy": lambda: np.save(path, images),
        "a.tif": lambda: tifffile.imwrite(path, images, photometric="minisblack"),
        "zlib.tif": lambda: tifffile.imwrite(
            path, images, photometric="minisblack", compression="zlib"
        ),
        "a.png": lambda: Image.fromarray(images[0].view("u2")[:, :16]).save(path),
        "new.star": project.write_star,
        "images.xmd": project.write_xmipp,
    }
    writers[name]()
    return path, path


def pixels_or_none(path):
    tracemalloc.start()
    try:
        return read_particles(path).read()
    except InputError as error:
        assert len(str(error)) < 4000
        return None
    finally:
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 40e6


@pytest.mark.parametrize("name", STACKS + TABLES)
def test_cut_file_is_refused_or_loses_nothing(project, name):
    path, source = write(project, name)
    data, whole = path.read_bytes(), read_particles(source).read()
    for size in [0, len(data) - 1, *np.random.default_rng(0).integers(1, len(data), 20)]:
        path.write_bytes(data[:size])
        if (found := pixels_or_none(source)) is not None:
            # Text that is cut after a row is a shorter table, and nothing can show otherwise.
            is_text = path.suffix in (".star", ".xmd")
            np.testing.assert_array_equal(found, whole[: len(found)] if is_text else whole)


@pytest.mark.parametrize("name", STACKS + TABLES)
def test_damaged_file_is_refused_or_gives_finite_pixels(project, name):
    path, source = write(project, name)
    data, rng, refused = path.read_bytes(), np.random.default_rng(1), 0
    read_particles(source).read()  # so that imports are not counted as memory
    for _ in range(TRIALS):
        damaged = bytearray(data)
        for _ in range(rng.integers(1, 4)):
            place = rng.integers(min(rng.choice([112, 400, 10**6]), len(data) - 4))
            place -= place % rng.choice([1, 4])
            word = (
                FALSE_WORDS[rng.integers(len(FALSE_WORDS))] if rng.random() < 0.6 else rng.bytes(1)
            )
            damaged[place : place + len(word)] = word
        path.write_bytes(damaged)
        found = pixels_or_none(source)
        refused += found is None
        assert found is None or np.isfinite(found).all()
    assert refused


def test_cut_row_names_its_line(project):
    lines = project.star.read_text().splitlines()
    lines[99] = lines[99].rsplit(maxsplit=1)[0]
    project.star.write_text("\n".join(lines))
    with pytest.raises(InputError, match="line 100: the row has 10 values for 11 columns"):
        read_particles(project.star)


def test_row_limit(project, monkeypatch):
    monkeypatch.setattr(star_parser, "MOST_PARTICLES", 299)
    with pytest.raises(InputError, match="over 299 rows"):
        read_particles(project.star)


@pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")
def test_files_past_the_limits_are_refused_under_caps(project):
    def stack(name, count, box, size):
        header = np.zeros(256, "<i4")
        header[:4] = box, box, count, 0
        with (project.folder / name).open("wb") as file:
            file.write(gzip.compress(header.tobytes()) if "gz" in name else header.tobytes())
            file.truncate(size)  # holes take no room
        return project.folder / name

    long_value = project.folder / "long.star"
    rows = "1@a.mrcs\n" * 50_000
    long_value.write_text(f"data_\nloop_\n_rlnImageName\n{rows}{'x' * 500_000}\n{rows}")
    files = {
        stack("wide.mrcs", 1, 1026, 2**21): "its box is 1026 pixels",
        stack("many.mrcs", 20_000_001, 16, 2**33): "over 20,000,000 images",
        stack("false.mrcs.gz", 19_000_000, 16, 200): "too short for 19000000 images",
        stack("zeros.star", 1, 1, 2**33): "it is damaged",
        long_value: "500000 characters long",
    }
    script = """if True:
        import os, resource, sys
        os.environ["OPENBLAS_NUM_THREADS"] = "1"
        resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
        from kindsort import InputError
        from kindsort.particles.io.read import read_particles
        for name in sys.argv[1:]:
            try:
                read_particles(name)
            except InputError as error:
                print(error)
    """
    lines = subprocess.check_output([sys.executable, "-c", script, *files], text=True).splitlines()
    for line, message in zip(lines, files.values(), strict=True):
        assert message in line
