"""The report of a karyotype run."""

import base64
from collections.abc import Sequence
from pathlib import Path

from kindsort.chromosomes.cell import Cell
from kindsort.report.page import write_page


def write_report(path: Path, cells: Sequence[Cell], karyograms: Sequence[bytes | None]) -> None:
    """One page with every cell's verdict and karyogram."""
    urls = [png and "data:image/png;base64," + base64.b64encode(png).decode() for png in karyograms]
    write_page(path, "karyotype.html", cells=cells, karyograms=urls)
