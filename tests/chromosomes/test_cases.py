"""ISCN's notation, and a case's line from cells whose scores are given."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from kindsort.chromosomes.cases.clones import pool
from kindsort.chromosomes.classes import CLASSES, LABELS
from kindsort.chromosomes.classifying.cell import Cell, reading_of
from kindsort.chromosomes.nomenclature import KIND_OF, KINDS, iscn


def kinds_of(changes):
    """Two of each autosome, with these added, or removed if they start with a minus."""
    names = [*LABELS[:22]] * 2
    for name in changes.split():
        names.remove(name[1:]) if name[0] == "-" else names.append(name)
    return [KIND_OF[name] for name in names]


def cell(changes, **fields):
    kinds = kinds_of(changes)
    calls = [SimpleNamespace(kind=kind, change="") for kind in kinds]
    reading = reading_of(12 * (np.eye(len(KINDS))[kinds] - 1))
    return replace(Cell("", calls, iscn(kinds), [], readings=[reading]), **fields)


def case(*cells):
    return pool("case", [replace(each, name=f"c{n}") for n, each in enumerate(cells)])


@pytest.mark.parametrize(
    ("changes", "line"),
    [
        ("X", "45,X"),
        ("X X Y 21", "48,XXY,+21"),
        ("", "44,U"),
        ("X Y mar", "47,XY,+mar"),
        ("X X mar mar 8", "49,XX,+8,+2mar"),
        ("X X -13 -14 der(13;14)(q10;q10)", "45,XX,der(13;14)(q10;q10)"),
        ("X Y -14 der(14;21)(q10;q10)", "46,XY,der(14;21)(q10;q10),+21"),
        ("X X -21 der(21;21)(q10;q10)", "46,XX,+21,der(21;21)(q10;q10)"),
        ("X i(X)(q10)", "46,X,i(X)(q10)"),
        ("X Y -17 i(17)(q10)", "46,XY,i(17)(q10)"),
        ("X Y i(12)(p10)", "47,XY,+i(12)(p10)"),
    ],
)
def test_iscn(changes, line):
    assert iscn(kinds_of(changes)) == line


@pytest.mark.parametrize(
    ("tally", "line", "flagged"),
    [
        ({"X X": 14, "X": 6}, "mos 45,X[6]/46,XX[14]", True),
        ({"X X": 5, "X": 12, "X X X": 3}, "mos 45,X[12]/47,XXX[3]/46,XX[5]", True),
        ({"X Y": 17, "X Y -7": 3}, "mos 45,XY,-7[3]/46,XY[17]", True),
        ({"X Y": 18, "X Y -7": 2}, "46,XY[20]", True),
        ({"X Y": 18, "X Y 8": 2}, "mos 47,XY,+8[2]/46,XY[18]", True),
        ({"X Y": 19, "X Y 21": 1}, "46,XY[20]", True),
        ({"X Y": 17, "X Y -3": 1, "X Y -20": 1, "X": 1}, "46,XY[20]", False),
        ({"X Y 21": 4, "X Y 21 -4": 1}, "47,XY,+21[5]", False),
        ({"X": 2}, "45,X[2]", True),
        ({"X": 2, "X X": 1}, "46,XX[3]", True),
        ({"X": 3}, "45,X[3]", False),
        ({"X X": 3, "X Y": 4}, "chi 46,XY[4]/46,XX[3]", True),
        ({"X X": 4, "X Y": 1}, "46,XX[5]", True),
        ({"X X mar": 2, "X X": 3}, "mos 47,XX,+mar[2]/46,XX[3]", True),
    ],
)
def test_clones_follow_iscns_rule(tally, line, flagged):
    found = case(*(cell(changes) for changes, count in tally.items() for _ in range(count)))
    assert (found.karyotype, found.needs_review) == (line, flagged)


def test_hints_too_weak_for_one_cell_add_up():
    hinting = cell("X Y")
    unplaced = np.full((1, len(KINDS)), -10, np.float32)
    unplaced[0, KIND_OF["21"]] = 2.5  # less than the price of a gain
    hinting = replace(hinting, readings=[np.vstack([hinting.readings[0], unplaced])])
    assert case(hinting).karyotype == "46,XY[1]"
    assert case(*[hinting] * 4).karyotype == "47,XY,+21[4]"


def test_the_mosaicism_ruled_out_is_the_binomial_bound():
    assert case(*[cell("X X")] * 20).mosaicism_ruled_out == pytest.approx(1 - 0.05 ** (1 / 20))
    share = case(*[cell("X X")] * 19, cell("X")).mosaicism_ruled_out
    assert (1 - share) ** 20 + 20 * share * (1 - share) ** 19 == pytest.approx(0.05)


def test_a_structural_change_needs_two_cells():
    def odds(five):
        return cell("X Y", change_odds=np.where(np.arange(CLASSES) == 4, five, -3.0))

    assert case(odds(40), *[odds(-3)] * 4).structure == []
    assert case(*[odds(3)] * 5).structure == ["5"]


def test_written_lines_are_counted_and_unread_cells_are_not():
    written = cell("X X", karyotype="46,XX,del(5)(p14)", checked=True)
    found = case(written, written, cell("X X"), cell("X X"), Cell("", [], "", []))
    assert found.karyotype == "mos 46,XX,del(5)(p14)[2]/46,XX[2]"
    assert found.clones[-1] == "" and "1 of its cells" in found.reasons[0]
