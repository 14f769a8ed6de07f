"""The 3D report in a browser, and the maps that it shows."""

import re
import shlex
from dataclasses import replace

import mrcfile
import numpy as np
import pandas as pd
import pytest
from scipy.ndimage import gaussian_filter

import kindsort
from kindsort.particles.class3d.maps import ClassMap
from kindsort.report.states_volumes import Smoothed

PIXELS = """
const done = arguments[0], canvas = document.getElementById("viewer-canvas");
requestAnimationFrame(() => {
  const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  const counts = { covered: 0, red: 0, blue: 0 };
  for (let at = 0; at < data.length; at += 4) {
    counts.covered += data[at + 1] < 255;
    counts.red += data[at] > data[at + 2] + 60;
    counts.blue += data[at + 2] > data[at] + 60;
  }
  done(counts);
});
"""


@pytest.fixture
def page(sorted_two, browser):
    browser.get(sorted_two.report.as_uri())
    yield browser
    browser.find_element("id", "selection-clear").click()
    assert browser.get_log("browser") == []


def test_a_balls_surface_is_closed_round_and_faces_outward(page):
    points, normals, triangles = map(
        np.array,
        page.execute_script("""
            const distance = at => Math.hypot(at % 20 - 9, (at / 20 | 0) % 20 - 10, (at / 400 | 0) - 11);
            const mesh = isosurface(Float32Array.from({ length: 8000 }, (_, at) => -distance(at)), 20, -6.3);
            return [mesh.points, mesh.normals, mesh.triangles];
        """),  # noqa: E501
    )
    outward = (points - (9, 10, 11)) / 6.3
    np.testing.assert_allclose((outward * normals).sum(1), 1, atol=0.02)
    assert len(points) - len(triangles) // 3 // 2 == 2  # Euler's formula


def test_the_viewer_works_by_keyboard(page):
    from selenium.webdriver import Keys

    def after(name, *keys):
        page.find_element("id", f"viewer-{name}").send_keys(*keys)
        return page.execute_async_script(PIXELS)

    first, second = after("step", Keys.HOME), after("step", Keys.RIGHT)
    assert "Class 2" in page.find_element("id", "viewer-caption").text
    assert min(first["red"], second["blue"]) > 500
    assert after("threshold", *[Keys.RIGHT] * 8)["covered"] < 0.95 * second["covered"]
    assert after("reset", Keys.ENTER) == second != after("canvas", Keys.LEFT)
    start, end = after("what", Keys.DOWN), after("step", Keys.END)
    assert "Percentile 98" in page.find_element("id", "viewer-caption").text
    assert start != end and not end["red"]


def chosen_by_the_bar(page, command, folder):
    """The table's rows that the bar's command writes, which must be as many as the bar says."""
    line = shlex.split(page.find_element("id", "selection-command").text)
    assert command(*line[1:], "--index", "rows.txt", cwd=folder).returncode == 0
    rows = np.loadtxt(folder / "rows.txt", int)
    (folder / "rows.txt").unlink()
    assert page.find_element("id", "selection-count").text.startswith(f"{len(rows):,} of")
    return rows.tolist()


def test_an_outline_drawn_or_typed_gives_its_particles(page, sorted_two, command, tmp_path):
    from selenium.webdriver import ActionChains
    from selenium.webdriver.support.wait import WebDriverWait

    def wait_for_outline():
        bar = page.find_element("id", "selection-count")
        WebDriverWait(page, 30).until(lambda _: "outline" in bar.text)

    table = pd.read_csv(sorted_two.report.with_name("particles.csv")).query("`class` > 0")
    area = page.find_element("css selector", "#region .nsewdrag")
    page.execute_script("arguments[0].scrollIntoView({ block: 'center' })", area)
    right, top = area.size["width"] // 2 - 2, area.size["height"] // 2 - 2
    mouse = ActionChains(page, 0).move_to_element_with_offset(area, 0, top).click_and_hold()
    for corner in ((right, top), (right, -top), (0, -top)):
        mouse.move_to_element_with_offset(area, *corner)
    mouse.release().perform()
    wait_for_outline()
    page.refresh()
    wait_for_outline()
    inside = table.index.isin(chosen_by_the_bar(page, command, tmp_path))
    middle = (table.z1.min() + table.z1.max()) / 2
    assert inside[table.z1 > middle + 0.05].all() and not inside[table.z1 < middle - 0.05].any()

    page.find_element("id", "region-left").send_keys("-0.50005")
    page.find_element("id", "region-right").send_keys("0.90005")
    page.find_element("css selector", "[data-class='2']").send_keys(" ")
    wanted = table.query("`class` == 2 and -0.50005 < z1 < 0.90005").index.tolist()
    assert chosen_by_the_bar(page, command, tmp_path) == wanted


def test_nothing_overflows_a_narrow_window(page):
    size = page.get_window_size()
    try:
        page.set_window_size(500, 900)
        page.refresh()
        wide = "html, th, td, #viewer, #region"
        script = "return [...document.querySelectorAll(arguments[0])]"
        assert not page.execute_script(f"{script}.some(e => e.scrollWidth > e.clientWidth)", wide)
    finally:
        page.set_window_size(**size)


def test_a_difference_shows_a_part_and_not_the_noise(two_states, sorted_two):
    rng, body = np.random.default_rng(0), two_states.maps[0]
    part = np.zeros_like(body)
    part[8:11, 15:18, 15:18] = 2 * body.max()

    def noisy(volume):
        halves = (volume + rng.normal(0, body.max() / 4, (2, *body.shape))).astype(np.float32)
        return ClassMap([*halves, halves.mean(0)], sorted_two.maps[0].fsc)

    change = Smoothed.of(replace(sorted_two, maps=[noisy(body), noisy(body + part)]), 32)
    shown, near = change.difference(1), gaussian_filter(part, 1) > 0.003 * part.max()
    assert (shown[part > 0] > 0).all() and (shown[~near] != 0).mean() < 0.001
    np.testing.assert_allclose(change.difference(0), -shown, atol=1e-3 * body.max())


def test_the_chimerax_script_opens_the_runs_maps_at_a_level_that_fits(two_states, sorted_two):
    folder = sorted_two.report.parent
    script = (folder / "maps.cxc").read_text()
    opened = [len([*folder.glob(name)]) for name in re.findall(r"^open (\S+)", script, re.M)]
    assert opened == [1, 1, 5]
    sigma, level = (float(re.search(rf"{word} (\S+)", script)[1]) for word in ("sDev", "level"))
    inside = gaussian_filter(mrcfile.read(folder / "mean.mrc"), sigma / 10) > level
    truth = two_states.maps[0]
    assert inside[truth > truth.max() / 2].mean() > 0.95 and inside.mean() < 0.15


def test_a_run_of_one_state_still_has_a_view(imaged, two_states, browser, tmp_path):
    particles, _ = imaged(two_states.maps[:1], 150, 1)
    browser.get(kindsort.classify3d(particles, tmp_path / "one").report.as_uri())
    assert browser.execute_async_script(PIXELS)["covered"] > 10_000
    assert not browser.find_element("id", "viewer-play").is_enabled()
    assert browser.get_log("browser") == []
