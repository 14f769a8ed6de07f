import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """Keep out of any cache that the user has named."""
    os.environ["KINDSORT_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def shared_data():
    """Other people's data, which a clone does not hold."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the outside test data are not here")
    return folder


@pytest.fixture(scope="session")
def relion():
    """Run a RELION program: relion("project", "--i", ..., cwd=folder)."""
    if not shutil.which("relion_project"):
        pytest.skip("RELION is not installed")

    def run(program, *arguments, cwd):
        command = [f"relion_{program}", *map(str, arguments)]
        done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    return run


@pytest.fixture(scope="session")
def command():
    """Run kindsort in a new process, as a user would."""

    def run(*arguments, cwd=None):
        line = [sys.executable, "-m", "kindsort", *map(str, arguments)]
        done = subprocess.run(line, cwd=cwd, capture_output=True, text=True)
        assert "Traceback" not in done.stderr, done.stderr
        return done

    return run


@pytest.fixture(scope="session")
def browser():
    """Headless Chromium, driven by Selenium."""
    if not (shutil.which("chromium") and shutil.which("chromedriver")):
        pytest.skip("Chromium and its driver are not installed")
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    for flag in f"{flags} disable-component-update disable-sync window-size=1300,1000".split():
        options.add_argument(f"--{flag}")
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    service = webdriver.ChromeService(shutil.which("chromedriver"))
    with webdriver.Chrome(options, service) as driver:
        yield driver
