"""A run and a choice in; the user's own rows for the chosen particles out."""

import logging
import pickle
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from kindsort.arguments import checked_arguments
from kindsort.errors import InputError
from kindsort.jobs.particle_tables import AS_GIVEN, FOR_RELION, INPUT_FOLDER, RESULTS, read_arrays
from kindsort.output import PathArg, check_file, new_file, run_record
from kindsort.particles.data.star import Star, decoded, unquoted
from kindsort.particles.io.cryosparc import (
    as_dataset,
    paths_in,
    read_records,
    result_group,
    with_project_folder,
    write_records,
)
from kindsort.particles.io.for_relion import COPY_NAME, name_for_relion
from kindsort.particles.io.relion import read_star
from kindsort.particles.io.search import find_files, folder_to_state
from kindsort.particles.io.stack_files import image_names, split_names
from kindsort.particles.io.star import write_star
from kindsort.particles.io.xmipp import read_xmipp

logger = logging.getLogger(__name__)

_IN_STAR = {"class": "rlnClassNumber", "probability": "rlnMaxValueProbDistribution"}
_KINDS = {".star": "star", ".cs": "cs", ".xmd": "xmd", ".sel": "xmd"}
_ROWS_TO_TRY, _MOST_CORNERS = 200, 1000
Writer = Callable[[Path], object]


@dataclass(frozen=True)
class Selection:
    rows: np.ndarray
    """The chosen particles' places in the input, from 0 and in order."""
    total: int
    files: tuple[Path, ...]
    """What was written."""
    for_relion: Path | None
    """A second STAR file, if RELION cannot use the input's rows as they stand."""
    aside: int = 0
    """How many were left out because the run had set them aside."""
    run: Path = Path()

    def __len__(self) -> int:
        return len(self.rows)

    def to_dataset(self) -> Any:
        """The chosen rows as a cryosparc-tools `Dataset`, if the run's input was cryoSPARC's."""
        if not (given := self.run / INPUT_FOLDER / f"{AS_GIVEN}.cs").is_file():
            cause = "its input was no .cs file or Dataset"
            raise InputError(self.run, cause, "Write a STAR file, and import that")
        return as_dataset(read_records(given)[self.rows])


@checked_arguments
def select(
    run: PathArg,
    output: PathArg | None = None,
    *,
    classes: Iterable[int] | str | None = None,
    min_probability: float | None = None,
    ranges: Mapping[str, tuple[float | None, float | None]] | None = None,
    polygon: Sequence[tuple[float, float]] | None = None,
    axes: tuple[str, str] = ("z1", "z2"),
    invert: bool = False,
    with_results: bool = False,
    index: PathArg | None = None,
    run_id: str | None = None,
    overwrite: bool = False,
) -> Selection:
    """Choose particles from a run's folder, or from any STAR file, and write their original rows.

    `classes` is a number, a list, or text such as "1,3,7-9" or, for a 2D run, "good".
    Class 0, the particles that a run set aside, is left out unless `classes` names it.
    A particle must meet every condition; `invert` takes all the others. `ranges` gives the lowest
    and highest value of columns of particles.csv or the STAR file, as {"z1": (0.5, None)}.
    `polygon` lists the corners of an outline to keep, in the two columns that `axes` names.
    `output` ends in .star, or in .cs or .xmd if the input did; a .cs gets its .csg beside it.
    `with_results` adds the run's
    classes and alignments to a STAR file. `index` names a file of row numbers: .txt, or .pkl for
    cryoDRGN's --ind. Given the `run_id` in a report, the folder of any other run is refused.
    """
    source = _Source(Path(run))
    if run_id is not None and run_id != run_record(Path(run)).get("id"):
        cause = "it holds another run than the report that this command came from"
        raise InputError(run, cause, "Give the folder which that run is in now")
    chosen, aside = np.ones(source.count, bool), source.set_aside()
    if classes is not None:
        wanted = _named_classes(source, classes) if isinstance(classes, str) else [*classes]
        chosen &= _in_classes(source, wanted)
        aside &= ~chosen | invert
        logger.info("%d of %d particles are in those classes", chosen.sum(), source.count)
    if min_probability is not None:
        if not 0 <= min_probability <= 1:
            cause = f"{min_probability:g} is no probability"
            raise InputError("--min-probability", cause, "Give 0 to 1")
        chosen &= source.column("probability") >= min_probability
        logger.info("%d remain with a probability of %g or more", chosen.sum(), min_probability)
    for name, (low, high) in (ranges or {}).items():
        low, high = -np.inf if low is None else low, np.inf if high is None else high
        if not low <= high:
            raise InputError("--range", f"{name} runs from {low:g} to {high:g}", "Give LOW:HIGH")
        values = source.column(name)
        chosen &= (low <= values) & (values <= high)
        logger.info("%d remain with %s from %g to %g", chosen.sum(), name, low, high)
    if polygon is not None:
        chosen &= _inside(polygon, *map(source.column, axes))
        logger.info("%d remain inside the polygon in %s and %s", chosen.sum(), *axes)
    rows = np.flatnonzero((chosen != invert) & ~aside)
    writers = [] if output is None else source.writers(Path(output), rows, with_results)
    for_relion = next((path for path, _ in writers[1:] if path.suffix != ".csg"), None)
    if index is not None:
        writers.append((Path(index), _index_writer(Path(index), rows)))
    if writers and not len(rows):
        raise InputError(run, "no particle meets the conditions", "Widen them")
    for path, _ in writers:
        check_file(path, overwrite=overwrite, inputs=source.files)
    with ExitStack() as drafts:  # none appears until all are written
        for path, write in writers:
            write(drafts.enter_context(new_file(path, overwrite=overwrite)))
    files = tuple(path for path, _ in writers)
    return Selection(rows, source.count, files, for_relion, int(aside.sum()), Path(run).absolute())


class _Source:
    """A run's folder or a STAR file, of which only what is asked for is read."""

    def __init__(self, path: Path) -> None:
        self.path, self._kept = path, path / INPUT_FOLDER
        self._tables: dict[Path, Star] = {}
        self._results: dict[str, np.ndarray] = {}
        if path.is_file():
            self._plain = self._annotated = path
            self.files, self.count = [path], len(self._table(path))
            return
        if not (self._kept / RESULTS).is_file():
            cause = "it is not the folder of a particle run" if path.exists() else "it is not there"
            raise InputError(path, cause, "Give the folder of classify2d or classify3d")
        self._plain, self._annotated = self._kept / FOR_RELION, path / "particles.star"
        self._results, inputs = read_arrays(self._kept / RESULTS, "class"), _inputs_of(path)
        self.files = [self._annotated, *self._kept.iterdir(), *inputs]
        self.count = len(self._results["class"])

    def column(self, name: str) -> np.ndarray:
        if name in self._results:
            return self._results[name]
        table, label = self._table(self._plain), _IN_STAR.get(name, name.lstrip("_"))
        if label not in table.particles:
            known = ", ".join([*self._results, *table.particles])
            raise InputError(self.path, f"it has no column {label}", f"Give one of {known}")
        return table.numbers(label)

    def set_aside(self) -> np.ndarray:
        """(n,) who is in a run's class 0. In other programs' tables, 0 means not yet classified."""
        ours = self.path.name == "particles.star" and (self.path.parent / INPUT_FOLDER).is_dir()
        return self.column("class") == 0 if self._results or ours else np.zeros(self.count, bool)

    def writers(self, path: Path, rows: np.ndarray, results: bool) -> list[tuple[Path, Writer]]:
        """The file that was asked for, then one for RELION if that is needed."""
        kind = _KINDS.get(path.suffix.lower())
        given = self._kept / f"{AS_GIVEN}.{kind}"
        if kind != "star" and not (kind and given.is_file()):
            endings = sorted({".star", *(one.suffix for one in self._kept.glob(f"{AS_GIVEN}.*"))})
            cause = "this input's rows cannot be written in that format"
            raise InputError(path, cause, f"End the name in {' or '.join(endings)}")
        if results and kind != "star":
            raise InputError("--with-results", "it is for STAR files", "End the name in .star")
        if kind == "cs":
            records = self._whole(read_records(given), given)[rows]
            stated = self._folder_to_state(paths_in(records, "blob/path", given)[0], path)
            group = result_group(records, path.name).encode(errors="surrogateescape")
            return [
                (path, lambda draft: write_records(draft, with_project_folder(records, stated))),
                (path.with_suffix(".csg"), lambda draft: draft.write_bytes(group)),
            ]
        if kind == "xmd":
            return [self._star_writer(path, self._whole(read_xmipp(given), given)[rows], "image")]
        ready = self._relinked(self._table(self._annotated if results else self._plain)[rows])
        if results or not given.is_file():
            return [self._star_writer(path, ready)]
        beside = path.with_stem(f"{path.stem}_relion")
        return [self._star_writer(path, self._table(given)[rows]), self._star_writer(beside, ready)]

    def _star_writer(
        self, path: Path, table: Star, label: str = "rlnImageName"
    ) -> tuple[Path, Writer]:
        def write(draft: Path) -> None:
            some = table.particles[label][:: len(table) // _ROWS_TO_TRY + 1]
            names = [name.split("@", 1)[-1] for name in dict.fromkeys(decoded(unquoted(some)))]
            stated = self._folder_to_state(names, path, table.project_folder)
            write_star(draft, replace(table, project_folder=stated))

        return path, write

    def _folder_to_state(
        self, names: list[str], path: Path, stated: Path | None = None
    ) -> Path | None:
        """What a subset at `path` must say of its stacks, for us to find them again."""
        project = find_files(names, self._annotated, stated).project_folder
        return folder_to_state(names, project or stated, path)

    def _table(self, path: Path) -> Star:
        if path not in self._tables:
            table = self._tables[path] = read_star(path)
            if self._results:
                self._whole(table, path)
        return self._tables[path]

    def _whole(self, rows: Any, path: Path) -> Any:
        if len(rows) != self.count:
            cause = f"it has {len(rows):,} of the run's {self.count:,} particles"
            raise InputError(path, cause, "Copy the run's folder again")
        return rows

    def _relinked(self, table: Star) -> Star:
        """Point to the run's own copy of the images, if it has one, where that is now."""
        copies = {one.name for one in self.path.glob("*.mrcs") if COPY_NAME.fullmatch(one.name)}
        if not copies or not len(table):
            return table
        names, stack, index = split_names(table)
        names = [
            name_for_relion(self.path / Path(name).name) if Path(name).name in copies else name
            for name in names
        ]
        return table.with_columns({"rlnImageName": image_names(names, stack, index)})


def class_numbers(text: str) -> list[int]:
    """The numbers in a list such as 1,3,7-9."""
    numbers: list[int] = []
    for part in text.split(","):
        ends = re.fullmatch(r"\s*(\d{1,9})\s*(?:-\s*(\d{1,9})\s*)?", part)
        span = range(int(ends[1]), int(ends[2] or ends[1]) + 1) if ends else ()
        if not 0 < len(span) <= 10_000:
            raise InputError("--classes", f"{part!r} names no classes", "Write them as 1,3,7-9")
        numbers += span
    return numbers


def _named_classes(source: _Source, text: str) -> list[int]:
    """`class_numbers`, where "good" stands for the run's good classes."""
    numbers: list[int] = []
    for part in text.split(","):
        if part.strip().lower() != "good":
            numbers += class_numbers(part)
        elif (good := run_record(source.path).get("found", {}).get("good_classes")) is not None:
            numbers += good
        else:
            remedy = "Give the folder of a classify2d run, or the classes' numbers"
            raise InputError(source.path, "it does not say which classes are good", remedy)
    return numbers


def _in_classes(source: _Source, wanted: list[int]) -> np.ndarray:
    classes = source.column("class")
    highest = max(classes.max(), run_record(source.path).get("found", {}).get("classes", 0))
    lowest = min(classes.min(), 0)
    if unknown := [number for number in wanted if not lowest <= number <= highest]:
        remedy = f"Give classes from {lowest:g} to {highest:g}"
        raise InputError(source.path, f"it has no class {unknown[0]}", remedy)
    return np.isin(classes, wanted)


def _inside(polygon: Sequence[tuple[float, float]], x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """By the even-odd rule, as the report's states/region.js decides it."""
    if not 3 <= len(polygon) <= _MOST_CORNERS:
        cause = f"it has {len(polygon):,} corners"
        raise InputError("--polygon", cause, f"Give 3 to {_MOST_CORNERS:,}")
    inside = np.zeros(len(x), bool)
    for (x0, y0), (x1, y1) in pairwise([polygon[-1], *polygon]):
        if y0 != y1:
            inside ^= ((y0 > y) != (y1 > y)) & (x < x0 + (y - y0) * (x1 - x0) / (y1 - y0))
    return inside


def _inputs_of(run: Path) -> list[Path]:
    return [Path(name) for name in run_record(run).get("inputs", ())]


class _AsArray:
    """Pickles as a call of numpy.array, which every version of NumPy can load."""

    def __init__(self, rows: np.ndarray) -> None:
        self.rows = rows

    def __reduce__(self) -> tuple[Any, ...]:
        return np.array, (self.rows.tolist(),)


def _index_writer(path: Path, rows: np.ndarray) -> Writer:
    if path.suffix.lower() == ".pkl":
        return lambda draft: draft.write_bytes(pickle.dumps(_AsArray(rows), protocol=4))
    if path.suffix.lower() == ".txt":
        return lambda draft: draft.write_text("".join(f"{row}\n" for row in rows.tolist()))
    raise InputError(path, "an index file is .pkl or .txt", "Change the name's ending")
