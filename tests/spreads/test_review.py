import csv
import time

import numpy as np
import pytest
from PIL import Image
from selenium.webdriver import ActionChains
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select

import kindsort
from kindsort import InputError
from kindsort.chromosomes.cases.corrections import landmarks
from kindsort.chromosomes.classes import LABELS, iscn
from kindsort.chromosomes.io.corrections import COLUMNS, read_corrections
from kindsort.chromosomes.simulate import simulate_cell

NAME = '=a "b", <i>c&d'


@pytest.fixture(scope="module")
def run(tmp_path_factory, spread, male):
    """The inputs, the result and the folder of a run on a spread and on a folder."""
    root = tmp_path_factory.mktemp("review")
    Image.fromarray(spread[0]).save(root / "spread.png")
    (root / "singles").mkdir()
    for index, image in enumerate(simulate_cell(male, np.random.default_rng(0))):
        Image.fromarray(image).save(root / "singles" / f"{index:02}.png")
    cells = {NAME: root / "spread.png", "singles": root / "singles"}
    return cells, kindsort.karyotype(cells, root / "out"), root / "out"


@pytest.fixture
def page(browser, run):
    browser.get((run[2] / "report.html").as_uri())
    yield lambda selector, cell=1: browser.find_element(By.CSS_SELECTOR, f"#cell-{cell} {selector}")
    browser.execute_script("unsaved = false")
    assert not browser.get_log("browser")


def in_class(label):
    return f'.place[data-label="{label}"] .chromosome'


def saved(browser, page, folder):
    folder.mkdir()
    allow = {"behavior": "allow", "downloadPath": str(folder)}
    browser.execute_cdp_cmd("Browser.setDownloadBehavior", allow)
    page(".save").click()
    path, deadline = folder / "corrections.csv", time.monotonic() + 20
    while not (path.exists() and path.stat().st_size) and time.monotonic() < deadline:
        time.sleep(0.05)
    return path


def test_hovering_links_the_spread_and_the_karyogram(browser, page):
    assert page("h2").text == f"{NAME}: 46,XY"
    ActionChains(browser, duration=0).move_to_element(page(in_class("Y"))).perform()
    assert page(".outline.hovered text").get_attribute("textContent") == "Y"
    index = page(in_class("20")).get_attribute("data-index")
    outline = page(f'.outline[data-index="{index}"] path')
    ActionChains(browser, duration=0).move_to_element(outline).perform()
    assert page(".chromosome.hovered").get_attribute("data-index") == index


def test_the_karyotype_follows_each_change(browser, page):
    drag = ActionChains(browser, duration=0)
    drag.drag_and_drop(page(in_class("22")), page(in_class("21"))).perform()
    assert page(".karyotype").text == "46,XY,+21,-22"
    assert "not marked as checked" in page(".warning").text
    page(".discard").click()
    assert page(".karyotype").text == "45,XY,-22"
    assert browser.find_element(By.CSS_SELECTOR, "#cell-1-row .count").text == "45"
    page(".undo").click()
    page(".undo").click()
    assert page(".karyotype").text == "46,XY"
    assert not page(".save").is_enabled()


def test_the_page_writes_karyotypes_as_the_package_does(browser, page):
    cells = np.random.default_rng(0).integers(0, 24, (30, 46))
    labels = np.array(LABELS)[cells].tolist()
    assert browser.execute_script("return arguments[0].map(iscn)", labels) == list(map(iscn, cells))


def test_saved_corrections_redraw_the_karyogram_and_train(browser, page, run, tmp_path):
    cells, before, folder = run
    page(in_class("Y")).click()
    Select(page(".class")).select_by_visible_text("21")
    turned = page(in_class("4"))
    turned.send_keys("f")
    page(".checked").click()
    page(in_class("X"), 2).click()
    page(".discard", 2).click()
    assert not page(".warning").is_displayed()
    shown = [page(".karyotype", cell).get_attribute("textContent") for cell in (1, 2)]
    index, path = int(turned.get_attribute("data-index")), saved(browser, page, tmp_path / "first")

    after = kindsort.karyotype(cells, tmp_path / "out", corrections=path)
    assert [cell.karyotype for cell in after.cells] == shown == ["46,X,+21", "45,Y"]
    assert [cell.needs_review for cell in after.cells] == [False, True]
    pairs = zip(before.cells[0].calls, after.cells[0].calls, strict=True)
    assert [n for n, (old, new) in enumerate(pairs) if old.flipped != new.flipped] == [index]
    drawings = (each / "karyogram_singles.png" for each in (folder, tmp_path / "out"))
    assert len({drawing.read_bytes() for drawing in drawings}) == 2

    labelled = tmp_path / "out" / "labelled"
    rows = list(csv.DictReader((labelled / "labels.csv").read_text().splitlines()))
    assert [row["label"] for row in rows] == [c.label for cell in after.cells for c in cell.calls]
    model = kindsort.train_chromosomes(labelled, update="shipped")
    assert kindsort.karyotype(cells["singles"], model=model).cells[0].calls[0].label == "1"

    # A second round of review starts from the first one's corrections, and keeps them.
    browser.get((tmp_path / "out" / "report.html").as_uri())
    assert page(in_class("discard"), 2)
    again = saved(browser, page, tmp_path / "second")
    assert set(again.read_text().splitlines()) == set(path.read_text().splitlines())


def table_of(cell, path, change=lambda rows: rows, separator=","):
    rows = []
    for call in cell.calls:
        middle, *tips = landmarks(call.piece).round().astype(int)
        rows.append([cell.name, call.piece.image, *middle, *tips[call.flipped], call.label, "true"])
    with path.open("w", newline="") as file:
        csv.writer(file, delimiter=separator).writerows([COLUMNS, *change(rows)])
    return path


def test_corrections_survive_a_spreadsheet(run, tmp_path):
    def retype(rows):
        return [[], *([*row[:6], row[6].replace("Y", " x"), "TRUE"] for row in rows[::-1]), []]

    for cell in run[1].cells:
        path = table_of(cell, tmp_path / "corrections.csv", retype, ";")
        corrected = read_corrections(path).apply(cell)
        assert (corrected.karyotype, corrected.needs_review) == ("46,XX", False)


def test_a_cell_with_chromosomes_left_out_is_not_checked(run, tmp_path):
    cell = run[1].cells[0]
    path = table_of(cell, tmp_path / "corrections.csv", lambda rows: rows[1:])
    assert read_corrections(path).apply(cell).needs_review


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [(0, "other", "not among"), (2, 5000, "no such"), (6, "25", "no label"), (7, "?", "true or")],
)
def test_corrections_that_do_not_fit_are_refused(run, tmp_path, column, value, message):
    def spoil(rows):
        rows[1][column] = value
        return rows

    path = table_of(run[1].cells[0], tmp_path / "corrections.csv", spoil)
    with pytest.raises(InputError, match=f"line 3.*{message}"):
        kindsort.karyotype(run[0], tmp_path / "out", corrections=path)
    assert not (tmp_path / "out").exists()
