"""What the files beside a table say about it, where the table itself is silent."""

import logging
import re
from pathlib import Path

import numpy as np

from kindsort.output import run_record
from kindsort.particles.data.star import Star
from kindsort.particles.io.values import ANGLES, PHASE_FLIPPED

logger = logging.getLogger(__name__)

_SAYS_FLIPPED = re.compile(rf"^_{PHASE_FLIPPED}\s+1\s".encode(), re.M).search


def without_views(table: Star) -> Star:
    """Rot and tilt at zero, as RELION leaves them beside the psi of a 2D alignment."""
    labels = [label for label in ANGLES[:2] if label in table.particles]
    return table.with_columns(dict.fromkeys(labels, np.full(len(table), b"0.000000")))


def has_stale_views(table: Path) -> bool:
    """Whether version 0.1.0 wrote a 2D alignment's psi here, beside its input's rot and tilt."""
    seen = set()
    while table.name == "particles.star" and table not in seen:
        seen.add(table)
        run = run_record(table.parent)
        if "id" in run or run.get("command") not in ("classify2d", "apply-lvq"):
            break
        if run["settings"].get("align") == "full":
            return True
        table = Path(run["inputs"][0]) if run["inputs"] else Path()
    return False


def refined_as_phase_flipped(table: Path) -> bool:
    """RELION keeps this in a job's optimiser files, and not in its particle tables."""
    if not (job := re.fullmatch(r"(.+?)(_it\d+)?_data\.star", table.name)):
        return False
    wanted = re.compile(rf"{re.escape(job[1])}(_it\d+)?_optimiser\.star").fullmatch
    optimisers = sorted(one for one in table.parent.glob("*_optimiser.star") if wanted(one.name))
    if flipped := bool(optimisers and _SAYS_FLIPPED(optimisers[-1].read_bytes())):
        logger.info("The images are phase-flipped, as %s says", optimisers[-1].name)
    return flipped


def folders_of_run(table: Path) -> list[Path]:
    """A table in a run folder names its images as the run's input did."""
    run = run_record(table.parent)
    recorded = [Path(folder)] if isinstance(folder := run.get("project_folder"), str) else []
    inputs = run.get("inputs")
    return recorded + (
        list(Path(str(inputs[0])).parents) if inputs and isinstance(inputs, list) else []
    )
