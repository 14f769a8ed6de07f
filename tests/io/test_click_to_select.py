import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import kindsort
from kindsort.particles.io.read import read_particles

AWKWARD = """=it's "a" #1 <script>alert(1)<\\script> $(touch x) 50%"""


def pasted(browser):
    from selenium.webdriver import Keys

    browser.find_element("id", "selection-copy").click()
    box = browser.execute_script(
        "return document.body.appendChild(document.createElement('textarea'))"
    )
    box.send_keys(Keys.CONTROL, "v")
    return box.get_attribute("value")


@pytest.mark.parametrize("job", ["classify2d", "classify3d"])
def test_clicked_classes_give_a_command_that_runs(project, browser, tmp_path, run_of, job):
    source = project.write_cs() if job == "classify3d" else project.star
    source = source.rename(source.with_stem(AWKWARD))
    classes = getattr(kindsort, job)(source, tmp_path / AWKWARD, classes=3).classes
    (tmp_path / "elsewhere").mkdir()
    run = (tmp_path / AWKWARD).rename(tmp_path / "elsewhere" / AWKWARD)
    browser.get((run / "report.html").as_uri())
    assert AWKWARD in browser.find_element("tag name", "h1").text
    assert not browser.find_element("id", "selection-copy").is_enabled()

    for number in (3, 2, 1, 2):
        tile = browser.find_element("css selector", f"[data-class='{number}']")
        browser.execute_script("arguments[0].scrollIntoView()", tile)
        tile.click()
    wanted = np.flatnonzero(np.isin(classes, (1, 3)))
    count = browser.find_element("id", "selection-count")
    assert count.text == f"{len(wanted)} of 300 particles, in 2 classes"
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    line, folder = pasted(browser), project.folder
    subprocess.run(line, shell=True, check=True, cwd=folder, env=os.environ | {"PATH": path})
    subset = read_particles(folder / f"subset_1_3{source.suffix}")
    np.testing.assert_array_equal(subset.read(), project.images[wanted])
    assert not (folder / "x").exists()

    browser.find_element("id", "selection-invert").click()
    assert count.text.startswith(f"{300 - len(wanted)} of 300 particles, in ")
    # A report that was taken out of its folder knows only that folder's name.
    browser.get(Path(shutil.copy(run / "report.html", tmp_path)).as_uri())
    assert browser.find_element("id", "selection-run").get_attribute("value") == AWKWARD
    assert tmp_path.name not in (run / "report.html").read_text(encoding="utf-8")
    assert browser.get_log("browser") == []

    run.rename(tmp_path / "kept")
    run_of(source, run)
    line += " --overwrite"
    done = subprocess.run(line, shell=True, stderr=subprocess.PIPE, env=os.environ | {"PATH": path})
    assert done.returncode == 1 and b"another run" in done.stderr
