"""Writes error rates and confusion matrices, as tables and as a page."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from kindsort.output import write_csv
from kindsort.report.page import write_page


def write_errors(
    folder: Path,
    title: str,
    method: str,
    figures: Mapping[str, tuple[int, int]],
    confusions: Mapping[str, np.ndarray],
    names: Sequence[str],
) -> None:
    """figures.csv, confusion.csv and report.html. Each matrix has a row for each true name."""
    counts, totals = zip(*figures.values(), strict=True)
    percents = [round(100 * count / total, 2) for count, total in figures.values()]
    write_csv(
        folder / "figures.csv",
        {"figure": list(figures), "percent": percents, "count": counts, "of": totals},
    )
    rows = np.concatenate(list(confusions.values()))
    write_csv(
        folder / "confusion.csv",
        {
            "matrix": [key for key in confusions for _ in names],
            "truth": list(names) * len(confusions),
            **dict(zip(names, rows.T.tolist(), strict=True)),
        },
    )
    values = {"figures": figures, "confusions": confusions, "names": names}
    write_page(
        folder / "report.html", "chromosome_errors.html", heading=title, method=method, **values
    )
