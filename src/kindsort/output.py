"""Results appear whole or not at all, and replace nothing unasked."""

import csv
import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

from kindsort import __version__
from kindsort.errors import InputError

RUN_FORMAT = 1
PathArg = str | os.PathLike[str]
_DRAFT = ".kindsort-"
# Version 0.1.0 listed a subfolder by its name alone. These were its files in a particle run's.
_UNLISTED = {"for_select": "original.cs original.star original.xmd relion.star results.npz"}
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
    working folder. Files in it that no earlier run wrote stay, at any depth.
    """
    folder = Path(folder).resolve()
    with _draft_in(folder if folder.is_dir() else folder.parent) as draft:
        yield draft
        written = [path.relative_to(draft) for path in draft.rglob("*") if not path.is_dir()]
        files = sorted([path.as_posix() for path in written] + ["run.json"])
        run = {"format": RUN_FORMAT, "version": __version__, "id": run_id(draft), **record}
        text = json.dumps(run | {"files": files}, indent=2, default=_plain, ensure_ascii=False)
        # A name that is not UTF-8 becomes a JSON escape, which reads back as that name.
        (draft / "run.json").write_text(text + "\n", encoding="utf-8", errors="backslashreplace")
        if not folder.exists():
            draft.rename(folder)
            return
        if earlier := _earlier_files(folder, files):
            check_folder(folder, overwrite=overwrite)
        for name in files:
            if clash := _obstacle(folder, name, earlier):
                raise InputError(clash, "the earlier run did not write it", "Move it")
        _swap(folder, earlier, draft, files)


def run_id(draft: Path) -> str:
    """What tells the run that is being written in this folder from every other."""
    return draft.stem.removeprefix(_DRAFT)


def run_record(folder: Path) -> dict[str, Any]:
    """A run folder's run.json, or nothing if the folder is not one."""
    try:
        return dict(json.loads((folder / "run.json").read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def legible(text: str) -> str:
    r"""Text in which a file name's bytes that are not UTF-8 are spelled out, as caf\xe9."""
    if text.isascii():
        return text
    return text.encode(errors="surrogateescape").decode(errors="backslashreplace")


def write_csv(path: Path, columns: Mapping[str, Sequence]) -> None:
    """Write a table in which no text can be taken for a formula by a spreadsheet."""
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(map(_as_text, columns))
        writer.writerows(zip(*(map(_as_text, values) for values in columns.values()), strict=True))


def _as_text(value: Any) -> Any:
    if not isinstance(value, str):
        return value if value == value else None  # NaN is an empty cell
    return legible(f"'{value}" if _FORMULA.match(value) else value)


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else os.fspath(value)


def _names_in(folder: Path) -> set[str]:
    return {path.name for path in folder.iterdir() if not path.name.startswith(_DRAFT)}


def _earlier_files(folder: Path, new: Sequence[str]) -> set[str]:
    """The files in a folder that its run wrote. Links to other folders are never followed."""
    listed = set(_files_of_run(folder) or ())
    listed |= {f"{top}/{one}" for top in listed & set(_UNLISTED) for one in _UNLISTED[top].split()}
    listed |= {name for name in new if name.partition("/")[0] in listed}
    return {
        name
        for name in listed
        if (path := folder / name).parent.resolve() == path.parent and folder in path.parents
        if os.path.lexists(path) and not path.is_dir()
    }


def _obstacle(folder: Path, name: str, earlier: set[str]) -> Path | None:
    """What stands in the way of a new file, and is not the earlier run's."""
    for parent in Path(name).parents[:-1]:
        if (path := folder / parent).is_symlink() or path.is_file():
            return path
    return folder / name if name not in earlier and os.path.lexists(folder / name) else None


def _swap(folder: Path, earlier: set[str], draft: Path, files: Sequence[str]) -> None:
    """Move the earlier files out and the draft's in. Only a whole run has its run.json."""
    with _draft_in(folder) as old, ExitStack() as undo:
        moves = [(folder / name, old / name) for name in sorted(earlier, key="run.json".__ne__)]
        moves += [(draft / name, folder / name) for name in sorted(files, key="run.json".__eq__)]
        for source, target in moves:
            target.parent.mkdir(parents=True, exist_ok=True)
            undo.callback(source.rename(target).rename, source)
        undo.pop_all()
    for emptied in sorted({one for name in earlier for one in Path(name).parents[:-1]})[::-1]:
        with suppress(OSError):  # it holds other files
            (folder / emptied).rmdir()


def _files_of_run(folder: Path) -> list[str] | None:
    files = run_record(folder).get("files")
    return list(map(str, files)) if isinstance(files, list) else None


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
