"""Finding the files that a table names. Names start at a project folder that few tables state."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from kindsort.errors import InputError
from kindsort.particles.io.provenance import folders_of_run

_FORMAT_HINT = re.compile(r":(mrcs?|stk|spi)$")  # RELION's and Xmipp's "read it as"
_NAMES_TO_TRY = 50


class Found(NamedTuple):
    files: list[Path | InputError]
    """For each name, its file or why it is lost."""
    project_folder: Path | None
    """The folder that the names were found from, unless they are full paths."""


def find_files(
    names: Sequence[str], table: Path, stated: Path | None = None, *, working_folder: bool = True
) -> Found:
    """All names start at one folder, so another project's file never stands in for a lost one."""
    # The file's own ancestors go first: the working folder may be another project with like names.
    near = [*table.absolute().parents, *table.resolve().parents]
    homes = [*([stated] if stated else []), near[0], *(of_run := folders_of_run(table))[:1]]
    roots = list(dict.fromkeys([*homes, *of_run, *near, *[Path.cwd()] * working_folder]))
    paths = [Path(_FORMAT_HINT.sub("", name).replace("\\", "/")) for name in names]
    relative = [path for path in paths if not path.is_absolute()]
    sample = relative[:: len(relative) // _NAMES_TO_TRY + 1]
    counts = [sum(_is_file(root / path) for path in sample) for root in roots]
    project = roots[counts.index(max(counts))] if max(counts) else None
    uses = Counter(path.name for path in set(paths))
    files: list[Path | InputError] = []
    downloaded = None
    for name, path in zip(names, paths, strict=True):
        tried = [root / path for root in ([project] if project else roots)]
        # Last, stacks that were downloaded into the table's folder, if their names differ.
        if uses[path.name] == 1 and (path.is_absolute() or not project):
            tried += [home / path.name for home in homes]
        # A backslash or colon may be a part of the name after all.
        file = next(filter(_is_file, [(project or near[0]) / name, *tried]), None)
        if file and file != path and file.parent in homes:
            downloaded = downloaded or file.parent
        files.append(file or _lost(name, table, tried))
    return Found(files, project or downloaded)


def folder_to_state(names: Sequence[str], project: Path | None, table: Path) -> Path | None:
    """The project folder, if a new table with these names would not lead to it unaided."""
    sample = names[:: len(names) // _NAMES_TO_TRY + 1]
    unaided = find_files(sample, table, working_folder=False)
    if unaided.project_folder is None and all(isinstance(one, Path) for one in unaided.files):
        return None
    return None if unaided.project_folder == project else project


def _lost(name: str, table: Path, tried: list[Path]) -> InputError:
    places = ", ".join(str(path)[:400] for path in dict.fromkeys(tried))
    remedy = "Run from the project folder, or link the file there"
    return InputError(table, f"{name[:300]} is missing (tried {places})", remedy)


def _is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except OSError:  # a name too long, or a folder that is closed to us
        return False
