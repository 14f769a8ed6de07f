"""Results appear whole or not at all, and replace nothing unasked."""

import csv
import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from kindsort import InputError
from kindsort.output import check_file, check_folder, new_file, new_folder, write_csv

posix = pytest.mark.skipif(sys.platform == "win32", reason="it needs signals and file size limits")


def write_run(folder, text, overwrite=False, name="result.txt"):
    with new_folder(folder, {"command": "test"}, overwrite=overwrite) as draft:
        (draft / name).parent.mkdir(parents=True, exist_ok=True)
        (draft / name).write_text(text)


def contents(folder, hidden=True):
    files = [path for path in folder.rglob("*") if path.is_file()]
    return {path: path.read_bytes() for path in files if hidden or ".kindsort-" not in str(path)}


def test_earlier_run_is_replaced_only_if_asked_and_users_files_stay(tmp_path):
    write_run(run := tmp_path / "deep" / "run", "first")
    (run / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="--overwrite"):
        write_run(run, "second")
    assert (run / "result.txt").read_text() == "first"
    with pytest.raises(InputError, match="did not write it"):
        write_run(run, "second", overwrite=True, name="notes.txt")
    write_run(run, "second", overwrite=True, name="other.txt")
    assert sorted(path.name for path in contents(tmp_path)) == [
        "notes.txt",
        "other.txt",
        "run.json",
    ]
    assert (run / "notes.txt").read_text() == "mine"
    assert json.loads((run / "run.json").read_text())["files"] == ["other.txt", "run.json"]


def test_users_files_in_a_runs_subfolders_stay(tmp_path):
    write_run(run := tmp_path / "run", "first", name="labelled/a/1.png")
    (run / "labelled" / "mine.png").write_text("mine")
    with pytest.raises(InputError, match="did not write it"):
        write_run(run, "second", overwrite=True, name="labelled/mine.png")
    write_run(run, "second", overwrite=True, name="labelled/2.png")
    assert sorted(path.name for path in (run / "labelled").iterdir()) == ["2.png", "mine.png"]
    assert (run / "labelled" / "mine.png").read_text() == "mine"


def test_users_files_stay_in_a_run_that_lists_only_its_subfolders(tmp_path):
    run = shutil.copytree(Path(__file__).parent / "stored" / "run_3d", tmp_path / "run")
    (run / "for_select" / "mine.star").write_text("mine")
    write_run(run, "second", overwrite=True, name="for_select/results.npz")
    assert {path.name: text for path, text in contents(run / "for_select").items()} == {
        "mine.star": b"mine",
        "results.npz": b"second",
    }


@posix
def test_files_behind_a_link_are_not_the_runs(tmp_path):
    write_run(run := tmp_path / "run", "first", name="labelled/1.png")
    (run / "labelled").symlink_to((run / "labelled").rename(tmp_path / "archive"))
    write_run(run, "second", overwrite=True)
    assert (tmp_path / "archive" / "1.png").read_text() == "first"


def test_the_working_folder_is_filled_and_not_replaced(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for text in ("first", "second"):
        write_run(".", text, overwrite=True)
        assert Path("result.txt").read_text() == text
    assert sorted(path.name for path in Path().iterdir()) == ["result.txt", "run.json"]


def test_a_log_or_cache_that_appears_in_the_folder_does_not_cost_the_result(tmp_path):
    with new_folder(run := tmp_path / "run", {}, overwrite=False) as draft:
        (draft / "result.txt").write_text("ours")
        (run / "cache").mkdir(parents=True)
    assert sorted(path.name for path in run.iterdir()) == ["cache", "result.txt", "run.json"]


def test_interrupt_while_files_are_moved_brings_the_earlier_run_back(tmp_path, monkeypatch):
    write_run(run := tmp_path / "run", "first")
    before, rename, moves = contents(tmp_path), Path.rename, iter(range(99))

    def interrupted(source, target):
        if next(moves) == 3:
            raise KeyboardInterrupt
        return rename(source, target)

    monkeypatch.setattr(Path, "rename", interrupted)
    with pytest.raises(KeyboardInterrupt):
        write_run(run, "second", overwrite=True)
    assert contents(tmp_path) == before


def test_other_folders_and_inputs_are_never_replaced(tmp_path):
    write_run(run := tmp_path / "run", "first")
    with pytest.raises(InputError, match="not a kindsort run"):
        check_folder(tmp_path, overwrite=True)
    with pytest.raises(InputError, match="holds the input"):
        check_folder(run, overwrite=True, inputs=[run / "result.txt"])
    with pytest.raises(InputError, match="one of the inputs"):
        check_file(run / ".." / "run" / "result.txt", overwrite=True, inputs=[run / "result.txt"])


def test_file_that_appears_meanwhile_is_kept(tmp_path):
    path = tmp_path / "a.txt"
    with pytest.raises(InputError, match="it exists"), new_file(path, overwrite=False) as draft:
        draft.write_text("ours")
        path.write_text("theirs")
    assert contents(tmp_path) == {path: b"theirs"}


def test_interrupt_leaves_the_earlier_run_and_no_draft(tmp_path):
    write_run(run := tmp_path / "run", "first")
    before = contents(tmp_path)
    with pytest.raises(KeyboardInterrupt), new_folder(run, {}, overwrite=True) as draft:
        (draft / "result.txt").write_text("half")
        raise KeyboardInterrupt
    assert contents(tmp_path) == before


def test_text_is_no_formula(tmp_path):
    write_csv(tmp_path / "a.csv", {"name": ["=1+1", "@a", 'a,"b'], "value": [-1.5, 2, 3]})
    rows = list(csv.reader((tmp_path / "a.csv").read_text().splitlines()))
    assert rows[1:] == [["'=1+1", "-1.5"], ["'@a", "2"], ['a,"b', "3"]]


def test_headings_are_no_formulas_and_negative_numbers_stay_numbers(tmp_path):
    write_csv(tmp_path / "a.csv", {"=A1": ["-1.5", "-2e-3", "-1-A1"]})
    assert (tmp_path / "a.csv").read_text().split() == ["'=A1", "-1.5", "-2e-3", "'-1-A1"]


@pytest.fixture
def limited_select(tmp_path):
    """Run select over an earlier subset, in a process that may write only 10 kB to a file."""
    rows = "".join(f"{n}@particles.mrcs\n" for n in range(1, 5000))
    (tmp_path / "all.star").write_text(f"data_\nloop_\n_rlnImageName\n{rows}")
    (tmp_path / "subset.star").write_text("earlier")

    def run(at_limit):
        script = f"""if True:
            import os, resource, signal
            import kindsort.jobs.select
            from kindsort.cli import main
            signal.signal(signal.SIGXFSZ, {at_limit})
            resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))
            main()
        """
        line = ["select", "all.star", "-o", "subset.star", "--index", "rows.txt", "--overwrite"]
        command = [sys.executable, "-B", "-c", script, *line]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    return run


@posix
def test_full_disk_changes_nothing(tmp_path, limited_select):
    before, done = contents(tmp_path), limited_select("signal.SIG_IGN")
    assert done.returncode == 1 and "free space" in done.stderr and "Traceback" not in done.stderr
    assert contents(tmp_path) == before


@posix
def test_kill_while_writing_a_file_leaves_only_a_hidden_draft(tmp_path, limited_select):
    before = contents(tmp_path)
    assert limited_select("lambda *_: os.kill(os.getpid(), 9)").returncode == -signal.SIGKILL
    assert contents(tmp_path, hidden=False) == before


@posix
def test_kill_while_writing_a_run_leaves_the_earlier_one(tmp_path):
    write_run(run := tmp_path / "run", "first")
    before = contents(tmp_path)
    script = """if True:
        import os
        from kindsort.output import new_folder
        with new_folder("run", {}, overwrite=True) as draft:
            (draft / "result.txt").write_text("half")
            os.kill(os.getpid(), 9)
    """
    assert (
        subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == -signal.SIGKILL
    )
    assert contents(tmp_path, hidden=False) == before
    write_run(run, "second", overwrite=True)
    assert (run / "result.txt").read_text() == "second"
