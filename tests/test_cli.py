import re
import subprocess
import sys

import kindsort


def test_help_imports_no_numerics():
    line = [sys.executable, "-X", "importtime", "-m", "kindsort", "--help"]
    done = subprocess.run(line, capture_output=True, text=True)
    assert "classify3d" in done.stdout
    assert not re.search(r"\| +(numpy|numba|pandas|sklearn)$", done.stderr, re.M)


def test_version(command):
    assert command("--version").stdout.strip() == kindsort.__version__


def test_the_demo_sorts_all_three(command, tmp_path):
    done = command("demo", cwd=tmp_path)
    errors = re.findall(r"simulated truth: ([\d.]+)%", done.stdout)
    assert len(errors) == 3
    assert max(map(float, errors)) < 6
    assert all((tmp_path / path).exists() for path in re.findall(r"Report: (.*)", done.stdout))
    assert "--overwrite" in command("demo", cwd=tmp_path).stderr
