"""Results appear whole or not at all, and replace nothing unasked."""

import csv
import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from uuid import uuid4

from kindsort import __version__
from kindsort.errors import InputError

RUN_FORMAT = 1
PathArg = str | os.PathLike[str]
_DRAFT = ".kindsort-"
_FORMULA = re.compile(r"(?!-[\d.,]+([eE][+-]?\d+)?\Z)[=+\-@\t\r]")  # but no negative number


def check_folder(folder: PathArg, *, overwrite: bool, inputs: Iterable[PathArg] = ()) -> None:
    """Refuse, before any long work, a folder that the results may not go to."""
    folder = Path(folder)
    _check_parent(folder / "run.json" if folder.is_dir() else folder)
    if not folder.exists() or (folder.is_dir() and not _names_in(folder)):
        return
    written = _files_of_run(folder)
    if written is None:
        raise InputError(folder, "it exists and is not a kindsort run", "Choose another output")
    if not overwrite:
        raise InputError(folder, "it holds an earlier run", "Choose another, or add --overwrite")
    replaced = {folder.resolve() / name for name in written}
    for path in inputs:
        if replaced & {Path(path).resolve(), *Path(path).resolve().parents}:
            raise InputError(folder, f"it holds the input {path}", "Choose another output")


def check_file(path: PathArg, *, overwrite: bool, inputs: Iterable[PathArg] = ()) -> None:
    """Refuse, before any long work, a file that the result may not go to."""
    path = Path(path)
    _check_parent(path)
    if path.is_dir() or path.resolve() in {Path(source).resolve() for source in inputs}:
        raise InputError(path, "it is a folder or one of the inputs", "Choose another output")
    if path.exists() and not overwrite:
        raise InputError(path, "it exists", "Choose another name, or add --overwrite")


@contextmanager
def new_file(path: PathArg, *, overwrite: bool) -> Iterator[Path]:
    """A hidden name to write to, which becomes `path` when the block succeeds."""
    path = Path(path)
    with _draft_in(path.parent) as draft:
        yield draft / path.name
        check_file(path, overwrite=overwrite)
        (draft / path.name).replace(path)


@contextmanager
def new_folder(folder: PathArg, record: Mapping[str, Any], *, overwrite: bool) -> Iterator[Path]:
    """A hidden folder to fill, which gets `record` as run.json and becomes `folder` on success.

    A folder that exists is filled and never replaced, since it may be a mount point or a shell's
    working folder. Files in it that no earlier run wrote stay.
    """
    folder = Path(folder).resolve()
    with _draft_in(folder if folder.is_dir() else folder.parent) as draft:
        yield draft
        files = sorted([path.name for path in draft.iterdir()] + ["run.json"])
        run = {"format": RUN_FORMAT, "version": __version__, **record, "files": files}
        text = json.dumps(run, indent=2, default=_plain, ensure_ascii=False)
        (draft / "run.json").write_text(text + "\n", encoding="utf-8")
        if not folder.exists():
            draft.rename(folder)
            return
        present = _names_in(folder)
        if earlier := present.intersection(_files_of_run(folder) or ()):
            check_folder(folder, overwrite=overwrite)
        if clashes := sorted((present - earlier).intersection(files)):
            raise InputError(folder / clashes[0], "the earlier run did not write it", "Move it")
        _swap(folder, earlier, draft)


def run_record(folder: Path) -> dict[str, Any]:
    """A run folder's run.json, or nothing if the folder is not one."""
    try:
        return dict(json.loads((folder / "run.json").read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def write_csv(path: Path, columns: Mapping[str, Sequence]) -> None:
    """Write a table in which no text can be taken for a formula by a spreadsheet."""
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(map(_as_text, columns))
        writer.writerows(zip(*(map(_as_text, values) for values in columns.values()), strict=True))


def _as_text(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else os.fspath(value)


def _names_in(folder: Path) -> set[str]:
    return {path.name for path in folder.iterdir() if not path.name.startswith(_DRAFT)}


def _swap(folder: Path, earlier: set[str], draft: Path) -> None:
    """Move the earlier files out and the draft's in. Only a whole run has its run.json."""
    with _draft_in(folder) as old, ExitStack() as undo:
        moves = [(folder / name, old / name) for name in sorted(earlier, key="run.json".__ne__)]
        names = sorted(_names_in(draft), key="run.json".__eq__)
        for source, target in moves + [(draft / name, folder / name) for name in names]:
            undo.callback(source.rename(target).rename, source)
        undo.pop_all()


def _files_of_run(folder: Path) -> list[str] | None:
    files = run_record(folder).get("files")
    return files if isinstance(files, list) else None


def _check_parent(path: Path) -> None:
    parent = next(folder for folder in path.absolute().parents if folder.exists())
    if not parent.is_dir() or not os.access(parent, os.W_OK):
        raise InputError(path, f"{parent} is not a writable folder", "Choose another output")


@contextmanager
def _draft_in(folder: Path) -> Iterator[Path]:
    draft = folder / f"{_DRAFT}{uuid4().hex[:12]}.partial"
    draft.mkdir(parents=True)
    try:
        yield draft
    finally:
        shutil.rmtree(draft, ignore_errors=True)
