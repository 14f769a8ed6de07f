"""Reads users' CSV tables as spreadsheets and people save them."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from kindsort.errors import InputError
from kindsort.output import PathArg

MAX_MEGABYTES = 500
_HEADER_WITHIN_ROWS = 50
_GUARDED = re.compile(r"'(?=[=+\-@\t\r])")  # what output.write_csv puts before a formula
_INVISIBLE = dict.fromkeys((0xAD, *range(0x200B, 0x2010), 0x2060, 0xFEFF))
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


@dataclass(frozen=True)
class Table:
    """Columns of text under their `column_name`, and each row's line in the file."""

    path: Path
    columns: dict[str, list[str]]
    lines: list[int]

    def __len__(self) -> int:
        return len(self.lines)

    def __contains__(self, name: str) -> bool:
        return name in self.columns

    def __getitem__(self, name: str) -> list[str]:
        return self.columns[name]

    def error(self, row: int, cause: str, remedy: str) -> InputError:
        """An error to raise about the row with this index, from 0."""
        return InputError(self.place(row), cause, remedy)

    def place(self, row: int) -> str:
        """The file and line of the row with this index."""
        return f"{self.path}, line {self.lines[row]}"

    def keys(self, name: str) -> list[str]:
        """A filled column of names, without the differences that a person does not see or mean."""
        texts = (unicodedata.normalize("NFC", text).casefold() for text in self.filled(name))
        return [" ".join(text.translate(_INVISIBLE).split()) for text in texts]

    def filled(self, name: str) -> list[str]:
        """A column in which no row may be empty."""
        if "" in self[name]:
            raise self.error(self[name].index(""), f"{name} is empty", "Fill it or drop the row")
        return self[name]

    def numbers(self, name: str) -> list[float]:
        """A column of finite numbers, with decimal points or decimal commas."""
        texts = self.filled(name)
        if commas := [row for row, text in enumerate(texts) if "," in text]:
            grouped = all(_MAYBE_THOUSANDS.fullmatch(texts[row]) for row in commas)
            if grouped or any("." in text for text in texts):
                cause = f"the comma in {name} {texts[commas[0]]} may mark thousands or decimals"
                raise self.error(commas[0], cause, "Use decimal points and no thousands marks")
        values = []
        for row, text in enumerate(texts):
            try:
                values.append(float(text.replace(",", ".").replace("\N{MINUS SIGN}", "-")))
            except ValueError:
                values.append(math.nan)
            if not math.isfinite(values[-1]):
                raise self.error(row, f"{name} is {text!r}, not a number", "Correct it")
        return values


def column_name(heading: str) -> str:
    """The name under a heading: `centromere_index` for "Centromere Index"."""
    return re.sub(r"[\s_-]+", "_", heading.strip().casefold())


def read_table(
    path: PathArg, required: Sequence[str], aliases: Mapping[str, str] | None = None
) -> Table:
    """The table below the first row that names all the `required` columns.

    Fields are split at commas, semicolons or tabs. Empty rows, and spaces around a field, are
    dropped. Raises InputError if there is no such header or no row below it. `aliases` gives
    a required column's other name, for tables that lack its own.
    """
    path = Path(path)
    text = _read_text(path)
    try:
        header, rows = _find_header(path, text, required, aliases or {})
        body = list(rows)
    except csv.Error as error:
        raise InputError(path, f"it is not a CSV table ({error})", "Check its quotes") from None
    if not body:
        raise InputError(path, "it has no rows below the header", "Add some")
    places = {name: place for place, name in enumerate(header) if name}
    table = Table(path, {name: [] for name in places}, [line for line, _ in body])
    for row, (_, fields) in enumerate(body):
        if any(fields[max(places.values()) + 1 :]):
            cause = "the row has more fields than the header"
            raise table.error(row, cause, "Put quotes around a field that holds the separator")
        fields += [""] * (len(header) - len(fields))
        for name, place in places.items():
            table[name].append(fields[place])
    return table


def _read_text(path: Path) -> str:
    if not path.is_file():
        raise InputError(path, "there is no such file", "Check the path")
    if path.stat().st_size > MAX_MEGABYTES * 1e6:
        raise InputError(path, f"it is over {MAX_MEGABYTES} MB", "Check the path, or split it")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(path, "it is not UTF-8 text", "Save it as CSV UTF-8") from None


def _find_header(
    path: Path, text: str, required: Sequence[str], aliases: Mapping[str, str]
) -> tuple[list[str], Iterator[tuple[int, list[str]]]]:
    missing = list(required)
    for separator in ",;\t":
        rows = _rows(text, separator)
        for _, (_, fields) in zip(range(_HEADER_WITHIN_ROWS), rows, strict=False):
            header = [column_name(field) for field in fields]
            renamed = {other: name for name, other in aliases.items() if name not in header}
            header = [renamed.get(name, name) for name in header]
            missing = min(missing, [name for name in required if name not in header], key=len)
            if missing:
                continue
            if twice := [name for name in header if name and header.count(name) > 1]:
                raise InputError(path, f"it has two columns named {twice[0]}", "Rename one")
            return header, rows
    raise InputError(
        path,
        f"it has no column named {' or '.join(missing)}",
        f"Give it a header row with {', '.join(required)}",
    )


def _rows(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    for row in reader:
        fields = [field.strip() for field in row]
        if any(fields):
            yield reader.line_num, [text[1:] if _GUARDED.match(text) else text for text in fields]
