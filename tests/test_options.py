"""The reading and compute options reach every particle command, from Python and the shell."""

import inspect
import json
from pathlib import Path

import pytest

import kindsort

STORED = Path(__file__).parent / "stored"
STAR = STORED / "run_2d" / "particles.star"
COMMANDS = {
    "classify3d": [STORED / "set" / "particles.star", "--classes", 2],
    "classify2d": [STAR, "--classes", 2],
    "train-lvq": [STAR, "--align", "none"],
    "apply-lvq": [STAR, "--model", STORED / "lvq_with_ctf"],
}


@pytest.mark.parametrize("name", COMMANDS)
def test_shared_options_are_used_recorded_and_logged(name, command, tmp_path):
    options = "--pixel-size", 20.1, "--threads", 4, "--memory", "1GB", "--cache", "none"
    done = command(name, *COMMANDS[name], "-o", tmp_path, *options, "--verbose", cwd=STORED)
    assert done.returncode == 0, done.stderr
    run = json.loads((tmp_path / "run.json").read_text())
    assert run["command"] == name and run["inputs"][0] == str(COMMANDS[name][0])
    # So little memory has room for one thread.
    assert (run["settings"]["memory"], run["settings"]["threads"]) == ("1GB", 1)
    assert run["settings"]["pixel_size"] == run["found"]["pixel_size"] == 20.1
    assert "120 particles in a box of 16" in done.stderr


def test_select_logs_what_each_condition_leaves(command):
    done = command("select", STORED / "run_3d", "--classes", 2, "--range", "z1=0.5:", "--verbose")
    assert "46 remain with z1 from 0.5 to inf" in done.stderr


def test_the_log_is_quiet_unless_asked_for(command, tmp_path):
    done = command("apply-lvq", *COMMANDS["apply-lvq"], "-o", tmp_path, cwd=STORED)
    assert done.returncode == 0 and "in a box" not in done.stderr


def test_python_takes_the_options_as_keywords():
    assert inspect.signature(kindsort.classify3d).parameters["device"].default == "cpu"
    star, model = STORED / "set" / "particles.star", STORED / "lvq_with_ctf"
    with pytest.raises(kindsort.InputError, match="--memory"):
        kindsort.apply_lvq(star, model, memory="1MB")
    for unknown in ("thread", "device"):
        with pytest.raises(TypeError, match=unknown):
            kindsort.apply_lvq(star, model, **{unknown: 1})
