"""How the chromosome jobs share their work among the cores."""

from collections.abc import Callable, Sequence
from typing import Any

from kindsort.engine import Engine

_WORTH_PROCESSES = 40


def over_cells(engine: Engine, cells: float) -> Callable[..., list]:
    """The engine's `map` for as much work as karyotyping this many folders of chromosomes.

    Small pictures keep the interpreter's lock, so threads gain little; processes are slow to start.
    """

    def in_processes(function: Callable, *each: Sequence, **shared: Any) -> list:
        with engine.using("processes"):
            return engine.map(function, *each, **shared)

    return in_processes if engine.threads > 1 and cells > _WORTH_PROCESSES else engine.map
