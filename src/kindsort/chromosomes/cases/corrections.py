"""Applies a reviewer's corrections to a classified cell."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import PureWindowsPath

import numpy as np

from kindsort.chromosomes.cases.analysis import IN_FIELD, AnalysedCell
from kindsort.chromosomes.cases.drawing import drawn_calls
from kindsort.chromosomes.classes import CLASSES
from kindsort.chromosomes.classifying.cell import CHANGED, Call, Cell, Piece, reading_of
from kindsort.chromosomes.classifying.classifier import ChromosomeModel
from kindsort.chromosomes.classifying.review import COMPLETE_COUNTS, Doubt, count_doubt
from kindsort.chromosomes.nomenclature import KINDS, iscn
from kindsort.errors import InputError

KEPT, DISCARDED, REPLACED = STATES = "kept", "discarded", "replaced"
"""A chromosome is replaced when it is joined, split or redrawn."""
UNCHECKED = "it was corrected, but not marked as checked"
_ROUNDING_IN_PIXELS = 1.5
_CERTAIN = 30.0


@dataclass(frozen=True)
class CorrectedCell(Cell):
    """A cell after a person's corrections."""

    set_aside: list[tuple[Call, str]] = field(default_factory=list)
    """The chromosomes that were not kept, each with its state."""


@dataclass(frozen=True)
class Correction:
    """What a reviewer says of one chromosome. Points are (x, y)."""

    source: str
    """The file and line."""
    image: str
    fingerprint: str
    """Of the image's content; empty in files of version 0.1.0."""
    middle: np.ndarray
    p_tip: np.ndarray
    label: str
    """Empty to keep the one that was found."""
    change: str
    centromere_index: float | None
    state: str
    drawn: np.ndarray | None
    """(points, 2) along a chromosome that the reviewer drew, from its p tip."""


@dataclass(frozen=True)
class CellCorrections:
    """One file's rows for one cell."""

    name: str
    rows: list[Correction]
    checked: bool
    karyotype: str
    """The line that the reviewer wrote, if any."""


def corrections_by_cell(
    reviewed: Sequence[CellCorrections], fingerprints: Mapping[str, Mapping[str, str]]
) -> dict[str, dict[str, CellCorrections]]:
    """Each input's corrections, given its images' fingerprints. Later ones replace earlier ones.

    The inner key is what a field with several cells adds to a cell's name, and otherwise empty.
    They go to the input that has their pictures, whatever it is named now. Raises InputError if
    none has, since they would be lost unnoticed.
    """
    matched: dict[str, dict[str, CellCorrections]] = {}
    contents = {name: set(images.values()) for name, images in fingerprints.items()}
    for own in reviewed:
        wanted = {row.fingerprint for row in own.rows} - {""}
        fitting = [name for name, has in contents.items() if wanted and wanted <= has]
        numbered = own.name not in contents and re.fullmatch(rf"(.*)({IN_FIELD}\d+)", own.name)
        name, number = numbered.groups() if numbered else (own.name, "")
        if name in fitting or (not wanted and name in contents):
            fitting = [name]
        if not fitting:
            cause = f"cell {own.name} is not among those given"
            if name in contents:
                cause = f"it was saved for other pictures than those of this {own.name}"
            remedy = "Give the pictures that were reviewed, or drop that cell's rows"
            raise InputError(own.rows[0].source, cause, remedy)
        matched.setdefault(fitting[0], {})[number] = own
    return matched


def corrected(
    analysed: AnalysedCell,
    corrections: CellCorrections,
    fingerprints: Mapping[str, str],
    model: ChromosomeModel,
) -> CorrectedCell:
    """The cell as the reviewer left it. A chromosome with no row stays, and is not checked."""
    cell, row_of = analysed.cell, {}
    drawings = [row for row in corrections.rows if row.drawn is not None]
    for row in (row for row in corrections.rows if row.drawn is None):
        if (index := _find(cell, row, fingerprints)) in row_of:
            raise InputError(row.source, "its chromosome is listed twice", "Drop one row")
        row_of[index] = row
    checked = corrections.checked and len(row_of) == len(cell.calls)
    calls, states = list(cell.calls), [KEPT] * len(cell.calls)
    for index, row in row_of.items():
        calls[index], states[index] = _as_told(calls[index], row, checked), row.state
    edited = {
        index
        for index, (old, new) in enumerate(zip(cell.calls, calls, strict=True))
        if (old.label, old.change, KEPT) != (new.label, new.change, states[index])
    }
    pieces = [call.piece for call, state in zip(calls, states, strict=True) if state == KEPT]
    lines = [(_image_of(r, fingerprints), np.asarray(r.drawn), r.source) for r in drawings]
    added = drawn_calls(analysed, lines, [row.state == KEPT for row in drawings], pieces, model)
    calls += [_as_told(call, row, True) for call, row in zip(added, drawings, strict=True)]
    states += [row.state for row in drawings]

    places = [index for index, state in enumerate(states) if state == KEPT]
    kept = [calls[index] for index in places]
    aside = [(call, state) for call, state in zip(calls, states, strict=True) if state != KEPT]
    result = replace(CorrectedCell(**vars(cell)), calls=kept, checked=checked, set_aside=aside)
    if not (checked or edited or drawings or corrections.karyotype):
        return result
    kinds, complete = [call.kind for call in kept], len(kept) in COMPLETE_COUNTS
    karyotype = corrections.karyotype or (iscn(kinds) if complete else "")
    doubts = [] if karyotype else [count_doubt(len(kept))]
    if not checked:
        drawn = [call.piece for call in kept if call.piece.drawn is not None]
        same = (karyotype, len(kept)) == (cell.karyotype, len(cell.calls))
        doubts = [Doubt(UNCHECKED), *(doubt for doubt in doubts if doubt not in cell.doubts)] + [
            replace(doubt, calls=tuple(places.index(index) for index in doubt.calls))
            for doubt in cell.doubts
            if _still_holds(doubt, edited, drawn, same)
        ]
    readings = [reading_of(_CERTAIN * (np.eye(len(KINDS))[kinds] - 1))]
    odds = _change_odds(cell, kept, checked)
    result = replace(result, confidence=1.0 if checked and karyotype else None)
    return replace(result, karyotype=karyotype, doubts=doubts, readings=readings, change_odds=odds)


def landmarks(piece: Piece) -> np.ndarray:
    """(3, 2): x and y of the axis's middle, start and end, by which a row finds its chromosome."""
    return piece.axis[[len(piece.axis) // 2, 0, -1]]


def _find(cell: Cell, row: Correction, fingerprints: Mapping[str, str]) -> int:
    """The call that a row means. Chromosomes that cross may share a middle, but not a tip."""
    image, misses = _image_of(row, fingerprints), []
    for call in cell.calls:
        middle, *tips = landmarks(call.piece)
        miss = np.hypot(*(middle - row.middle)) + np.hypot(*(tips - row.p_tip).T).min()
        # Without a fingerprint, only the exact place shows that it is the same chromosome.
        limit = call.piece.chromosome.width if row.fingerprint else _ROUNDING_IN_PIXELS
        misses.append(miss / limit if call.piece.image == image else np.inf)
    if min(misses) > 1:
        cause = f"cell {cell.name} has no such chromosome"
        raise InputError(row.source, cause, "Give the pictures and model of the run reviewed")
    return int(np.argmin(misses))


def _image_of(row: Correction, fingerprints: Mapping[str, str]) -> str:
    """The image with the row's content and, if several have it, with its name."""
    fitting = [image for image, own in fingerprints.items() if row.fingerprint in (own, "")]
    name = PureWindowsPath(row.image).name
    return max(fitting, key=lambda image: PureWindowsPath(image).name == name)


def _as_told(call: Call, row: Correction, sure: bool) -> Call:
    _, first, last = np.hypot(*(landmarks(call.piece) - row.p_tip).T)
    call = call.oriented(bool(last < first))
    # A found chromosome's index is only rounded in the file; a drawn one's is the reviewer's.
    rounding = 1e-3 if row.drawn is None else 0
    if (
        row.centromere_index is not None
        and abs(row.centromere_index - call.centromere_index) > rounding
    ):
        call = replace(call, centromere_index=row.centromere_index)
    if row.label and (row.label, row.change) != (call.label, call.change):
        second = call.second_label if row.label == call.label else call.label
        call = replace(call, label=row.label, change=row.change, second_label=second)
        call, sure = replace(call, changed_span=None), True
    return replace(call, probability=1.0, second_probability=0.0) if sure else call


def _still_holds(doubt: Doubt, edited: set[int], drawn: list[Piece], same_karyotype: bool) -> bool:
    if edited.intersection(doubt.calls) or (doubt.of_karyotype and not same_karyotype):
        return False
    if doubt.calls or not (box := doubt.box):
        return True
    return not any(((box[:2] <= each.axis) & (each.axis <= box[2:])).all(1).any() for each in drawn)


def _change_odds(before: Cell, kept: list[Call], checked: bool) -> np.ndarray:
    """The marks that a person made or removed are certain."""
    was, now = (
        np.isin(np.arange(CLASSES), [call.kind for call in calls if call.change == CHANGED])
        for calls in (before.calls, kept)
    )
    found = np.zeros(CLASSES) if before.change_odds is None else before.change_odds
    return np.where(checked | (was != now), np.where(now, _CERTAIN, -_CERTAIN), found)
