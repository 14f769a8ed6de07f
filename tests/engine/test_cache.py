"""Spilling, resuming and reusing."""

import json
import os
import shutil
import time
from functools import partial

import mrcfile
import numpy as np
import pytest

import kindsort
from kindsort.engine import Engine, cache, engine, trees
from kindsort.engine.resources import memory_in_bytes
from kindsort.particles.class3d.chunks import Band, Chunk
from kindsort.particles.data.stack import Stack


@pytest.fixture
def keep_every_pass(monkeypatch):
    monkeypatch.setattr(engine, "_WORTH_SECONDS", -1)


@pytest.fixture
def images_read(monkeypatch):
    counts, read = [], Stack.read
    monkeypatch.setattr(Stack, "read", lambda stack, at: counts.append(len(at)) or read(stack, at))
    return counts


def test_records_come_back_as_they_were_saved(tmp_path):
    array = np.arange(24, dtype=np.complex64).reshape(2, 3, 4).T
    tree = [Chunk(array, array.real[:0], np.float32(2)), (Band.flat(8, 3), None, "text", 1.5)]
    trees.save(tmp_path / "entry", tree)
    for mapped in (False, True):
        again = trees.load(tmp_path / "entry", mapped=mapped)
        assert trees.fingerprint(again) == trees.fingerprint(tree) != trees.fingerprint(tree[:1])
        np.testing.assert_array_equal(again[0].values, array)


def test_a_file_can_name_no_code_to_run(tmp_path):
    (tmp_path / "entry").write_bytes(b'["os", "system", "true"]' + bytes(8))
    with pytest.raises(ValueError, match="not a record"):
        trees.load(tmp_path / "entry")


@pytest.mark.parametrize(("text", "size"), [("2GB", 2e9), ("1.5 g", 1.5e9), ("2048MiB", 2**31)])
def test_memory_sizes(text, size):
    assert memory_in_bytes(text) == size


def test_spilled_chunks_give_the_same_result_and_leave_nothing(
    small_set, plain_states, tmp_path, monkeypatch
):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    seen = set()
    states = kindsort.classify3d(
        small_set.star,
        memory="1GB",
        cache="none",
        progress=lambda *_: seen.update(tmp_path.rglob("*.spill")),
    )
    np.testing.assert_array_equal(states.probabilities, plain_states.probabilities)
    assert seen
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("job", "stop_at"), [(kindsort.classify3d, "Sorting"), (kindsort.classify2d, "Averaging")]
)
def test_an_interrupted_run_resumes_to_the_same_result(
    small_set, tmp_path, keep_every_pass, monkeypatch, job, stop_at
):
    def interrupt(stage, *_):
        if stage == stop_at:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        job(small_set.star, classes=2, cache=tmp_path, progress=interrupt)
    finished = {path: path.stat().st_mtime_ns for path in tmp_path.glob("*/*.result")}
    resumed = job(small_set.star, classes=2, cache=tmp_path)
    assert len(finished) > 20
    assert all(path.stat().st_mtime_ns == written for path, written in finished.items())
    fresh = job(small_set.star, classes=2, cache="none")
    np.testing.assert_array_equal(resumed.probabilities, fresh.probabilities)


@pytest.fixture
def bare_machine(tmp_path, monkeypatch):
    """No cache is named, and home and the temporary folder are `tmp_path`."""
    monkeypatch.delenv("KINDSORT_CACHE")
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    for name in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(tmp_path))


def test_a_call_with_no_output_writes_nothing(small_set, tmp_path, keep_every_pass, bare_machine):
    seen = set()
    kindsort.classify2d(
        small_set.star, classes=2, align="none", progress=lambda *_: seen.update(tmp_path.iterdir())
    )
    assert not seen | set(tmp_path.iterdir())


def test_by_default_a_run_resumes_from_beside_its_output(
    small_set, tmp_path, keep_every_pass, bare_machine
):
    def interrupt(stage, *_):
        if stage == "Averaging":
            raise KeyboardInterrupt

    run = partial(kindsort.classify2d, small_set.star, tmp_path / "out", classes=2, align="none")
    with pytest.raises(KeyboardInterrupt):
        run(progress=interrupt)
    assert [path.name for path in tmp_path.iterdir()] == ["out.resume"]
    run()
    assert [path.name for path in tmp_path.iterdir()] == ["out"]
    assert json.loads((tmp_path / "out" / "run.json").read_text())["reused_passes"] > 20


def test_a_rerun_reuses_the_prepared_data_until_the_input_changes(small_set, tmp_path, images_read):
    folder = shutil.copytree(small_set.star.parent, tmp_path / "set")

    def run(classes):
        images_read.clear()
        states = kindsort.classify3d(
            folder / "particles.star", classes=classes, cache=tmp_path / "c"
        )
        # The first read is a small sample, and a few pairs that may be copies are read again.
        return states, pytest.approx(sum(images_read[1:]), abs=50)

    assert run(2)[1] == 2000
    assert run(3)[1] == 1000  # for the class maps alone
    entry = next((tmp_path / "c").glob("*/" + "?" * 32))
    entry.write_bytes(entry.read_bytes()[:-100])
    assert run(4)[1] == 1250
    before = (folder / "particles.mrcs").stat()
    with mrcfile.mmap(folder / "particles.mrcs", "r+") as mrc:
        mrc.data[:] *= -1
    os.utime(folder / "particles.mrcs", ns=(before.st_atime_ns, before.st_mtime_ns))
    states, read = run(2)
    assert (states.dark, read) == (True, 2000)


def test_only_old_entries_of_our_own_are_cleared(tmp_path):
    old, recent, foreign = (
        tmp_path / n for n in (f"kindsort-{0:032}", f"kindsort-{1:032}", "notes")
    )
    for folder in (old, recent, foreign):
        folder.mkdir()
    for folder in (old, foreign):
        os.utime(folder, (0, time.time() - cache.KEPT_SECONDS - 1))
    with Engine(cache=tmp_path, inputs=[foreign]) as running:
        assert running.sum(abs, [-1, 2]) == 3
    assert set(tmp_path.iterdir()) == {recent, foreign}


def test_an_unusable_cache_matters_only_when_memory_is_short(small_set, plain_states, tmp_path):
    (tmp_path / "file").touch()
    states = kindsort.classify3d(small_set.star, cache=tmp_path / "file")
    np.testing.assert_array_equal(states.classes, plain_states.classes)
    with pytest.raises(kindsort.InputError, match="--cache"):
        kindsort.classify3d(small_set.star, cache=tmp_path / "file", memory="1GB")
